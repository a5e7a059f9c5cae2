package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// env is the broker's only way to tell the time, to wait and to give way.
type env struct {
	clock  model.Clock
	hook   func()
	epoch  time.Time
	system bool // clock is the system's
}

// An instant is a time, counted from env.epoch.
type instant = time.Duration

const never instant = 1<<63 - 1

func newEnv(o *Options) env {
	_, system := o.Clock.(model.SystemClock)
	return env{clock: o.Clock, hook: o.Yield, epoch: o.Clock.Now(), system: system}
}

func (e *env) now() instant {
	if e.system {
		return time.Since(e.epoch) // reads one clock where time.Now reads two
	}
	return e.clock.Now().Sub(e.epoch)
}

func (e *env) yield() {
	if e.hook != nil {
		e.hook()
	}
}

// A bell wakes one sleeper. It holds one ring, so a ring that comes between
// unlocking and sleeping is not missed.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// sleep releases mu until b rings, until comes or ctx ends. Whoever rings holds
// mu, so b is silent afterwards.
func (e *env) sleep(ctx context.Context, mu *sync.Mutex, b bell, until instant) error {
	var deadline time.Time
	if until != never {
		deadline = e.epoch.Add(until)
	}
	mu.Unlock()
	e.yield()
	err := e.clock.Wait(ctx, b, deadline)
	mu.Lock()
	if len(b) > 0 {
		<-b
	}
	return err
}

// A waitList is a condition variable that sleeps on the broker's clock. One
// mutex guards it.
type waitList struct {
	waiting []waiter
	spare   []bell
}

type waiter struct {
	bell bell
	goal int64
}

// wait sleeps until a wake that reaches goal.
func (w *waitList) wait(ctx context.Context, e *env, mu *sync.Mutex, goal int64) error {
	var b bell
	if n := len(w.spare); n > 0 {
		b, w.spare = w.spare[n-1], w.spare[:n-1]
	} else {
		b = make(bell, 1)
	}
	w.waiting = append(w.waiting, waiter{b, goal})
	err := e.sleep(ctx, mu, b, never)
	if err != nil {
		w.waiting = slices.DeleteFunc(w.waiting, func(x waiter) bool { return x.bell == b })
	}
	w.spare = append(w.spare, b)
	return err
}

// wake rings those whose goal is reached, and the first extra of the others.
func (w *waitList) wake(reached int64, extra int) {
	rest := w.waiting[:0]
	for _, x := range w.waiting {
		switch {
		case x.goal <= reached:
			x.bell.ring()
		case extra > 0:
			extra--
			x.bell.ring()
		default:
			rest = append(rest, x)
		}
	}
	w.waiting = rest
}

func (w *waitList) wakeAll() { w.wake(0, len(w.waiting)) }
