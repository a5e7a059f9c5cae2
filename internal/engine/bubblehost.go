package engine

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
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
	calls    chan func()
	signals  chan chan struct{}
	returned chan struct{} // tells quiesce that a call outside has ended
	ticker   *time.Ticker
	progress atomic.Int64
	inCalls  atomic.Int64
	main     atomic.Int64 // the goroutine id of the current run's body
}

func newBubbleHost(t *testing.T) *bubbleHost {
	// A context makes its channel at the first use. If code under test made that
	// inside one bubble, its use in the next would end the process.
	t.Context().Done()
	h := &bubbleHost{t: t, calls: make(chan func()), signals: make(chan chan struct{}, 16), ticker: time.NewTicker(watchInterval)}
	h.returned = make(chan struct{}, 1)
	go h.serve()
	return h
}

func (h *bubbleHost) close() {
	h.ticker.Stop()
	close(h.calls)
}

// serve starts goroutines and makes channels for the bubble, which cannot make
// any that do not belong to it.
func (h *bubbleHost) serve() {
	for {
		select {
		case h.signals <- make(chan struct{}):
		case f, ok := <-h.calls:
			if !ok {
				return
			}
			go f()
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
	r := &Run{outside: h.outside}
	var finished atomic.Bool
	done := make(chan struct{})
	var passed, leaked bool
	go func() {
		defer close(done)
		defer func() {
			// synctest.Test panics when goroutines remain, and calls FailNow after a race.
			p := recover()
			if leaked = p != nil && strings.HasPrefix(fmt.Sprint(p), "deadlock:"); p != nil && !leaked {
				panic(p)
			}
		}()
		synctest.Test(h.t, func(*testing.T) {
			h.main.Store(GoroutineID())
			r.mu.Lock()
			r.reset(m, plan)
			r.mu.Unlock()
			body(r)
			finished.Store(true)
			time.Sleep(linger)
		})
		passed = true
	}()

	last, idle := h.progress.Load(), 0
	for {
		select {
		case <-done:
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.trace.Leaked = leaked; !passed && !leaked || !finished.Load() {
				r.trace.Err = ErrTestFailed
			}
			return &r.trace, false
		case <-h.ticker.C:
		}
		if now := h.progress.Load(); now != last {
			last, idle = now, 0
		} else if idle++; idle%mutexPatience == 0 {
			c := h.census()
			onMutex = c.onMutex != "" && c.busy == ""
			if h.progress.Load() == last && (onMutex || idle >= stallPatience) {
				return r.abandon(finished.Load(), c), onMutex && !finished.Load()
			}
		}
	}
}

// abandon returns a copy of what a hung run has recorded.
func (r *Run) abandon(finished bool, c census) *Trace {
	r.Calm() // should it ever go on, the pilot belongs to another run by then
	r.mu.Lock()
	trace, hooks := r.trace, r.onAbandon
	trace.History, trace.Moves, trace.Points = slices.Clone(trace.History), slices.Clone(trace.Moves), slices.Clone(trace.Points)
	r.mu.Unlock()
	if trace.Leaked = finished; finished {
		return &trace
	}
	for _, f := range hooks {
		f()
	}
	trace.Err = fmt.Errorf("%w: %s", ErrStalled, c)
	return &trace
}

// quiesce is synctest.Wait for code in which a goroutine may wait for a mutex.
// A census stops the world, so it first tries the scheduler's own counts, which
// settle the matter whenever nothing else in the process is running.
func (h *bubbleHost) quiesce() {
	for try := 1; ; try++ {
		runtime.Gosched()
		before := h.progress.Load()
		if h.inCalls.Load() > 0 {
			<-h.returned // spinning would starve the poller that the call waits for
			continue
		}
		if (watch.alone() || try%100 == 0 && h.census().busy == "") && h.inCalls.Load() == 0 && h.progress.Load() == before {
			return
		}
	}
}

func (h *bubbleHost) census() census { return takeCensus(h.main.Load(), GoroutineID()) }
