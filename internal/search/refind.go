package search

import (
	"slices"

	"github.com/ackward-dev/ackward/chaos"
)

// These are the reducer's steps that search, where the others only edit moves.

// restart finds the violation afresh and shrinks that too. Chance tends to find
// a roundabout way, from which no one change leads to the direct one.
func (r *reducer[I]) restart() {
	type route struct {
		faults chaos.Faults
		length int
	}
	system := r.worker.system
	small := slices.Clip(system.Sweeps())
	nearby := func() []I { return append(system.Smaller(r.current.Input), r.current.Input) }
	ways := []func() *Failure[I]{
		func() *Failure[I] {
			return r.wander(append(small, r.current.Input), nil, &mimic{model: r.cues()}, refindBudget/2)
		},
		func() *Failure[I] { return r.wander(nearby(), nil, &mimic{model: r.cues()}, refindBudget/2) },
		// Unlike a mimic, a storm may find a route that has nothing in common with the current one.
		func() *Failure[I] {
			return r.wander(append(small, r.current.Input), nil, &storm{atlas: r.atlas}, stormTries)
		},
		func() *Failure[I] { return r.jiggle(2 * refindBudget) },
	}
	// Each way gets as many runs as the others, so one that finds much is asked often.
	cost, tried := make([]int, len(ways)), map[route]bool{}
	for gained := r.left; gained-r.left < r.patience*(len(r.shortest.Moves)-1) && !r.spent(); {
		best, way, before := r.shortest, slices.Index(cost, slices.Min(cost)), r.left
		if r.current = best; r.accept(ways[way]()) {
			r.dropMoves()
			if found := (route{FaultsOf(r.current.Moves), r.length(r.current)}); !tried[found] {
				tried[found] = true
				r.descend()
			}
		}
		if cost[way] += before - r.left; r.length(r.shortest) < r.length(best) {
			gained = r.left
		}
	}
}

// A wanderer is a pilot that goes by chance.
type wanderer interface {
	chaos.Pilot
	reseed(seed uint64)
}

// wander makes moves and leaves the rest to pilot, on each input in turn, until a run fails.
func (r *reducer[I]) wander(inputs []I, moves []chaos.Move, pilot wanderer, tries int) *Failure[I] {
	for ; tries > 0 && !r.spent(); tries-- {
		pilot.reseed(uint64(r.left))
		if f := r.spend(inputs[r.left%len(inputs)], chaos.Plan{Moves: moves, Pilot: pilot}); f != nil {
			return f
		}
	}
	return nil
}

// swapFaults tries another fault, or none, at the step of each move. That
// changes the counts by which the later moves name their steps, so a mimic makes those.
func (r *reducer[I]) swapFaults() bool {
	if n := len(r.current.Moves); n < 2 || n > fewMoves {
		return false
	}
	r.plainVariants() // a variant that does not matter now may after the swap
	was, cues := r.current, r.cues()
	for i := 0; i < min(len(was.Moves), len(cues))-1 && r.current == was; i++ {
		before := slices.Clip(was.Moves[:i])
		starts := [][]chaos.Move{before}
		for _, p := range r.pointsAfter(before) {
			if m := was.Moves[i]; p.Actor == m.Actor && p.Op == m.Op && p.Nth == m.Nth {
				for fault := range (p.Offer &^ chaos.SetOf(m.Fault)).Each() {
					starts = append(starts, append(before, p.Move(fault)))
				}
			}
		}
		pilot := &mimic{model: cues[i+1:], faithful: true}
		for try := range swapTries * len(starts) {
			if f := r.wander([]I{was.Input}, starts[try%len(starts)], pilot, 1); f != nil && r.length(f) < r.length(r.current) {
				r.current = f
			}
		}
	}
	return r.current != was
}
