package search

import (
	"cmp"
	"context"
	"iter"
	"reflect"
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
	// restartPatience is how many runs of fresh starts may bring no shorter
	// story, for each move after the first.
	restartPatience = 600
	// shortSchedule is the most moves on which the costly steps are tried.
	shortSchedule = 12
	// fewMoves is the most for which other kinds of fault are tried in place of each.
	fewMoves = 5
	// stormTries bounds one search by storms on the current input.
	stormTries = 40
	// swapTries is how many ways to go on are tried after a fault is swapped.
	swapTries = 8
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
	// current is being shrunk. A step that makes it simpler can make its story
	// longer, so shortest is kept beside it.
	current, shortest *Failure[I]
	left, patience    int
	// searched holds the inputs whose smaller ones have been searched.
	searched []I
}

func reduce[I any](ctx context.Context, w *worker[I], cfg Config, found *Failure[I]) *Failure[I] {
	r := &reducer[I]{ctx: ctx, worker: w, cfg: cfg, left: reduceBudget, patience: restartPatience}
	if slow, ok := w.system.(Slow); ok && slow.Slow() {
		r.left, r.patience = r.left/8, r.patience/8
	}
	if !found.swept {
		// If one move is enough to break something, that is the thing to tell,
		// whatever its kind. This is still the search, which a storm cut short.
		singles := Config{Schedules: r.left / 8, Without: cfg.Without, Tuning: Tuning{Lanes: SinglesOnly}}
		found = cmp.Or(explore(ctx, w.system.Sweeps(), []*worker[I]{w}, singles).Failure, found)
	}
	r.kind = found.Result.Violations[0].Kind
	r.current = cmp.Or(r.try(found.Input, found.Moves), found)
	r.shortest = r.current
	r.descend()
	r.restart()
	r.current = r.shortest
	r.plainVariants()

	var told *Failure[I]
	repeats := 0
	for range replayTries {
		if again := r.run(r.current.Input, chaos.Plan{Moves: r.current.Moves, Narrate: true}); again != nil {
			told = again
			repeats++
		}
	}
	if told == nil {
		return r.current
	}
	told.Replays = repeats == replayTries
	return told
}

func (r *reducer[I]) descend() {
	for {
		r.dropMoves()
		// These take many runs for each move, which on a long schedule restart puts to better use.
		short := len(r.current.Moves) <= shortSchedule
		shrunk := short && r.dropTwo() || r.shrinkInput() || short && (r.dropAndSlide() || r.changeMoves() || r.swapFaults())
		if !shrunk {
			return
		}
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
		if !f.narrated { // each move may add a line
			f.told += 2 * len(f.Moves)
		}
	}
	return f.told
}

// run returns the failure that plan brings about, if it is of the right kind.
func (r *reducer[I]) run(input I, plan chaos.Plan) *Failure[I] {
	plan.Without = r.cfg.Without
	out := r.worker.runner.Run(input, plan)
	if out.Fatal != nil || out.Result.Verdict != model.Violated || out.Result.Violations[0].Kind != r.kind {
		return nil
	}
	f := &Failure[I]{Input: input, Outcome: out.clone(), narrated: plan.Narrate}
	// Narrating is slow, but only its story has the length that the user will see.
	if !plan.Narrate && len(f.Moves) <= shortSchedule {
		return cmp.Or(r.run(input, chaos.Plan{Moves: f.Moves, Narrate: true}), f)
	}
	return f
}

func (r *reducer[I]) spent() bool { return r.left <= 0 || r.ctx.Err() != nil }

func (r *reducer[I]) try(input I, moves []chaos.Move) *Failure[I] {
	if r.spent() {
		return nil
	}
	r.left--
	return r.run(input, chaos.Plan{Moves: moves})
}

func (r *reducer[I]) accept(f *Failure[I]) bool {
	if f != nil {
		r.current = f
	}
	return f != nil
}

// dropMoves takes away runs of moves, long ones first, until no single one can go.
func (r *reducer[I]) dropMoves() {
	faultsOnly := slices.DeleteFunc(slices.Clone(r.current.Moves), func(m chaos.Move) bool { return m.Fault == chaos.Pause })
	if len(faultsOnly) < len(r.current.Moves) {
		r.accept(r.try(r.current.Input, faultsOnly))
	}
	for dropped := true; dropped; {
		dropped = false
		for size := len(r.current.Moves); size > 0; size /= 2 {
			for end := len(r.current.Moves); end >= size; end = min(end-size, len(r.current.Moves)) {
				dropped = r.accept(r.try(r.current.Input, slices.Concat(r.current.Moves[:end-size], r.current.Moves[end:]))) || dropped
			}
		}
	}
	if compare(r.current, r.shortest) <= 0 {
		r.shortest = r.current
	}
}

// dropTwo takes away two moves that undo each other, as pauses often do.
func (r *reducer[I]) dropTwo() bool {
	moves := r.current.Moves
	for i := range moves {
		for j := range i {
			if r.accept(r.try(r.current.Input, slices.Concat(moves[:j], moves[j+1:i], moves[i+1:]))) {
				return true
			}
		}
	}
	return false
}

// dropAndSlide takes away a move whose only part was to make later steps come
// round once more.
func (r *reducer[I]) dropAndSlide() bool {
	for i := range r.current.Moves {
		for moves := range slid(slices.Delete(slices.Clone(r.current.Moves), i, i+1), i) {
			if r.accept(r.try(r.current.Input, moves)) {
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
	smaller := r.worker.system.Smaller(r.current.Input)
	for _, input := range smaller {
		if r.accept(r.try(input, r.current.Moves)) {
			return true
		}
	}
	for _, input := range smaller {
		for moves := range slid(r.current.Moves, 0) {
			if r.accept(r.try(input, moves)) {
				return true
			}
		}
	}
	// A search is dear, so each input gets one.
	if len(smaller) == 0 || slices.ContainsFunc(r.searched, func(input I) bool { return reflect.DeepEqual(input, r.current.Input) }) {
		return false
	}
	r.searched = append(r.searched, r.current.Input)
	// Each further move multiplies the schedules that are worth a try.
	return r.accept(r.refind(smaller, min(refindBudget, len(smaller)<<(1+2*min(len(r.current.Moves), 3)))))
}

// FaultsOf returns the faults that moves make.
func FaultsOf(moves []chaos.Move) (faults chaos.Faults) {
	for _, m := range moves {
		faults |= chaos.SetOf(m.Fault)
	}
	return faults
}

// pointsAfter returns the steps of the current input at which a move could follow these.
func (r *reducer[I]) pointsAfter(moves []chaos.Move) []chaos.Point {
	r.left--
	survey := r.worker.runner.Run(r.current.Input, chaos.Plan{Moves: moves, Without: r.cfg.Without, Survey: true})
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
			if len(best.Moves) > fewMoves {
				point.Offer &= chaos.SetOf(best.Moves[i].Fault)
			}
			for fault := range point.Offer.Each() {
				other := point.Move(fault)
				if fault == best.Moves[i].Fault {
					other.Arg = best.Moves[i].Arg
				}
				f := r.try(best.Input, slices.Concat(best.Moves[:i], []chaos.Move{other}, best.Moves[i+1:]))
				if f != nil && compare(f, r.current) < 0 {
					r.current = f
				}
			}
		}
	}
	return r.current != best
}

func (r *reducer[I]) plainVariants() {
	for i := 0; i < len(r.current.Moves); i++ {
		if moves := slices.Clone(r.current.Moves); moves[i].Arg != 0 {
			moves[i].Arg = 0
			if f := r.run(r.current.Input, chaos.Plan{Moves: moves}); f != nil && compare(f, r.current) <= 0 {
				r.current = f
			}
		}
	}
}
