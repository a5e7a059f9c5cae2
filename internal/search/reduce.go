package search

import (
	"cmp"
	"context"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

const (
	// reduceBudget bounds the runs that shrinking may take.
	reduceBudget = 12_000
	// refindBudget bounds one search for the same violation on another input.
	refindBudget = 400
	// restartPatience is how many runs of fresh starts may bring no shorter
	// story, for each move after the first.
	restartPatience = 1000
	// shortSchedule is the most moves on which the costly steps are tried.
	shortSchedule = 12
	// fewMoves is the most for which other kinds of fault are tried in place of each.
	fewMoves = 5
	// stormTries bounds one search by storms.
	stormTries = 100
	// swapTries is how many ways to go on are tried after a fault is swapped.
	swapTries = 8
	// maxHaste is how many ways to make a move sooner are tried.
	maxHaste = 3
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
	// atlas is what the search had learnt.
	atlas *atlas
	// current is being shrunk. A step that makes it simpler can make its story
	// longer, so shortest is kept beside it.
	current, shortest *Failure[I]
	left, patience    int
	// searched holds the inputs whose smaller ones have been searched.
	searched []I
}

func reduce[I any](ctx context.Context, w *worker[I], cfg Config, found *Failure[I]) *Failure[I] {
	r := &reducer[I]{ctx: ctx, worker: w, cfg: cfg, atlas: cmp.Or(found.atlas, &atlas{}), left: reduceBudget, patience: restartPatience}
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
		shrunk := short && r.dropTwo() || r.shrinkInput() || r.hasten() || short && (r.changeMoves() || r.swapFaults())
		if !shrunk {
			return
		}
	}
}

// compare puts the failure that is easier to read first.
func (r *reducer[I]) compare(a, b *Failure[I]) int {
	// The faults that come first in the list are the better known.
	return cmp.Or(r.length(a)-r.length(b), len(a.Moves)-len(b.Moves), len(a.History)-len(b.History), cmp.Compare(FaultsOf(a.Moves), FaultsOf(b.Moves)))
}

// length counts a story's lines and its moves, since a pause that the story
// does not show must be understood all the same.
func (r *reducer[I]) length(f *Failure[I]) int {
	if f.told == 0 {
		told := story.Tell(f.History, f.Result.Violations[0])
		if system, ok := r.worker.system.(Reteller[I]); ok {
			system.Retell(&told, &Failure[I]{Input: f.Input, Outcome: f.Outcome, Replays: true})
		}
		f.told = 2*len(told.Steps) + len(f.Moves)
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

// spend is run, within the budget.
func (r *reducer[I]) spend(input I, plan chaos.Plan) *Failure[I] {
	if r.spent() {
		return nil
	}
	r.left--
	return r.run(input, plan)
}

func (r *reducer[I]) try(input I, moves []chaos.Move) *Failure[I] {
	return r.spend(input, chaos.Plan{Moves: moves})
}

func (r *reducer[I]) tryCues(input I, cues []cue) *Failure[I] {
	return r.spend(input, chaos.Plan{Pilot: &script{cues: cues}})
}

func (r *reducer[I]) accept(f *Failure[I]) bool {
	if f != nil {
		r.current = f
	}
	return f != nil
}

// improve accepts f only if it is easier to read.
func (r *reducer[I]) improve(f *Failure[I]) bool {
	return f != nil && r.compare(f, r.current) < 0 && r.accept(f)
}

// cues returns the current moves by their sites.
func (r *reducer[I]) cues() []cue {
	if f := r.current; f.cues == nil {
		var pilot scribe
		r.worker.runner.Run(f.Input, chaos.Plan{Moves: f.Moves, Without: r.cfg.Without, Pilot: &pilot})
		f.cues = pilot.cues
	}
	return r.current.cues
}

// FaultsOf returns the faults that moves make.
func FaultsOf(moves []chaos.Move) (faults chaos.Faults) {
	for _, m := range moves {
		faults |= chaos.SetOf(m.Fault)
	}
	return faults
}
