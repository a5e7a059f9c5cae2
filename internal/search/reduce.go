package search

import (
	"context"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

const (
	// reduceBudget bounds the runs that shrinking may take.
	reduceBudget = 6000
	// refindBudget bounds one search for the same violation on a smaller input.
	refindBudget = 400
	// replayTries is how often a failure is given the chance to repeat, and
	// how often it must then do so in a row.
	replayTries = 5
)

// A reducer shrinks a failure while its kind of violation stays the same, so
// that it cannot slide from one bug to another.
type reducer[I any] struct {
	ctx    context.Context
	worker *worker[I]
	cfg    Config
	kind   model.Kind
	best   *Failure[I]
	left   int
}

func reduce[I any](ctx context.Context, w *worker[I], cfg Config, found *Failure[I]) *Failure[I] {
	r := &reducer[I]{ctx: ctx, worker: w, cfg: cfg, kind: found.Result.Violations[0].Kind, best: found, left: reduceBudget}
	for r.dropMoves(); r.shrinkInput() || r.shiftMoves(); {
		r.dropMoves()
	}
	r.plainVariants()

	var told *Failure[I]
	repeats := 0
	for range replayTries {
		if again := r.replay(r.best.Input, r.best.Moves, true); again != nil {
			told = again
			repeats++
		}
	}
	if told == nil {
		return r.best
	}
	told.Replays = repeats == replayTries
	return told
}

func (r *reducer[I]) replay(input I, moves []chaos.Move, narrate bool) *Failure[I] {
	out := r.worker.runner.Run(input, chaos.Plan{Moves: moves, Without: r.cfg.Without, Narrate: narrate})
	if out.Fatal != nil || out.Result.Verdict != model.Violated || out.Result.Violations[0].Kind != r.kind {
		return nil
	}
	return &Failure[I]{Input: input, Outcome: out.clone()}
}

func (r *reducer[I]) spent() bool { return r.left <= 0 || r.ctx.Err() != nil }

func (r *reducer[I]) try(input I, moves []chaos.Move) *Failure[I] {
	if r.spent() {
		return nil
	}
	r.left--
	return r.replay(input, moves, false)
}

func (r *reducer[I]) accept(f *Failure[I]) bool {
	if f != nil {
		r.best = f
	}
	return f != nil
}

// dropMoves takes away runs of moves, long ones first, until no single one can go.
func (r *reducer[I]) dropMoves() {
	faultsOnly := slices.DeleteFunc(slices.Clone(r.best.Moves), func(m chaos.Move) bool { return m.Fault == chaos.Pause })
	if len(faultsOnly) < len(r.best.Moves) {
		r.accept(r.try(r.best.Input, faultsOnly))
	}
	for dropped := true; dropped; {
		dropped = false
		for size := len(r.best.Moves); size > 0; size /= 2 {
			for end := len(r.best.Moves); end >= size; end = min(end-size, len(r.best.Moves)) {
				dropped = r.accept(r.try(r.best.Input, slices.Concat(r.best.Moves[:end-size], r.best.Moves[end:]))) || dropped
			}
		}
	}
}

// shrinkInput moves to a smaller input. The steps that the moves name may be
// gone there, so it also searches afresh with the faults that were needed.
func (r *reducer[I]) shrinkInput() bool {
	smaller := r.worker.system.Smaller(r.best.Input)
	for _, input := range smaller {
		if r.accept(r.try(input, r.best.Moves)) {
			return true
		}
	}
	without := chaos.AllFaults
	for _, m := range r.best.Moves {
		without &^= chaos.SetOf(m.Fault)
	}
	for _, input := range smaller {
		if r.spent() {
			break
		}
		// Each further move multiplies the schedules that are worth a try.
		cfg := Config{Seed: r.cfg.Seed, Schedules: min(refindBudget, 1<<(4*min(len(r.best.Moves), 3))*3), Without: without, only: true}
		res := explore(r.ctx, []I{input}, []*worker[I]{r.worker}, cfg, func(k model.Kind) bool { return k == r.kind })
		if r.left -= res.Schedules; r.accept(res.Failure) {
			return true
		}
	}
	return false
}

// shiftMoves tries each move at other steps, and keeps a shorter run.
func (r *reducer[I]) shiftMoves() bool {
	best := r.best
	for i, m := range best.Moves {
		if r.spent() {
			break
		}
		r.left--
		survey := r.worker.runner.Run(best.Input, chaos.Plan{Moves: best.Moves[:i], Without: r.cfg.Without, Survey: true})
		if survey.Fatal != nil {
			break
		}
		for _, point := range slices.Clone(survey.Points) {
			shifted := point.Move(m.Fault)
			if shifted.Arg = m.Arg; !point.Offer.Has(m.Fault) || shifted == m {
				continue
			}
			f := r.try(best.Input, slices.Concat(best.Moves[:i], []chaos.Move{shifted}, best.Moves[i+1:]))
			if f != nil && f.simplerThan(r.best) {
				r.best = f
			}
		}
	}
	return r.best != best
}

func (f *Failure[I]) simplerThan(other *Failure[I]) bool {
	if len(f.Moves) != len(other.Moves) {
		return len(f.Moves) < len(other.Moves)
	}
	return len(f.History) < len(other.History)
}

func (r *reducer[I]) plainVariants() {
	for i := 0; i < len(r.best.Moves); i++ {
		if moves := slices.Clone(r.best.Moves); moves[i].Arg != 0 {
			moves[i].Arg = 0
			r.accept(r.try(r.best.Input, moves))
		}
	}
}
