package search

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// Config says how long and where to search.
type Config struct {
	Seed uint64
	// The search ends after Schedules runs or after For, whichever is set.
	Schedules int
	For       time.Duration
	// Stretch doubles Schedules if they are too few for all pairs: the more steps a
	// system takes, the deeper a bug can hide. It spares a [Slow] system.
	Stretch bool
	// EverySingle completes the single moves if the budget allows, and else sets [Stats.Needs].
	EverySingle bool
	// Grow raises Schedules until they allow it.
	Grow bool
	// Workers changes how fast the search is, and nothing else. 0 means 1.
	Workers int
	Shard   Shard
	Without chaos.Faults
	// Live is for runners that cannot replay: it only draws, and shrinks nothing.
	Live bool
	// Progress, if set, is told the number of schedules run so far.
	Progress func(schedules int)
	// Found, if set, is given the *[Failure] as soon as there is one, before it is
	// shrunk. It is not typed, so that a Config can serve any system.
	Found  func(failure any)
	Tuning Tuning
}

// A Failure is a run that broke a guarantee.
type Failure[I any] struct {
	Input I
	// Outcome owns its trace, whose Moves repeat the run if Replays is true.
	Outcome
	Replays bool
	// Unfinished says that the context ended before shrinking did.
	Unfinished bool

	// swept says that a sweep found it, so that no schedule of fewer moves is likely to fail.
	swept    bool
	narrated bool
	// The reducer caches the steps of its story, and its cues.
	steps int
	notes *scribe
	// atlas is what the search had learnt.
	atlas *atlas
}

// A Result is what a search did and found.
type Result[I any] struct {
	Stats
	// Failure is the first violation, shrunk, or nil.
	Failure *Failure[I]
	// Err says why the search ended before its budget was spent.
	Err error
}

// A job is one schedule to run and, afterwards, what the search keeps of it.
type job[I any] struct {
	// The input is a sweep's or, if that is nil, drawn from inputSeed.
	input     *I
	inputSeed uint64
	plan      engine.Plan
	origin    origin
	// storm has the worker pilot the run.
	storm     bool
	stormSeed uint64

	ran     bool
	tally   tally
	spots   []spot
	visits  []visit
	failure *Failure[I]
	fatal   error
}

// A worker runs jobs. It keeps its last input, since drawing one costs about
// as much as running it.
type worker[I any] struct {
	system    System[I]
	runner    Runner[I]
	drawn     *I
	drawnSeed uint64
	observer  observer
	storm     storm
}

// Run searches system. With the same Seed and Schedules it runs the same
// schedules and returns the same result on any number of workers: jobs are
// planned in batches, and their outcomes are taken in order.
func Run[I any](ctx context.Context, system System[I], cfg Config) Result[I] {
	workers := make([]*worker[I], max(cfg.Workers, 1))
	for i := range workers {
		workers[i] = &worker[I]{system: system, runner: system.NewRunner()}
		defer workers[i].runner.Close()
	}
	cfg.Stretch = cfg.Stretch && !isSlow(system)
	res := explore(ctx, system.Sweeps(), workers, cfg)
	if res.Failure != nil && cfg.Found != nil {
		found := *res.Failure
		found.Replays, found.Unfinished = !cfg.Live, !cfg.Live // until a replay says otherwise
		cfg.Found(&found)
	}
	if res.Failure != nil && !cfg.Live && !cfg.Tuning.KeepAsFound {
		res.Failure = reduce(ctx, workers[0], cfg, res.Failure)
	}
	return res
}

func explore[I any](ctx context.Context, sweeps []I, workers []*worker[I], cfg Config) (res Result[I]) {
	p := newPlanner(sweeps, cfg)
	defer func() { res.Singles, res.Pairs = p.coverage() }()
	start := time.Now()
	var batch []job[I]
	for cfg.Schedules == 0 || res.Schedules < p.budget() {
		if cfg.For > 0 && res.Schedules > 0 && !p.surveying() && time.Since(start) >= cfg.For {
			break
		}
		// Small batches let the planner learn early; large ones keep the workers busy.
		size := min(1+res.Schedules/16, 2048)
		if cfg.Live {
			size = 1
		}
		if cfg.Schedules > 0 {
			size = min(size, p.budget()-res.Schedules)
		}
		if batch = p.plan(batch, size); len(batch) == 0 {
			break
		}
		runAll(ctx, workers, batch, &p.atlas)
		for i := range batch {
			j := &batch[i]
			switch {
			case !j.ran:
				// Another worker may have got further.
				if at := slices.IndexFunc(batch, func(j job[I]) bool { return j.failure != nil }); at >= 0 {
					res.add(&batch[at].tally)
					res.Failure = batch[at].failure
				} else {
					res.Err = context.Cause(ctx)
				}
				return res
			case j.fatal != nil:
				res.Err, res.Declare = j.fatal, addLines(res.Declare, j.tally.declare)
				return res
			case j.origin.borrowed && j.failure == nil:
			default:
				res.add(&j.tally)
			}
			p.learn(j)
			if res.Failure = j.failure; j.failure != nil {
				j.failure.atlas = &p.atlas
				return res
			}
		}
		if cfg.Progress != nil {
			cfg.Progress(res.Schedules)
		}
	}
	if singles, _ := p.coverage(); cfg.EverySingle && len(p.roots) > 0 && !singles.Complete {
		res.Needs = p.needs()
	}
	return res
}

// runAll runs every job up to the first that ends the search.
func runAll[I any](ctx context.Context, workers []*worker[I], batch []job[I], known *atlas) {
	var next atomic.Int64
	var over atomic.Bool
	work := func(w *worker[I]) {
		// A chunk, once claimed, is run even if a later one has failed.
		for !over.Load() {
			from := int(next.Add(inputReuse)) - inputReuse
			if from >= len(batch) {
				return
			}
			for i := from; i < min(from+inputReuse, len(batch)); i++ {
				if ctx.Err() != nil || !w.run(ctx, &batch[i], known) {
					over.Store(true)
					return
				}
			}
		}
	}
	var group errgroup.Group
	for _, w := range workers[1:] {
		group.Go(func() error { work(w); return nil })
	}
	work(workers[0])
	_ = group.Wait() // workers report through their jobs
}

// run reports whether the search goes on after j.
func (w *worker[I]) run(ctx context.Context, j *job[I], known *atlas) bool {
	input := j.input
	if input == nil {
		if w.drawn == nil || w.drawnSeed != j.inputSeed {
			w.drawn, w.drawnSeed = new(w.system.Draw(j.inputSeed)), j.inputSeed
		}
		input = w.drawn
	}
	plan, log := j.plan, &w.storm.logbook
	log.Begin() // a live run leaves it empty
	if j.storm {
		w.storm.start, w.storm.atlas, plan.Pilot = j.stormSeed, known, &w.storm
	} else if plan.Pilot == nil && plan.Random == (engine.Random{}) {
		plan.Pilot = log
	}
	plan.Context = ctx
	out := w.runner.Run(*input, plan)
	if ctx.Err() != nil && !out.violated() {
		return false
	}
	if j.ran, j.fatal = true, out.Fatal; out.Fatal != nil {
		j.tally = tally{declare: addLines(nil, out.Declare)}
		return false
	}
	j.tally.take(out)
	j.visits = known.visits(j.visits, log)
	if j.plan.Survey {
		j.spots = w.observer.observe(out.Trace)
	}
	if out.violated() {
		j.failure = &Failure[I]{Input: *input, Outcome: out.clone(), swept: len(j.plan.Moves) > 0 || j.plan.Survey}
	}
	return j.failure == nil
}

func (o Outcome) violated() bool { return o.Fatal == nil && o.Result.Verdict == model.Violated }

func (o Outcome) clone() Outcome {
	trace := *o.Trace
	trace.History, trace.Moves, trace.Points = slices.Clone(trace.History), slices.Clone(trace.Moves), nil
	o.Trace, o.Declare = &trace, addLines(nil, o.Declare)
	o.Result.Violations = slices.Clone(o.Result.Violations)
	return o
}

// Once runs one plan that was chosen elsewhere, and shrinks it if it fails.
func Once[I any](ctx context.Context, system System[I], input I, plan engine.Plan) (res Result[I]) {
	w := &worker[I]{system: system, runner: system.NewRunner()}
	defer w.runner.Close()
	j := job[I]{input: &input, plan: plan}
	if w.run(ctx, &j, &atlas{}); !j.ran {
		j.fatal = context.Cause(ctx)
	}
	res.add(&j.tally)
	if res.Err = j.fatal; j.failure != nil {
		res.Failure = reduce(ctx, w, Config{Without: plan.Without}, j.failure)
	}
	return res
}
