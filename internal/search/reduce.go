package search

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

const (
	// reduceBudget bounds the runs that shrinking may take.
	reduceBudget = 40_000
	// singlesBudget bounds the search for one move that is enough.
	singlesBudget = 1500
	// refindBudget bounds one search for the same violation on another input.
	refindBudget = 400
	// shortSchedule is the most moves on which the costly steps are tried.
	shortSchedule = 12
	// fewMoves is the most for which every other move is tried in place of each.
	fewMoves = 2
	// stormTries bounds one search by storms.
	stormTries = 100
	// maxHaste is how many ways to make a move sooner are tried.
	maxHaste = 3
	// maxSpeltOut is how many failures in a row are tried in place of an outage.
	maxSpeltOut = 3
	// replayTries is how often a failure must repeat to count as replayable.
	replayTries = 5
)

// A reducer shrinks a failure while its kind of violation stays the same, so
// that it cannot slide from one bug to another. What it minimises is what the
// user reads: the length of the story.
type reducer[I any] struct {
	// ctx ends a run that is under way, and no new one begins once shrinking has ended.
	ctx, shrinking context.Context
	worker         *worker[I]
	cfg            Config
	kind           model.Kind
	// atlas is what the search had learnt.
	atlas *atlas
	// current is being shrunk. A step that makes it simpler can make its story
	// longer, so shortest is kept beside it.
	current, shortest *Failure[I]
	// left counts the runs that remain. thrift divides what a slow system gets.
	left, thrift int
	// trail holds the inputs that it has failed on, and searched those whose smaller ones have been searched.
	trail, searched []I
}

func reduce[I any](ctx context.Context, w *worker[I], cfg Config, found *Failure[I]) *Failure[I] {
	shrinking, final := ctx, context.WithoutCancel(ctx)
	if deadline, ok := ctx.Deadline(); ok {
		// The final replays get the last fifth of the time.
		var stopShrinking, stopFinal context.CancelFunc
		shrinking, stopShrinking = context.WithTimeout(ctx, time.Until(deadline)/5*4)
		final, stopFinal = context.WithDeadline(final, deadline)
		defer stopShrinking()
		defer stopFinal()
	}
	r := &reducer[I]{ctx: ctx, shrinking: shrinking, worker: w, cfg: cfg, atlas: cmp.Or(found.atlas, &atlas{}), thrift: 1}
	if isSlow(w.system) {
		r.thrift = 8
	}
	r.left = reduceBudget / r.thrift
	if !found.swept {
		// If one move is enough to break something, that is the thing to tell,
		// whatever its kind. This is still the search, which a storm cut short.
		singles := Config{Schedules: singlesBudget / r.thrift, Without: cfg.Without, Tuning: Tuning{Lanes: SinglesOnly}}
		if deadline, ok := shrinking.Deadline(); ok {
			singles.For = max(time.Until(deadline), 1)
		}
		if single := explore(ctx, w.system.Sweeps(), []*worker[I]{w}, singles).Failure; ctx.Err() == nil {
			found = cmp.Or(single, found)
		}
	}
	r.kind = found.Result.Violations[0].Kind
	r.current = cmp.Or(r.try(found.Input, found.Moves), found)
	r.shortest = r.current
	r.descend()
	r.restart()
	r.current = r.shortest
	r.plainVariants()
	unfinished := shrinking.Err() != nil
	r.ctx = final
	told := r.confirm()
	told.Unfinished = unfinished
	return told
}

// confirm narrates the current failure, and finds out whether it replays. It counts
// as doing so unless a replay that had the time to finish says otherwise.
func (r *reducer[I]) confirm() *Failure[I] {
	told, replays := r.current, true
	for range replayTries {
		again := r.run(r.current.Input, engine.Plan{Moves: r.current.Moves, Narrate: true})
		told, replays = cmp.Or(again, told), replays && (again != nil || r.ctx.Err() != nil)
	}
	told.Replays = replays
	return told
}

func (r *reducer[I]) descend() {
	r.dropMoves()
	for r.shrinkInput() || r.hasten() || r.spellOut() || len(r.current.Moves) <= fewMoves && r.changeMoves() {
		r.dropMoves()
	}
}

// compare puts the failure that is easier to read first.
func (r *reducer[I]) compare(a, b *Failure[I]) int {
	if order := cmp.Or(r.length(a)-r.length(b), len(a.Moves)-len(b.Moves), len(a.History)-len(b.History)); order != 0 {
		return order
	}
	// The faults that come first in the list are the better known, so the last that only one of them has decides.
	ofA, ofB, order := FaultsOf(a.Moves), FaultsOf(b.Moves), 0
	for f := range ofA.Union(ofB).Minus(ofA.Intersect(ofB)).Each() {
		if order = 1; ofB.Has(f) {
			order = -1
		}
	}
	return order
}

// length counts a story's lines and its moves, since a pause that the story
// does not show must be understood all the same.
func (r *reducer[I]) length(f *Failure[I]) int {
	if !f.narrated { // each move may add a line
		return 2*r.steps(f) + 3*len(f.Moves)
	}
	return 2*r.steps(f) + len(f.Moves)
}

func (r *reducer[I]) steps(f *Failure[I]) int {
	if f.steps == 0 {
		told := story.Tell(f.History, f.Result.Violations[0])
		if system, ok := r.worker.system.(Reteller[I]); ok {
			system.Retell(&told, &Failure[I]{Input: f.Input, Outcome: f.Outcome, Replays: true})
		}
		f.steps = len(told.Steps)
	}
	return f.steps
}

// execute makes every run of the reducer. One that the context may have cut short shows nothing.
func (r *reducer[I]) execute(input I, plan engine.Plan) Outcome {
	plan.Context, plan.Without = r.ctx, r.cfg.Without
	if r.ctx.Err() == nil {
		if out := r.worker.runner.Run(input, plan); r.ctx.Err() == nil {
			return out
		}
	}
	return Outcome{Fatal: r.ctx.Err()}
}

// run returns the failure that plan brings about, if it is of the right kind.
func (r *reducer[I]) run(input I, plan engine.Plan) *Failure[I] {
	out := r.execute(input, plan)
	if !out.violated() || out.Result.Violations[0].Kind != r.kind {
		return nil
	}
	f := &Failure[I]{Input: input, Outcome: out.clone(), narrated: plan.Narrate}
	// Narrating is slow, but only its story has the length that the user will see.
	if !plan.Narrate && len(f.Moves) <= shortSchedule {
		r.left--
		return cmp.Or(r.run(input, engine.Plan{Moves: f.Moves, Narrate: true}), f)
	}
	return f
}

func (r *reducer[I]) spent() bool { return r.left <= 0 || r.shrinking.Err() != nil }

// spend is run, within the budget.
func (r *reducer[I]) spend(input I, plan engine.Plan) *Failure[I] {
	if r.spent() {
		return nil
	}
	r.left--
	return r.run(input, plan)
}

func (r *reducer[I]) try(input I, moves []chaos.Move) *Failure[I] {
	return r.spend(input, engine.Plan{Moves: moves})
}

func (r *reducer[I]) tryCues(input I, cues []cue) *Failure[I] {
	return r.spend(input, engine.Plan{Pilot: &script{cues: cues}})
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
	if f := r.current; f.notes == nil {
		f.notes = &scribe{}
		r.left--
		r.execute(f.Input, engine.Plan{Moves: f.Moves, Pilot: f.notes})
	}
	return r.current.notes.cues
}

func (f *Failure[I]) same(g *Failure[I]) bool {
	return slices.Equal(f.Moves, g.Moves) && reflect.DeepEqual(f.Input, g.Input)
}

// FaultsOf returns the faults that moves make.
func FaultsOf(moves []chaos.Move) (faults chaos.Faults) {
	for _, m := range moves {
		faults = faults.With(m.Fault)
	}
	return faults
}
