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
	tried, byStorm := map[route]bool{}, true
	for gained := r.left; gained-r.left < r.patience*(len(r.shortest.Moves)-1) && !r.spent(); {
		best := r.shortest
		r.current = best
		byStorm = !byStorm
		if (!byStorm || !r.accept(r.stormAgain())) && !r.accept(r.refind(append(r.worker.system.Sweeps(), best.Input), refindBudget)) {
			continue
		}
		r.dropMoves()
		if way := (route{FaultsOf(r.current.Moves), r.current.length()}); !tried[way] {
			tried[way] = true
			r.descend()
		}
		if r.shortest.length() < best.length() {
			gained = r.left
		}
	}
}

// refind looks for the violation on these inputs, in schedules like the current one.
func (r *reducer[I]) refind(inputs []I, budget int) *Failure[I] {
	pilot := &mimic{model: r.acts()}
	for i := range budget {
		if f := r.imitate(inputs[i%len(inputs)], nil, pilot); f != nil {
			return f
		}
	}
	return nil
}

// stormAgain looks for the violation by chance, which unlike a mimic may find
// a way that has nothing in common with the current one.
func (r *reducer[I]) stormAgain() *Failure[I] {
	pilot := &storm{atlas: &atlas{}}
	for i := 0; i < stormTries && !r.spent(); i++ {
		r.left--
		pilot.start = uint64(r.left)
		if f := r.run(r.current.Input, chaos.Plan{Pilot: pilot}); f != nil {
			return f
		}
	}
	return nil
}

// acts returns the current moves by their sites.
func (r *reducer[I]) acts() recipe {
	var log logbook
	r.worker.runner.Run(r.current.Input, chaos.Plan{Moves: r.current.Moves, Without: r.cfg.Without, Pilot: &log})
	return log.acts
}

// imitate makes moves, and leaves the rest of the run to pilot.
func (r *reducer[I]) imitate(input I, moves []chaos.Move, pilot *mimic) *Failure[I] {
	if r.spent() {
		return nil
	}
	r.left--
	pilot.start = uint64(r.left)
	return r.run(input, chaos.Plan{Moves: moves, Pilot: pilot})
}

// swapFaults tries another fault, or none, at the step of each move. That
// changes the counts by which the later moves name their steps, so a mimic makes those.
func (r *reducer[I]) swapFaults() bool {
	if n := len(r.current.Moves); n < 2 || n > fewMoves {
		return false
	}
	r.plainVariants() // a variant that does not matter now may after the swap
	was, acts := r.current, r.acts()
	for i := 0; i < min(len(was.Moves), len(acts))-1 && r.current == was; i++ {
		before := slices.Clip(was.Moves[:i])
		starts := [][]chaos.Move{before}
		for _, p := range r.pointsAfter(before) {
			if m := was.Moves[i]; p.Actor == m.Actor && p.Op == m.Op && p.Nth == m.Nth {
				for fault := range (p.Offer &^ chaos.SetOf(m.Fault)).Each() {
					starts = append(starts, append(before, p.Move(fault)))
				}
			}
		}
		pilot := &mimic{model: acts[i+1:], faithful: true}
		for try := range swapTries * len(starts) {
			if f := r.imitate(was.Input, starts[try%len(starts)], pilot); f != nil && f.length() < r.current.length() {
				r.current = f
			}
		}
	}
	return r.current != was
}
