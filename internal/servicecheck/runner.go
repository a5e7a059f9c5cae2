package servicecheck

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

// maxOracles bounds the references that are kept for generated inputs.
const maxOracles = 256

// A runner runs and judges one schedule at a time, on databases of its own.
type runner struct {
	*System
	mode      Mode
	databases []*sqlseam.Database // by part; nil where it has none of its own
	tables    [][]string
	// The references have an engine to themselves, so that making one leaves
	// the trace of the run in question alone.
	engines   [3]engine.Engine // by mode
	reference engine.Engine
	oracles   map[string]*oracle

	readsWallClock bool
	realRuns       int
	redraws        int // of the run under way
	// locksWhilePolling says that a live run has stalled, which a poller that is
	// held with a mutex in hand can cause.
	locksWhilePolling bool
	// serialOnRealTime says that even a serial run cannot be simulated.
	serialOnRealTime error
}

func (r *runner) open() error {
	for i := len(r.databases); i < len(r.spec.Parts); i++ {
		var db *sqlseam.Database
		var tables []string
		var err error
		if part := r.spec.Parts[i]; part.hasDatabase() {
			if db, err = sqlseam.Open(part.Database); err != nil {
				if i > 0 {
					err = fmt.Errorf("peer %s: %w", part.Name, err)
				}
				return err
			}
			tables, err = db.Tables()
			r.readsWallClock = r.readsWallClock || db.ReadsWallClock()
		}
		if r.databases, r.tables = append(r.databases, db), append(r.tables, tables); err != nil {
			return err
		}
	}
	return nil
}

// Close hands the runner back to its system.
func (r *runner) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.idle = append(r.idle, r)
}

func (r *runner) close() (err error) {
	for _, e := range append(r.engines[:], r.reference) {
		if e != nil {
			e.Close()
		}
	}
	for _, db := range r.databases {
		if db != nil {
			err = errors.Join(err, db.Close())
		}
	}
	return err
}

func (r *runner) engine(mode Mode) engine.Engine {
	if r.engines[mode] == nil {
		switch mode {
		case Simulated:
			r.engines[mode] = engine.NewBubble(r.t)
		case Live:
			r.engines[mode] = engine.NewLive(r.t)
		case RealTime:
			r.engines[mode] = engine.NewLive(nil)
		}
	}
	return r.engines[mode]
}

// execute boots a world on e and hands it to body.
func (r *runner) execute(e engine.Engine, o *oracle, plan engine.Plan, serial, shift bool, body func(*world)) (*world, *engine.Trace) {
	start := cmp.Or(o.pace.start, o.start())
	// An engine may give a run up and try again, and leaves its goroutines behind.
	worlds := make(chan *world, 4)
	trace := e.Run(plan, func(run *engine.Run) {
		w := &world{runner: r, input: o.input, mask: &o.mask, serial: serial, paced: o.paced, slow: o.pace.slow}
		worlds <- w
		defer w.close()
		if err := w.open(run, start, shift); err != nil {
			w.refuse(err)
		} else if w.boot() {
			body(w)
		}
	})
	w := <-worlds
	for len(worlds) > 0 {
		w = <-worlds
	}
	w.mu.Lock() // orders what follows after a run that was left behind
	defer w.mu.Unlock()
	return w, trace
}

func (r *runner) executeSerial(o *oracle, narrate, shift bool, body func(*world)) (*world, *engine.Trace) {
	plan := engine.Plan{Narrate: narrate, Without: chaos.AllFaults}
	if r.serialOnRealTime == nil && r.spec.Own == nil {
		if r.reference == nil {
			r.reference = engine.NewBubble(r.t)
		}
		w, trace := r.execute(r.reference, o, plan, true, shift, body)
		if !errors.Is(trace.Err, engine.ErrStalled) {
			return w, trace
		}
		r.serialOnRealTime = trace.Err
	}
	return r.execute(r.engine(RealTime), o, plan, true, shift, body)
}

// oracleFor returns the oracle of an input for runs that begin in the given
// hour, with its first reference.
func (r *runner) oracleFor(in Input, hour time.Time) (*oracle, error) {
	key := strconv.FormatInt(hour.Unix(), 10) + in.key()
	if o := r.oracles[key]; o != nil {
		return o, nil
	}
	in, err := in.complete()
	if err != nil {
		return nil, err
	}
	o := &oracle{runner: r, input: in, hour: hour, hinted: map[string]*reference{}, explored: map[string]*exploration{}}
	o.mask.eve = in.eve().set()
	o.mask.brief = r.spec.Quiet <= time.Hour/4 && !o.mask.eve
	if _, err = o.add(allowance{}, first); err == nil && len(o.references) > 0 {
		if o.swallowed = o.findSwallowed(o.references[0]); o.swallowed != nil {
			o.broken = o.swallowed.kind
		}
	}
	if broken, ok := errors.AsType[brokenReference](err); ok {
		o.broken = broken.kind
	} else if err != nil {
		return nil, err
	}
	if len(r.oracles) >= maxOracles {
		clear(r.oracles)
	}
	r.oracles[key] = o
	return o, nil
}

// Run implements [search.Runner].
func (r *runner) Run(in Input, plan engine.Plan) search.Outcome {
	out, err := r.run(in, plan, r.thisHour())
	if in.eve().set() {
		return onlyRepeats(out, err)
	}
	if err != nil {
		return search.Outcome{Fatal: plainError{err}}
	}
	return out
}

// A plainError is safe for a terminal, whatever the service's own errors say.
type plainError struct{ error }

func (e plainError) Error() string { return story.Escape(e.error.Error()) }
func (e plainError) Unwrap() error { return e.error }

func (r *runner) run(in Input, plan engine.Plan, hour time.Time) (search.Outcome, error) {
	if r.err != nil {
		return search.Outcome{}, r.err
	}
	if err := r.open(); err != nil {
		return search.Outcome{}, err
	}
	o, err := r.oracleFor(in, hour)
	switch {
	case err != nil:
		return search.Outcome{}, err
	case o.broken != "":
		return r.runBroken(o), nil
	case r.serialOnRealTime != nil && r.mode != RealTime:
		return search.Outcome{}, r.serialOnRealTime
	}
	if r.mode == Live {
		// Only a simulation can wake a sleeper whose mutex another goroutine waits for.
		plan.Without = plan.Without.With(chaos.Stall, chaos.CallSlow, chaos.HandlerSlow)
	}
	if r.mode == RealTime {
		r.realRuns++
		plan.Random = aim(plan.Random, r.realRuns)
	}
	var outcomes []*outcome
	w, trace := r.execute(r.engine(r.mode), o, plan, false, false, func(w *world) {
		outcomes = w.play(func(out *outcome) bool { return o.known(out, w.allowance()) })
	})
	switch stalled := errors.Is(trace.Err, engine.ErrStalled); {
	case w.mistake != nil:
		return search.Outcome{}, w.mistake
	case w.finding != nil:
		return verdict(trace, w.finding), nil
	case stalled && r.mode == Live && !r.locksWhilePolling:
		r.locksWhilePolling = true
		return r.run(in, plan, hour)
	case stalled:
		// The engine has grown careful of mutexes, and slow, which what comes next may not need.
		r.engines[r.mode].Close()
		r.engines[r.mode] = nil
		return search.Outcome{}, trace.Err
	case errors.Is(trace.Err, engine.ErrTestFailed):
		return search.Outcome{}, trace.Err
	case errors.Is(trace.Err, engine.ErrRunaway):
		return verdict(trace, &finding{model.Stuck, nil, "the service never comes to rest\nit goes on making calls without ever waiting"}), nil
	case trace.Err != nil:
		return verdict(trace, nil), nil
	}
	f, err := o.judge(w, outcomes)
	r.noteGenerated(&o.mask)
	var doubt string
	if f == nil && err == nil && len(outcomes) > 0 && !o.mask.eve {
		last := outcomes[len(outcomes)-1]
		r.noteTolerated(o, last, w)
		doubt, err = o.unjudged(w, last)
	}
	switch {
	case f != nil && o.mayBlameTheHour(w):
		return r.run(in, plan, hour.Add(r.hourLength))
	case f != nil && r.redraws < maxRedraws && o.mayBlameChance(outcomes[len(outcomes)-1]):
		r.redraws++
		defer func() { r.redraws-- }()
		return r.run(in, plan, hour)
	case errors.Is(err, errTooManyOrders):
		return search.Outcome{Trace: trace, Result: model.Result{Reason: err.Error()}}, nil
	case err != nil:
		return search.Outcome{}, err
	case doubt != "":
		return search.Outcome{Trace: trace, Result: model.Result{Reason: story.Escape(doubt)}}, nil
	}
	return verdict(trace, f), nil
}

// runBroken stands for every run of an input on which the service breaks without faults.
func (r *runner) runBroken(o *oracle) search.Outcome {
	// The user's invariants may count on the whole input.
	if r.spec.Generate == nil && len(o.input) < len(r.spec.Input) && o.broken == model.Invariant {
		return search.Outcome{Trace: &engine.Trace{}, Result: model.Result{Verdict: model.Held}}
	}
	w, trace := r.executeSerial(o, true, false, func(w *world) { w.playSerial(allowance{}, first) })
	if o.swallowed != nil {
		w.finding = new(*o.swallowed)
	}
	if w.finding == nil {
		return search.Outcome{Trace: trace, Result: model.Result{Reason: errNondeterministic.Error()}}
	}
	w.finding.text += "\n" + needsNoFault
	return verdict(trace, w.finding)
}

// verdict writes f, if there is one, into the history, and judges that.
func verdict(trace *engine.Trace, f *finding) search.Outcome {
	out := search.Outcome{Trace: trace, Result: model.Result{Verdict: model.Held}}
	if f != nil {
		trace.History = append(trace.History, f.event())
	}
	if f != nil || trace.Err != nil {
		if out.Result = model.Check(trace.History); out.Result.Verdict != model.Violated {
			out.Result = model.Result{Reason: fmt.Sprint(trace.Err)}
		}
	}
	return out
}

func (r *runner) noteTolerated(o *oracle, out *outcome, w *world) {
	if len(out.calls) < 2 {
		return
	}
	if name := o.tolerated(out, w.allowance()); name != "" {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.swaps[name] = true
	}
}

func (r *runner) noteGenerated(m *mask) {
	if m.noted == m.version || m.eve {
		return
	}
	m.noted = m.version
	ids, times := m.names()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range ids {
		r.ids[name] = true
	}
	for _, name := range times {
		r.times[name] = true
	}
}
