package engine

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

const (
	watchInterval = 25 * time.Millisecond
	// A mutex may be held for a moment by a goroutine outside the bubble. A
	// wrong guess that it is held for good only costs speed.
	mutexPatience = 4
	// Any other wait, such as for a socket, may end by itself.
	stallPatience = 400
	// linger is how long goroutines get to finish after a run.
	linger = time.Minute
)

// A bubbleHost puts each run in a bubble of its own, and watches from outside
// on real time, so that no run can hang the test.
type bubbleHost struct {
	t        *testing.T
	probe    *runtimeProbe
	calls    chan func()
	signals  chan chan struct{}
	returned chan struct{} // tells quiesce that a call outside has ended
	closed   chan struct{}
	never    chan struct{} // a bubble stands still while one of its goroutines waits for it
	ticker   *time.Ticker
	progress atomic.Int64
	inCalls  atomic.Int64
}

func newBubbleHost(t *testing.T) *bubbleHost {
	// A context makes its channel at the first use. If code under test made that
	// inside one bubble, its use in the next would end the process.
	t.Context().Done()
	h := &bubbleHost{
		t: t, probe: thisRuntime, ticker: time.NewTicker(watchInterval),
		calls: make(chan func()), signals: make(chan chan struct{}, 16),
		returned: make(chan struct{}, 1), closed: make(chan struct{}), never: make(chan struct{}),
	}
	go h.serve()
	return h
}

// close leaves calls open, since a run that was left behind may still send one.
func (h *bubbleHost) close() {
	h.ticker.Stop()
	close(h.closed)
}

// serve starts goroutines and makes channels for the bubble, which cannot make
// any that do not belong to it.
func (h *bubbleHost) serve() {
	for {
		select {
		case h.signals <- make(chan struct{}):
		case f := <-h.calls:
			go f()
		case <-h.closed:
			return
		}
	}
}

func (h *bubbleHost) outside(f func()) {
	h.inCalls.Add(1)
	defer func() {
		h.inCalls.Add(-1)
		select {
		case h.returned <- struct{}{}:
		default:
		}
	}()
	done := <-h.signals
	h.calls <- func() {
		defer close(done)
		f()
	}
	<-done
	h.progress.Add(1)
}

// run executes body in a new bubble. If the bubble hangs it is left behind for
// good, since nothing outside may wake its goroutines; onMutex then says
// whether a mutex was the cause.
func (h *bubbleHost) run(m machine, plan Plan, body func(*Run)) (trace *Trace, onMutex bool) {
	if plan.Context != nil {
		plan.Context.Done() // for the same reason as the test's
	}
	unreadable := h.probe.check(h.t)
	r := &Run{outside: h.outside}
	var root atomic.Int64
	var finished atomic.Bool
	ended := startBubble(h.t, root.Store, func() {
		r.mu.Lock()
		r.reset(m, plan)
		r.trace.Err, r.interrupted = unreadable, unreadable != nil
		r.mu.Unlock()
		body(r)
		finished.Store(true)
		time.Sleep(linger)
	})

	last, idle, late := h.progress.Load(), 0, time.Duration(0)
	for {
		select {
		case end := <-ended:
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.trace.Leaked = end.leaked; end.err != nil || !finished.Load() {
				r.trace.Err = cmp.Or(end.err, ErrTestFailed)
			}
			return &r.trace, false
		case <-h.ticker.C:
		}
		if overdue(plan.Context) {
			if late += watchInterval; late >= grace {
				return r.abandon(finished.Load(), context.Cause(plan.Context)), false
			}
		} else if now := h.progress.Load(); now != last {
			last, idle = now, 0
		} else if idle++; idle%mutexPatience == 0 {
			c := h.probe.census(root.Load())
			onMutex = c.onMutex != "" && c.busy == ""
			if h.progress.Load() == last && (onMutex || idle >= stallPatience) {
				return r.abandon(finished.Load(), cmp.Or(unreadable, c.stall())), onMutex && !finished.Load()
			}
		}
	}
}

// quiesce is synctest.Wait for code in which a goroutine may wait for a mutex.
// A census stops the world, so it first tries the scheduler's own counts, which
// settle the matter whenever nothing else in the process is running.
func (h *bubbleHost) quiesce(r *Run) {
	for try := 1; !r.abandoned.Load(); try++ {
		runtime.Gosched()
		before := h.progress.Load()
		if h.inCalls.Load() > 0 {
			<-h.returned // spinning would starve the poller that the call waits for
			continue
		}
		resting := h.probe.lookout.alone()
		if !resting && try%100 == 0 {
			c := h.census(r)
			if resting = c.busy == ""; c.err != nil {
				return
			}
		}
		if resting && h.inCalls.Load() == 0 && h.progress.Load() == before {
			return
		}
	}
}

// census is for the scheduler of r. If it cannot be taken, that ends the run.
func (h *bubbleHost) census(r *Run) census {
	c := h.probe.census(GoroutineID())
	if c.err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.interrupt(c.err)
	}
	return c
}
