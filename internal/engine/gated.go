package engine

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

// gated is the machine of one simulated run in a bubble. Its actors are real
// goroutines that wait at a gate at every step.
type gated struct {
	scheduler
	model.SystemClock
	host *bubbleHost
	// careful is set once the code has been seen to hold a mutex across a
	// step, which synctest.Wait cannot wait out.
	careful bool
	actors  sync.Map // by goroutine id
	arrived chan struct{}

	adopted map[string]int

	// These are guarded by the run's lock.
	arrivals []arrival
	ended    bool
}

// An arrival is an actor that has parked or, in the state away, been started.
// Only the scheduler changes the line and an actor's state. One that waits for
// a mutex counts as at rest, yet may get it from outside the bubble at any moment.
type arrival struct {
	actor *Actor
	state actorState
}

// NewBubble returns an engine that simulates any code, with goroutines, timers
// and mutexes of its own, on the virtual time of package synctest. Between two
// steps such goroutines still race, so replay is exact only at steps.
func NewBubble(t *testing.T) Engine { return &bubble{host: newBubbleHost(t)} }

type bubble struct {
	host    *bubbleHost
	careful bool
}

func (e *bubble) Close() { e.host.close() }

func (e *bubble) Run(plan Plan, body func(*Run)) *Trace {
	for {
		m := &gated{host: e.host, careful: e.careful, adopted: map[string]int{}}
		trace, onMutex := e.host.run(m, plan, func(r *Run) {
			m.arrived = make(chan struct{}, 1)
			m.reset(r, m)
			r.readsStacks, m.guarded = true, m.careful
			defer m.release()
			body(r)
		})
		if !onMutex || e.careful {
			return trace
		}
		e.careful = true
	}
}

// release opens every gate for good.
func (m *gated) release() {
	m.run.end()
	m.run.mu.Lock()
	defer m.run.mu.Unlock()
	m.ended = true
	m.welcome()
	for _, a := range m.line {
		if a.state != away {
			a.state, a.fault = away, chaos.None
			a.gate <- struct{}{}
		}
	}
}

func (m *gated) start(a *Actor, f func()) {
	a.gate = make(chan struct{}, 1)
	m.run.mu.Lock()
	m.arrivals = append(m.arrivals, arrival{a, away})
	m.run.mu.Unlock()
	go func() {
		m.actors.Store(GoroutineID(), a)
		f()
	}()
}

func (m *gated) self(owner, key string) *Actor {
	id := GoroutineID()
	if a, ok := m.actors.Load(id); ok {
		return a.(*Actor)
	}
	a := &Actor{run: m.run, owner: owner, key: key, gate: make(chan struct{}, 1)}
	m.actors.Store(id, a)
	return a
}

func (m *gated) step(a *Actor) { m.park(a, stepping) }

func (m *gated) block(a *Actor, d time.Duration, ready func() bool) {
	if d != 0 {
		d += time.Since(epoch)
	}
	m.blockOn(a, d, ready)
	m.park(a, blocked)
}

func (m *gated) park(a *Actor, state actorState) {
	m.run.mu.Lock()
	ended := m.ended
	if !ended {
		m.arrivals = append(m.arrivals, arrival{a, state})
	}
	m.run.mu.Unlock()
	if ended {
		if a.overstayed() {
			runtime.Goexit()
		}
		return
	}
	select {
	case m.arrived <- struct{}{}:
	default:
	}
	<-a.gate
}

func (m *gated) Wait(ctx context.Context, wake <-chan struct{}, deadline time.Time) error {
	// A select picks at random among ready cases, so ask in a fixed order first.
	var err error
	select {
	case <-wake:
	default:
		if err = ctx.Err(); err == nil && (deadline.IsZero() || time.Now().Before(deadline)) {
			err = m.SystemClock.Wait(ctx, wake, deadline)
		}
	}
	m.self("broker", "").Step(chaos.OpWake, chaos.Faults{})
	return err
}

func (m *gated) settle() {
	m.host.progress.Add(1)
	if m.careful {
		m.host.quiesce(m.run)
	} else {
		synctest.Wait()
	}
	if m.run.abandoned.Load() {
		<-m.host.never // what it shared with its runner belongs to another run by now
	}
	m.run.mu.Lock()
	defer m.run.mu.Unlock()
	m.now = time.Since(epoch)
	m.welcome()
}

// welcome takes the arrivals in, and names the strangers among them.
func (m *gated) welcome() {
	var strangers []*Actor
	for _, in := range m.arrivals {
		if in.actor.state = in.state; in.state == away {
			m.admit(in.actor)
		} else if in.actor.name == "" {
			strangers = append(strangers, in.actor)
		}
	}
	m.arrivals = m.arrivals[:0]
	slices.SortStableFunc(strangers, func(a, b *Actor) int {
		return cmp.Or(cmp.Compare(a.owner, b.owner), cmp.Compare(a.key, b.key))
	})
	for _, a := range strangers {
		m.adopted[a.owner]++
		a.name = fmt.Sprintf("%s~%d", a.owner, m.adopted[a.owner])
		m.admit(a)
	}
}

// handOver orders the scheduler's writes before those of whichever goroutine
// runs next, as settle does the other way round. It reports whether an actor
// has arrived in between.
func (m *gated) handOver() bool {
	m.run.mu.Lock()
	defer m.run.mu.Unlock()
	select {
	case <-m.arrived: // left over from a step that has been seen
	default:
	}
	return len(m.arrivals) > 0
}

func (m *gated) resume(a *Actor) {
	m.handOver()
	a.gate <- struct{}{}
}

func (m *gated) advance(to time.Duration) {
	if a := m.nextSleeper(); a != nil && m.careful && m.host.census(m.run).onMutex != "" {
		a.wakeAt, a.state = 0, stepping // it may be the holder
		return
	}
	if m.handOver() {
		return
	}
	timer := time.NewTimer(to - m.now)
	defer timer.Stop()
	select {
	case <-m.arrived:
	case <-timer.C:
	}
}
