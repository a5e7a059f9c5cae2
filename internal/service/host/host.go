package host

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/outcome"
)

// An Engine is a way to run a service.
type Engine uint8

// The engines.
const (
	Simulated Engine = iota
	Live             // free goroutines on virtual time
	RealTime         // free goroutines on real time
	engineCount
)

// A Host makes one run at a time, on resources of its own.
type Host struct {
	*Spec
	*machines
}

// machines are what a host keeps from run to run.
type machines struct {
	t       *testing.T
	ctx     context.Context
	pool    pool
	engines [engineCount]engine.Engine
	// locksWhilePolling says that a live run has stalled, which a poller that is
	// held with a mutex in hand can cause.
	locksWhilePolling bool
	// stalled says why even a serial run cannot be simulated, or is nil.
	stalled error
}

// New returns a host for a spec that is complete.
func New(t *testing.T, spec *Spec) *Host {
	return &Host{Spec: spec, machines: &machines{t: t, pool: pool{open: map[string]*resource{}}}}
}

// With returns a host for another spec of the same service, which shares the resources of h.
func (h *Host) With(spec *Spec) *Host { return &Host{spec, h.machines} }

// SetContext has the runs from now on cut short when ctx ends. It may be nil.
func (h *Host) SetContext(ctx context.Context) { h.ctx = ctx }

// Interrupted returns why the context has ended, or nil.
func (h *Host) Interrupted() error {
	if h.ctx == nil {
		return nil
	}
	return context.Cause(h.ctx)
}

// Open opens the databases, which may take too long to be done within a run.
func (h *Host) Open() error {
	for i, part := range h.Parts {
		if part.Database == nil {
			continue
		}
		if _, err := h.pool.get(part.Database, func(open func()) { open() }); err != nil && i > 0 {
			return fmt.Errorf("peer %s: %w", part.Name, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Close frees the engines and the resources.
func (h *Host) Close() error {
	for _, e := range h.engines {
		if e != nil {
			e.Close()
		}
	}
	return h.pool.close()
}

// Virtual reports whether serial runs are simulated. Otherwise each takes seconds, and its clock cannot be set.
func (h *Host) Virtual() bool { return h.Own == nil && h.stalled == nil }

// Tables lists the names under which a part's database has records.
func (h *Host) Tables(part int) []string {
	if db := h.Parts[part].Database; db != nil && h.pool.open[db.name] != nil {
		return h.pool.open[db.name].names()
	}
	return nil
}

// A Setting is all about a run that is neither its case nor its schedule.
type Setting struct {
	*Knowledge
	// Start is when a run on virtual time begins.
	Start time.Time
	// Shifted moves the resources' sequences.
	Shifted bool
	// Pace makes every call of a serial run slow. It is 0, or up to [Paces].
	Pace int
	// Traced asks for [Run.States] and [Run.Answers], and Everything for [Run.Everything].
	Traced, Everything bool
}

// Knowledge is what earlier runs have shown of a service. A run does not change it.
type Knowledge struct {
	// Paced says that the service works in the background, so that it matters when an item arrives.
	Paced bool
	// Usual holds what is sent in the plainest run.
	Usual []*Sent
	// Generated holds the paths of the values that differ from run to run.
	Generated outcome.Mask
	// Versioned holds the names of the calls whose conditions come with the event.
	Versioned map[string]bool
	// Heartbeat, if set, reports whether the service sends a record again and again without any input.
	Heartbeat func(*outcome.Record) bool
}

// A Run is what happened in one execution.
type Run struct {
	Case
	// Trace is valid until the host makes its next run, unless [Run.Keep] is called.
	Trace   *engine.Trace
	Virtual bool
	// Mistake says how the service is set up wrongly. Finding is a violation that
	// needs no comparison. Either ends the run.
	Mistake error
	Finding *finding.Finding
	// Rests holds the snapshots at which the service paused. The last is final.
	Rests []*Snapshot
	Units []*Unit
	Facts

	// These are for a serial run. Initial is its snapshot before the input.
	Initial *Snapshot
	Course  Course
	// Everything holds what was sent, and all that the databases have, observed or not.
	Everything outcome.Outcome
}

// Last returns the final snapshot, or nil if the run has none.
func (r *Run) Last() *Snapshot {
	if len(r.Rests) == 0 {
		return nil
	}
	return r.Rests[len(r.Rests)-1]
}

// Keep makes r's trace its own.
func (r *Run) Keep() {
	trace := *r.Trace
	trace.History, trace.Moves, trace.Points = append(trace.History[:0:0], trace.History...), append(trace.Moves[:0:0], trace.Moves...), append(trace.Points[:0:0], trace.Points...)
	r.Trace = &trace
}

// Play runs c under the plan's faults, and then in calm. It goes on past a rest
// only while enough denies it, which must not use the host.
func (h *Host) Play(on Engine, c Case, s Setting, plan engine.Plan, enough func(*Snapshot) bool) (*Run, error) {
	if h.stalled != nil && on != RealTime {
		return nil, h.stalled
	}
	if on == Live {
		// Only a simulation can wake a sleeper whose mutex another goroutine waits for.
		plan.Without = plan.Without.With(chaos.Stall, chaos.CallSlow, chaos.HandlerSlow)
	}
	r := h.execute(on, c, s, plan, nil, func(w *world) { w.play(enough) })
	switch {
	case !errors.Is(r.Trace.Err, engine.ErrStalled) || r.Mistake != nil || r.Finding != nil:
		return r, nil
	case on == Live && !h.locksWhilePolling:
		h.locksWhilePolling = true
		return h.Play(on, c, s, plan, enough)
	}
	// The engine has grown careful of mutexes, and slow, which what comes next may not need.
	h.engines[on].Close()
	h.engines[on] = nil
	return nil, r.Trace.Err
}

// Serial runs c without faults, one message or request at a time.
func (h *Host) Serial(c Case, s Setting, order Order) *Run {
	plan := engine.Plan{Narrate: order.Narrate, Without: chaos.AllFaults}
	body := func(w *world) { w.serial.play() }
	if h.Virtual() {
		r := h.execute(Simulated, c, s, plan, &order, body)
		if !errors.Is(r.Trace.Err, engine.ErrStalled) {
			return r
		}
		h.stalled = r.Trace.Err
	}
	return h.execute(RealTime, c, s, plan, &order, body)
}

func (h *Host) engine(which Engine) engine.Engine {
	if h.engines[which] == nil {
		switch which {
		case Simulated:
			h.engines[which] = engine.NewBubble(h.t)
		case Live:
			h.engines[which] = engine.NewLive(h.t)
		default:
			h.engines[which] = engine.NewLive(nil)
		}
	}
	return h.engines[which]
}

// execute boots a world and hands it to body.
func (h *Host) execute(on Engine, c Case, s Setting, plan engine.Plan, order *Order, body func(*world)) *Run {
	// An engine may give a run up and try again, and leaves its goroutines behind.
	worlds := make(chan *world, 4)
	plan.Context = h.ctx
	trace := h.engine(on).Run(plan, func(run *engine.Run) {
		w := newWorld(h, run, c, s, order)
		worlds <- w
		defer w.close()
		if w.boot() {
			body(w)
		}
	})
	if len(worlds) == 0 {
		return &Run{Case: c, Trace: trace}
	}
	w := <-worlds
	for len(worlds) > 0 {
		w = <-worlds
	}
	w.mu.Lock() // orders what follows after a run that was left behind
	defer w.mu.Unlock()
	r := w.result
	r.Trace, r.Units, r.Facts = trace, w.units, w.ledger.Facts
	for _, s := range w.queue.Subscriptions {
		if h.Own == nil { // a real broker's are not known
			r.Subscriptions = append(r.Subscriptions, Subscription{s.Name, s.Topic})
		}
	}
	return &r
}
