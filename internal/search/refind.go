package search

import (
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// restart finds the violation afresh and shrinks that too. Chance tends to find
// a roundabout way, from which no one change leads to the direct one.
func (r *reducer[I]) restart() {
	type route struct {
		faults chaos.Faults
		length int
	}
	system := r.worker.system
	// The direct way may need more of something than shrinking has left, or than there ever was.
	far := func() []I {
		return []I{system.Draw(mix(r.cfg.Seed, uint64(r.left))), r.trail[r.left%len(r.trail)], r.trail[len(r.trail)-1]}
	}
	small := func() []I { return append(slices.Clip(system.Sweeps()), r.current.Input) }
	near := func() []I { return append(system.Smaller(r.current.Input), r.current.Input) }
	// An outage is one move but many failed calls, which make a long story. Most of them are seldom needed.
	storms := &storm{atlas: r.atlas, spared: chaos.SetOf(chaos.Outage)}
	ways := []func() *Failure[I]{
		func() *Failure[I] { return r.current },
		func() *Failure[I] { return r.wander(far(), &mimic{model: r.cues()}, refindBudget/2) },
		func() *Failure[I] {
			return r.wander(append(near(), small()...), &mimic{model: r.cues()}, refindBudget/2)
		},
		// Unlike a mimic, a storm may find a route that has nothing in common with the current one.
		func() *Failure[I] { return r.wander(small(), storms, stormTries) },
		func() *Failure[I] { return r.wander(far(), storms, stormTries) },
	}
	// Each way gets as many runs as the others, so one that finds much is asked often.
	cost, walked := make([]int, len(ways)), map[route]bool{}
	for gained := r.left; gained-r.left < r.patience() && !r.spent(); {
		best, way, before := r.shortest, slices.Index(cost, slices.Min(cost)), r.left
		if r.current = best; r.accept(ways[way]()) {
			if r.current != best {
				r.descend()
			}
			// The shortest is walked from again and again, but another route only once.
			if found := (route{FaultsOf(r.current.Moves), r.length(r.current)}); way == 0 || !walked[found] {
				walked[found] = true
				r.walk()
				r.dropMoves()
			}
		}
		if cost[way] += max(before-r.left, 1); r.length(r.shortest) < r.length(best) {
			gained = r.left
		}
	}
}

// patienceByMoves grows fast, since each move multiplies the routes that there are.
var patienceByMoves = [...]int{0, 0, 1000, 10_000, 12_000}

// patience is how many runs of fresh starts may bring no shorter story.
func (r *reducer[I]) patience() int {
	// A story of a few steps has little to gain.
	worth := max(3000*(r.steps(r.shortest)-4), 1000)
	moves := len(r.shortest.Moves)
	if moves > 1 && FaultsOf(r.shortest.Moves).Has(chaos.Outage) {
		moves++
	}
	runs := min(patienceByMoves[min(moves, len(patienceByMoves)-1)], worth)
	if r.kind == model.Stuck { // such a run may poll until it is given up, and take ten times as long
		runs = min(runs, 2500)
	}
	return runs / r.thrift
}

// A wanderer is a pilot that goes by chance.
type wanderer interface {
	engine.Pilot
	reseed(seed uint64)
}

// wander lets pilot loose on each input in turn, until a run fails.
func (r *reducer[I]) wander(inputs []I, pilot wanderer, tries int) *Failure[I] {
	for ; tries > 0 && len(inputs) > 0 && !r.spent(); tries-- {
		pilot.reseed(uint64(r.left))
		if f := r.spend(inputs[r.left%len(inputs)], engine.Plan{Pilot: pilot}); f != nil {
			return f
		}
	}
	return nil
}
