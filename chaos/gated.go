package chaos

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

	"github.com/petermattis/goid"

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

	// These are guarded by the run's lock, as the scheduler is.
	strangers []*Actor
	adopted   map[string]int
	ended     bool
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
			r.readsStacks = true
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
	for _, a := range slices.Concat(m.line, m.strangers) {
		if a.state != away {
			a.state, a.fault = away, None
			a.gate <- struct{}{}
		}
	}
}

func (m *gated) start(a *Actor, f func()) {
	a.gate = make(chan struct{}, 1)
	m.run.mu.Lock()
	m.admit(a)
	m.run.mu.Unlock()
	go func() {
		m.actors.Store(goid.Get(), a)
		f()
	}()
}

func (m *gated) self(owner, key string) *Actor {
	id := goid.Get()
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
		if a.state = state; a.name == "" {
			m.strangers = append(m.strangers, a)
		}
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
	m.self("broker", "").Step(OpWake, 0)
	return err
}

func (m *gated) settle() {
	m.host.progress.Add(1)
	if m.careful {
		m.host.quiesce()
	} else {
		synctest.Wait()
	}
	m.run.mu.Lock()
	defer m.run.mu.Unlock()
	m.now = time.Since(epoch)
	slices.SortStableFunc(m.strangers, func(a, b *Actor) int {
		return cmp.Or(cmp.Compare(a.owner, b.owner), cmp.Compare(a.key, b.key))
	})
	for _, a := range m.strangers {
		m.adopted[a.owner]++
		a.name = fmt.Sprintf("%s~%d", a.owner, m.adopted[a.owner])
		m.admit(a)
	}
	m.strangers = m.strangers[:0]
}

// handOver orders the scheduler's writes before those of whichever goroutine
// runs next, as settle does the other way round. In between the scheduler has
// the run to itself, and calls conditions that may take the lock.
func (m *gated) handOver() {
	m.run.mu.Lock()
	defer m.run.mu.Unlock()
	select {
	case <-m.arrived: // left over from a step that has been seen
	default:
	}
}

func (m *gated) resume(a *Actor) {
	m.handOver()
	a.gate <- struct{}{}
}

func (m *gated) advance(to time.Duration) {
	if a := m.nextSleeper(); a != nil && m.careful && m.host.census().onMutex != "" {
		a.wakeAt, a.state = 0, stepping // it may be the holder
		return
	}
	m.handOver()
	timer := time.NewTimer(to - m.now)
	defer timer.Stop()
	select {
	case <-m.arrived:
	case <-timer.C:
	}
}
