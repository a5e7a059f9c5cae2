package search

import (
	"math"
	"reflect"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

// These are the reducer's steps that edit the current schedule. Most try an
// edit twice, on its moves and on its cues, since either may be the form in
// which the rest keeps its meaning.

func without[T any](list []T, from, to int) []T {
	return slices.Concat(list[:min(from, len(list))], list[min(to, len(list)):])
}

// addNew adds input to list, and reports whether it was missing there.
func addNew[I any](list *[]I, input I) bool {
	if slices.ContainsFunc(*list, func(other I) bool { return reflect.DeepEqual(other, input) }) {
		return false
	}
	*list = append(*list, input)
	return true
}

func unpaused(cues []cue) []cue {
	return slices.DeleteFunc(slices.Clone(cues), func(c cue) bool { return c.fault == chaos.Pause })
}

// hurried returns cues with each skip cut by so many.
func hurried(cues []cue, by int) []cue {
	cues = slices.Clone(cues)
	for i := range cues {
		cues[i].skip = max(cues[i].skip-by, 0)
	}
	return cues
}

// dropMoves takes away runs of moves, long ones first, until no single one can go.
func (r *reducer[I]) dropMoves() {
	input := r.current.Input
	faultsOnly := slices.DeleteFunc(slices.Clone(r.current.Moves), func(m chaos.Move) bool { return m.Fault == chaos.Pause })
	if len(faultsOnly) < len(r.current.Moves) && !r.accept(r.try(input, faultsOnly)) {
		r.accept(r.tryCues(input, unpaused(r.cues())))
	}
	for dropped := true; dropped; {
		dropped = false
		for size := len(r.current.Moves); size > 0; size /= 2 {
			for end := len(r.current.Moves); end >= size; end = min(end-size, len(r.current.Moves)) {
				dropped = r.accept(r.try(input, without(r.current.Moves, end-size, end))) ||
					end < len(r.current.Moves) && r.accept(r.tryCues(input, without(r.cues(), end-size, end))) || dropped
			}
		}
	}
	if r.compare(r.current, r.shortest) <= 0 {
		r.shortest = r.current
	}
}

// hasten makes a move a round or more sooner, with or without the one before,
// whose only part may have been to bring that round about.
func (r *reducer[I]) hasten() bool {
	input, cues := r.current.Input, r.cues()
	for i, c := range cues {
		for by := 1; by <= min(c.skip, maxHaste); by++ {
			sooner := slices.Clone(cues)
			if sooner[i].skip -= by; by == maxHaste {
				sooner[i].skip = 0
			}
			if r.improve(r.tryCues(input, sooner)) || i > 0 && r.accept(r.tryCues(input, without(sooner, i-1, i))) {
				return true
			}
		}
	}
	return false
}

// spellOut puts a few plain failures in place of an outage.
func (r *reducer[I]) spellOut() bool {
	moves := r.current.Moves
	at := slices.IndexFunc(moves, func(m chaos.Move) bool { return m.Fault == chaos.Outage })
	if at < 0 {
		return false
	}
	for f := range ofKin(r.atlas.offered, failure).Minus(chaos.SetOf(chaos.Outage)).Each() {
		var plain []chaos.Move
		for m := moves[at]; len(plain) < maxSpeltOut; m.Nth++ {
			m.Fault, m.Arg = f, 0
			if plain = append(plain, m); r.improve(r.try(r.current.Input, slices.Concat(moves[:at], plain, moves[at+1:]))) {
				return true
			}
		}
	}
	return false
}

// shrinkInput moves to a smaller input. The steps that the moves name may be
// gone there, so it also searches afresh with the faults that were needed.
func (r *reducer[I]) shrinkInput() bool {
	addNew(&r.trail, r.current.Input)
	smaller, cues := r.worker.system.Smaller(r.current.Input), r.cues()
	for _, input := range smaller {
		if r.accept(r.try(input, r.current.Moves)) || r.accept(r.tryCues(input, cues)) {
			return true
		}
	}
	variants := [][]cue{hurried(cues, 1), hurried(cues, math.MaxInt)}
	for i := 0; i < len(cues) && len(cues) <= shortSchedule; i++ {
		variants = append(variants, slices.Concat(cues[:i], hurried(cues[i:i+1], 1), cues[i+1:]))
	}
	for _, sooner := range variants {
		for _, input := range smaller {
			if !slices.Equal(sooner, cues) && r.accept(r.tryCues(input, sooner)) {
				return true
			}
		}
	}
	// A search is dear, so each input gets one.
	if !addNew(&r.searched, r.current.Input) {
		return false
	}
	// Each further move multiplies the schedules that are worth a try.
	return r.accept(r.wander(smaller, &mimic{model: cues}, min(refindBudget, len(smaller)<<(1+2*min(len(cues), 3)))))
}

// pointsAfter returns the steps of the current input at which a move could follow these.
func (r *reducer[I]) pointsAfter(moves []chaos.Move) []engine.Point {
	r.left--
	survey := r.execute(r.current.Input, engine.Plan{Moves: moves, Survey: true})
	if survey.Fatal != nil {
		return nil
	}
	return slices.Clone(survey.Points)
}

// changeMoves tries other moves in place of each, and keeps a shorter story.
func (r *reducer[I]) changeMoves() bool {
	best := r.current
	for i := 0; i < len(best.Moves) && r.current == best && !r.spent(); i++ {
		for _, point := range r.pointsAfter(best.Moves[:i]) {
			for fault := range point.Offer.Each() {
				other := point.Move(fault)
				if fault == best.Moves[i].Fault {
					other.Arg = best.Moves[i].Arg
				}
				r.improve(r.try(best.Input, slices.Concat(best.Moves[:i], []chaos.Move{other}, best.Moves[i+1:])))
			}
		}
	}
	return r.current != best
}

func (r *reducer[I]) plainVariants() {
	for i := 0; i < len(r.current.Moves) && r.shrinking.Err() == nil; i++ {
		if moves := slices.Clone(r.current.Moves); moves[i].Arg != 0 {
			moves[i].Arg = 0
			if f := r.run(r.current.Input, engine.Plan{Moves: moves}); f != nil && r.compare(f, r.current) <= 0 {
				r.current = f
			}
		}
	}
}
