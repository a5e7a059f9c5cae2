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

// A waitList is a condition variable that sleeps on the broker's clock, and
// knows the goal that each sleeper waits for. One mutex guards it.
type waitList[G any] struct {
	waiting []waiter[G]
	spare   []bell
}

type waiter[G any] struct {
	bell bell
	goal G
}

func (w *waitList[G]) wait(ctx context.Context, e *env, mu *sync.Mutex, goal G) error {
	var b bell
	if n := len(w.spare); n > 0 {
		b, w.spare = w.spare[n-1], w.spare[:n-1]
	} else {
		b = make(bell, 1)
	}
	if w.waiting == nil {
		w.waiting, w.spare = make([]waiter[G], 0, 4), make([]bell, 0, 4)
	}
	w.waiting = append(w.waiting, waiter[G]{b, goal})
	err := e.sleep(ctx, mu, b, never)
	if err != nil {
		w.waiting = slices.DeleteFunc(w.waiting, func(x waiter[G]) bool { return x.bell == b })
	}
	w.spare = append(w.spare, b)
	return err
}

func (w *waitList[G]) any() bool { return len(w.waiting) > 0 }

// wakeEach rings all whose goal is reached.
func (w *waitList[G]) wakeEach(reached func(G) bool) {
	w.waiting = slices.DeleteFunc(w.waiting, func(x waiter[G]) bool {
		if !reached(x.goal) {
			return false
		}
		x.bell.ring()
		return true
	})
}

// wakeFirst rings the one among them that has waited longest.
func (w *waitList[G]) wakeFirst(reached func(G) bool) {
	if i := slices.IndexFunc(w.waiting, func(x waiter[G]) bool { return reached(x.goal) }); i >= 0 {
		w.waiting[i].bell.ring()
		w.waiting = slices.Delete(w.waiting, i, i+1)
	}
}

func anyGoal[G any](G) bool { return true }

func (w *waitList[G]) wakeAll() { w.wakeEach(anyGoal) }
