package search

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

const (
	// reduceBudget bounds the runs that shrinking may take.
	reduceBudget = 8000
	// refindBudget bounds one search for the same violation on another input.
	refindBudget = 400
	// maxStaleRestarts is how many fresh starts in a row may bring no shorter story.
	maxStaleRestarts = 4
	// maxSlide is how many steps sooner a move is tried.
	maxSlide = 3
	// replayTries is how often a failure must repeat to count as replayable.
	replayTries = 5
)

// A reducer shrinks a failure while its kind of violation stays the same, so
// that it cannot slide from one bug to another. What it minimises is what the
// user reads: the length of the story.
type reducer[I any] struct {
	ctx    context.Context
	worker *worker[I]
	cfg    Config
	kind   model.Kind
	best   *Failure[I]
	left   int
}

func reduce[I any](ctx context.Context, w *worker[I], cfg Config, found *Failure[I]) *Failure[I] {
	r := &reducer[I]{ctx: ctx, worker: w, cfg: cfg, left: reduceBudget}
	if slow, ok := w.system.(Slow); ok && slow.Slow() {
		r.left /= 8
	}
	if !found.swept {
		// If one move is enough to break something, that is the thing to tell,
		// whatever its kind. This is still the search, which a storm cut short.
		singles := Config{Schedules: r.left / 8, Without: cfg.Without, Tuning: Tuning{Lanes: string(laneSingles)}}
		found = cmp.Or(explore(ctx, w.system.Sweeps(), []*worker[I]{w}, singles, anyFailure).Failure, found)
	}
	r.kind, r.best = found.Result.Violations[0].Kind, found
	if r.descend(); len(r.best.Moves) > 1 {
		r.restart()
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

func (r *reducer[I]) descend() {
	for r.dropMoves(); r.dropTwo() || r.shrinkInput() || r.dropAndSlide() || r.changeMoves(); {
		r.dropMoves()
	}
}

// compare puts the failure that is easier to read first.
func compare[I any](a, b *Failure[I]) int {
	// The faults that come first in the list are the better known.
	return cmp.Or(a.length()-b.length(), len(a.Moves)-len(b.Moves), len(a.History)-len(b.History), cmp.Compare(FaultsOf(a.Moves), FaultsOf(b.Moves)))
}

// length counts a story's lines and its moves, since a pause that the story
// does not show must be understood all the same.
func (f *Failure[I]) length() int {
	if f.told == 0 {
		f.told = 2*len(story.Tell(f.History, f.Result.Violations[0]).Steps) + len(f.Moves)
	}
	return f.told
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

// dropTwo takes away two moves that undo each other, as pauses often do.
func (r *reducer[I]) dropTwo() bool {
	moves := r.best.Moves
	for i := 0; i < len(moves) && len(moves) <= 12; i++ {
		for j := range i {
			if r.accept(r.try(r.best.Input, slices.Concat(moves[:j], moves[j+1:i], moves[i+1:]))) {
				return true
			}
		}
	}
	return false
}

// dropAndSlide takes away a move whose only part was to make later steps come
// round once more.
func (r *reducer[I]) dropAndSlide() bool {
	for i := range r.best.Moves {
		for moves := range slid(slices.Delete(slices.Clone(r.best.Moves), i, i+1), i) {
			if r.accept(r.try(r.best.Input, moves)) {
				return true
			}
		}
	}
	return false
}

// slid yields moves with those from index from on made a few steps sooner: all
// of them, or those of one actor.
func slid(moves []chaos.Move, from int) iter.Seq[[]chaos.Move] {
	actors := []string{""}
	for _, m := range moves[from:] {
		if !slices.Contains(actors, m.Actor) {
			actors = append(actors, m.Actor)
		}
	}
	if len(actors) == 2 {
		actors = actors[:1]
	}
	return func(yield func([]chaos.Move) bool) {
		for by := 1; by <= maxSlide; by++ {
			for _, actor := range actors {
				sooner := slices.Clone(moves)
				for i, m := range sooner {
					if i >= from && m.Nth > by && (actor == "" || m.Actor == actor) {
						sooner[i].Nth -= by
					}
				}
				if !slices.Equal(sooner, moves) && !yield(sooner) {
					return
				}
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
	for _, input := range smaller {
		for moves := range slid(r.best.Moves, 0) {
			if r.accept(r.try(input, moves)) {
				return true
			}
		}
	}
	needed := FaultsOf(r.best.Moves)
	// Each further move multiplies the schedules that are worth a try.
	budget := min(refindBudget/2, 4<<(3*min(len(r.best.Moves), 2)))
	for _, input := range smaller {
		if !r.spent() && r.accept(r.explore([]I{input}, needed, budget, defaultLanes)) {
			return true
		}
	}
	return false
}

// FaultsOf returns the faults that moves make.
func FaultsOf(moves []chaos.Move) (faults chaos.Faults) {
	for _, m := range moves {
		faults |= chaos.SetOf(m.Fault)
	}
	return faults
}

// restart finds the violation afresh and shrinks that too. Chance tends to find
// a roundabout way, from which no one change leads to the direct one.
func (r *reducer[I]) restart() {
	best := r.best
	for stale := 0; stale < maxStaleRestarts && len(best.Moves) > 1 && !r.spent(); stale++ {
		faults := chaos.AllFaults
		if stale%2 == 0 {
			faults = FaultsOf(best.Moves)
		}
		if !r.accept(r.explore(append(r.worker.system.Sweeps(), best.Input), faults, refindBudget, string(laneRandom))) {
			continue
		}
		if r.descend(); compare(r.best, best) < 0 {
			best, stale = r.best, -1
		}
	}
	r.best = best
}

func (r *reducer[I]) explore(inputs []I, faults chaos.Faults, budget int, lanes string) *Failure[I] {
	cfg := Config{Seed: uint64(r.left), Tuning: Tuning{Lanes: lanes}, Schedules: budget, Without: r.cfg.Without | chaos.AllFaults&^faults, only: true}
	res := explore(r.ctx, inputs, []*worker[I]{r.worker}, cfg, func(f *Failure[I]) bool {
		return f.Result.Violations[0].Kind == r.kind
	})
	r.left -= res.Schedules
	return res.Failure
}

// changeMoves tries other moves in place of each, and keeps a shorter story.
func (r *reducer[I]) changeMoves() bool {
	best := r.best
	for i := 0; i < len(best.Moves) && r.best == best && !r.spent(); i++ {
		r.left--
		survey := r.worker.runner.Run(best.Input, chaos.Plan{Moves: best.Moves[:i], Without: r.cfg.Without, Survey: true})
		if survey.Fatal != nil {
			break
		}
		for _, point := range slices.Clone(survey.Points) {
			// Another kind of fault is tried only while there are few moves to try it for.
			if len(best.Moves) > 4 {
				point.Offer &= chaos.SetOf(best.Moves[i].Fault)
			}
			for fault := range point.Offer.Each() {
				other := point.Move(fault)
				if fault == best.Moves[i].Fault {
					other.Arg = best.Moves[i].Arg
				}
				f := r.try(best.Input, slices.Concat(best.Moves[:i], []chaos.Move{other}, best.Moves[i+1:]))
				if f != nil && compare(f, r.best) < 0 {
					r.best = f
				}
			}
		}
	}
	return r.best != best
}

func (r *reducer[I]) plainVariants() {
	for i := 0; i < len(r.best.Moves); i++ {
		if moves := slices.Clone(r.best.Moves); moves[i].Arg != 0 {
			moves[i].Arg = 0
			if f := r.replay(r.best.Input, moves, false); f != nil && compare(f, r.best) <= 0 {
				r.best = f
			}
		}
	}
}
