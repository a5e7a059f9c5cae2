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
	tried, small := map[route]bool{}, slices.Clip(r.worker.system.Sweeps())
	for round, gained := 0, r.left; gained-r.left < r.patience*(len(r.shortest.Moves)-1) && !r.spent(); round++ {
		best := r.shortest
		r.current = best
		near := append(r.worker.system.Smaller(best.Input), best.Input)
		var found *Failure[I]
		switch like := (&mimic{model: r.cues()}); round % 4 {
		case 0:
			found = r.wander(append(small, best.Input), nil, like, refindBudget/2)
		case 1: // Unlike a mimic, a storm may find a way that has nothing in common with the current one.
			found = r.wander(near, nil, &storm{atlas: r.atlas}, stormTries)
		case 2:
			found = r.wander(near, nil, like, refindBudget/2)
		default:
			found = r.jiggle(2 * refindBudget)
		}
		if !r.accept(found) {
			continue
		}
		r.dropMoves()
		if way := (route{FaultsOf(r.current.Moves), r.length(r.current)}); !tried[way] {
			tried[way] = true
			r.descend()
		}
		if r.length(r.shortest) < r.length(best) {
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
	for i := 0; i < tries && !r.spent(); i++ {
		pilot.reseed(uint64(r.left))
		if f := r.spend(inputs[i%len(inputs)], chaos.Plan{Moves: moves, Pilot: pilot}); f != nil {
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
