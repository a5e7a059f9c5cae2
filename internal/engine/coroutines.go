package engine

import (
	"context"
	"iter"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/serial"
)

// epoch is when every simulated run begins, as in a synctest bubble.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// NewCoroutines returns an engine for code that starts no goroutine, blocks
// only in the run's Wait, and holds no lock when it takes a step. A wake
// channel must be buffered, or signal by being closed. The engine needs no
// test, and replays exactly.
func NewCoroutines() Engine {
	e := &coroutines{}
	e.state.mu.Off = true
	return e
}

type coroutines struct {
	scheduler
	state   Run
	clock   time.Time
	running *Actor
	idle    []*coroutine
	ended   bool
}

// A coroutine serves one actor after another, since making one and growing its
// stack costs more than a short run does.
type coroutine struct {
	body  func()
	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
}

func newCoroutine() *coroutine {
	c := &coroutine{}
	c.next, c.stop = iter.Pull(func(yield func(struct{}) bool) {
		for c.yield = yield; ; {
			c.body()
			if c.body = nil; !yield(struct{}{}) {
				return
			}
		}
	})
	return c
}

func (e *coroutines) Run(plan Plan, body func(*Run)) *Trace {
	r := &e.state
	r.reset(e, plan)
	e.reset(r, e)
	e.clock, e.ended = epoch, false
	body(r)
	r.end()
	e.ended = true
	// A panic may have left a lock held, and a coroutine that waited for it would
	// hang the engine. So after one the other actors stay parked for good,
	// as all do after an interruption.
	r.broken = r.broken || r.interrupted
	for i := 0; i < len(e.line) && !r.broken; i++ {
		if a := e.line[i]; a.coroutine != nil {
			e.resume(a)
		}
	}
	if !r.broken {
		r.retired = append(r.retired, e.line...)
	}
	return &r.trace
}

func (e *coroutines) Close() {
	for _, c := range e.idle {
		c.stop()
	}
	e.idle = nil
}

func (e *coroutines) start(a *Actor, f func()) {
	if last := len(e.idle) - 1; last >= 0 {
		a.coroutine, e.idle = e.idle[last], e.idle[:last]
	} else {
		a.coroutine = newCoroutine()
	}
	a.coroutine.body = f
	// It parks at its first step before the caller goes on.
	e.admit(a)
	e.resume(a)
}

func (e *coroutines) resume(a *Actor) {
	caller := e.running
	e.running = a
	a.coroutine.next()
	e.running = caller
	if a.coroutine.body == nil {
		e.idle = append(e.idle, a.coroutine)
		a.coroutine, a.state = nil, away
	}
}

func (e *coroutines) self(string, string) *Actor { return e.running }

func (e *coroutines) step(a *Actor) {
	// Most steps are taken by the actor that took the last one, and need no switch.
	if a == e.current && !e.ended && e.grant(a) {
		return
	}
	e.park(a, stepping)
}

func (e *coroutines) park(a *Actor, state actorState) {
	if !e.ended {
		a.state = state
		a.coroutine.yield(struct{}{})
	} else if a.overstayed() {
		panic(evicted{})
	}
	if a.fault == chaos.Pause {
		a.fault = chaos.None // the run ended first
	}
}

func (e *coroutines) block(a *Actor, d time.Duration, ready func() bool) {
	if d != 0 {
		d += e.now
	}
	e.blockOn(a, d, ready)
	e.park(a, blocked)
}

func (e *coroutines) Now() time.Time { return e.clock }

func (e *coroutines) Wait(ctx context.Context, wake <-chan struct{}, deadline time.Time) error {
	a, state := e.running, blocked
	if a == nil {
		return context.Canceled // the body is not an actor, and cannot wait
	}
	e.blockOn(a, 0, nil)
	if a.wake, a.lazyCtx = wake, serial.Lazy(ctx); a.lazyCtx == nil {
		a.ctx = ctx
	}
	if !deadline.IsZero() {
		if a.wakeAt = deadline.Sub(epoch); a.wakeAt <= e.now {
			state = stepping
		}
	}
	e.park(a, state)
	select {
	case <-wake:
		return nil
	default:
	}
	if e.ended && ctx.Err() == nil {
		return context.Canceled
	}
	return ctx.Err()
}

func (e *coroutines) settle() {}

func (e *coroutines) advance(to time.Duration) { e.now, e.clock = to, epoch.Add(to) }
