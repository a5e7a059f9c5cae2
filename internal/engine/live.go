package engine

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

// NewLive returns an engine whose actors run free and draw their own faults.
// Its runs cannot be replayed. Given a test, it keeps time virtual, in a
// bubble; given nil it runs on real time, as real servers need.
func NewLive(t *testing.T) Engine {
	if t == nil {
		return &live{}
	}
	return &live{host: newBubbleHost(t)}
}

type live struct{ host *bubbleHost }

func (e *live) Close() {
	if e.host != nil {
		e.host.close()
	}
}

func (e *live) Run(plan Plan, body func(*Run)) *Trace {
	m := &free{host: e.host}
	plan.Moves, plan.Pilot, plan.Survey, plan.Narrate = nil, nil, false, true
	var finished atomic.Bool
	whole := func(r *Run) {
		m.run, r.live, r.virtual = r, true, e.host != nil
		defer m.finish()
		body(r)
		finished.Store(true)
	}
	if e.host != nil {
		trace, _ := e.host.run(m, plan, whole)
		return trace
	}
	r := &Run{}
	r.reset(m, plan)
	if err := checkIDs(); err != nil {
		r.interrupt(err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		whole(r)
	}()
	if ctx := cmp.Or(plan.Context, context.Background()); !endsInTime(ctx, ended) {
		defer r.end()
		return r.abandon(finished.Load(), context.Cause(ctx))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	trace := r.trace
	if !finished.Load() { // the body called FailNow
		trace.Err = ErrTestFailed
	}
	return &trace
}

// endsInTime waits for ended, but no longer than the grace after ctx's deadline.
func endsInTime(ctx context.Context, ended <-chan struct{}) bool {
	var late <-chan time.Time
	if deadline, ok := ctx.Deadline(); ok {
		late = time.After(max(time.Until(deadline), 0) + grace)
	}
	select {
	case <-ended:
		return true
	case <-late:
		<-ctx.Done() // its timer may be behind, and it has no cause until then
		return false
	}
}

// free is the machine of one live run. A step without a fault takes no lock,
// since a lock would order the actors' memory accesses and hide their races.
type free struct {
	model.SystemClock
	run    *Run
	host   *bubbleHost
	group  errgroup.Group
	actors sync.Map // by goroutine id
	born   atomic.Uint64
	tally  sync.Map // *Actor to its *liveTally
}

type liveTally struct {
	steps   atomic.Int64
	offered atomic.Pointer[chaos.Faults]
}

// realLinger is how long actors on real time get to finish after a run.
const realLinger = 15 * time.Second

func (m *free) finish() {
	r := m.run
	r.end()
	finished := make(chan struct{})
	go func() {
		_ = m.group.Wait() // actors return no error
		close(finished)
	}()
	leaked := false
	select {
	case <-finished:
	case <-time.After(realLinger):
		leaked = true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trace.Leaked = leaked
	for _, tally := range m.tally.Range {
		r.trace.Steps += int(tally.(*liveTally).steps.Load())
		r.trace.Offered = r.trace.Offered.Union(*tally.(*liveTally).offered.Load())
	}
}

func (m *free) enrol(a *Actor) uint64 {
	n := m.born.Add(1)
	a.rng.Seed(m.run.plan.Random.Seed, n)
	a.tally = &liveTally{}
	a.tally.offered.Store(new(chaos.Faults))
	m.tally.Store(a, a.tally)
	return n
}

func (m *free) start(a *Actor, f func()) {
	m.enrol(a)
	m.group.Go(func() error {
		m.actors.Store(GoroutineID(), a)
		f()
		return nil
	})
}

func (m *free) self(owner, _ string) *Actor {
	id := GoroutineID()
	if a, ok := m.actors.Load(id); ok {
		return a.(*Actor)
	}
	a := &Actor{run: m.run}
	a.name = fmt.Sprintf("%s~%d", owner, m.enrol(a))
	m.actors.Store(id, a)
	return a
}

func (m *free) step(a *Actor) {
	r := m.run
	if r.ctx.Err() != nil {
		if a.overstayed() {
			runtime.Goexit()
		}
		return
	}
	// An actor that polls without blocking would stop a bubble's clock.
	if n := a.tally.steps.Add(1); r.virtual && n%spinSteps == 0 {
		r.hurried.Store(true)
		time.Sleep(time.Millisecond << min(3*n/spinSteps, 16))
	}
	if r.calm.Load() {
		return
	}
	if known := *a.tally.offered.Load(); known.Union(a.offer) != known {
		a.tally.offered.Store(new(known.Union(a.offer)))
	}
	if r.plan.Random.pause(&a.rng) {
		runtime.Gosched()
	}
	if fault, arg := r.plan.Random.fault(&a.rng, a.offer); fault != chaos.None {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.affords(fault) {
			a.fault, a.arg = fault, arg
			r.made(a)
		}
	}
}

func (m *free) block(a *Actor, d time.Duration, ready func() bool) {
	if m.run.ctx.Err() != nil {
		m.step(a)
	} else if ready == nil {
		_ = m.Wait(m.run.ctx, nil, time.Now().Add(d)) // the run's end cuts it short
	} else {
		m.poll(cmp.Or(d, 24*time.Hour), ready)
	}
}

// until alone heeds the run's error. An actor whose waits all ended at once would
// spin, and so keep the clock of a bubble from ever waking the body.
func (m *free) until(limit time.Duration, done func() bool) bool {
	cut := func() bool { return m.run.Err() != nil }
	held := false
	if !cut() {
		m.poll(limit, func() bool { held = done(); return held || cut() })
	}
	return held
}

func (m *free) poll(limit time.Duration, done func() bool) {
	longest := 10 * time.Millisecond
	if m.run.virtual {
		longest = time.Second
	}
	deadline := time.Now().Add(limit)
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, longest) {
		if m.host != nil {
			m.host.progress.Add(1)
		}
		if m.Wait(m.run.ctx, nil, time.Now().Add(min(pause, time.Until(deadline)))) != nil || done() || !time.Now().Before(deadline) {
			return
		}
	}
}
