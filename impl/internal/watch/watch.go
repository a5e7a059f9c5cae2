// Package watch keeps a recent answer to whether a server's settings are safe
// to publish to. An operator can change them at any time, and asking before
// each publish would cost a round trip.
package watch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/model"
)

const (
	// Period is the time from the end of one check until a call starts the next.
	Period = 5 * time.Second
	// patience is how long callers wait for a check if there is an earlier answer.
	patience = time.Second
)

// A Watch repeats a check while it is in use. It is safe for concurrent use.
type Watch struct {
	check   func(context.Context) error
	timeout time.Duration
	life    context.Context
	end     context.CancelFunc
	latest  atomic.Pointer[round]

	mu sync.Mutex // held to start a round, and to end life
}

// A round is one run of the check.
type round struct {
	done    chan struct{}
	refusal error // set before done is closed
	stale   atomic.Bool
	earlier error           // the refusal of the round before
	overdue <-chan struct{} // closed when that will have to do; nil in the first round
}

// New returns a Watch that has not yet run check. An error of check that wraps
// [model.ErrRefused] means that the settings are unsafe. Any other says nothing
// about them, so the answer before it stands.
func New(timeout time.Duration, check func(context.Context) error) *Watch {
	w := &Watch{check: check, timeout: timeout}
	w.life, w.end = context.WithCancel(context.Background())
	return w
}

// Safe reports at once whether a recent check allows publishing. If not, ask [Watch.Err].
func (w *Watch) Safe() bool {
	r := w.latest.Load()
	if r == nil || r.stale.Load() {
		return false
	}
	select {
	case <-r.done:
		return r.refusal == nil
	default:
		return false
	}
}

// Err returns the refusal of a recent check, or nil. If there is no recent
// check it waits for one, which the callers share.
func (w *Watch) Err(ctx context.Context) error {
	if w.Safe() {
		return nil
	}
	r := w.current()
	if r == nil {
		return model.ErrClosed
	}
	select {
	case <-r.done:
		return r.refusal
	case <-r.overdue:
		select {
		case <-r.done:
			return r.refusal
		default:
			return r.earlier
		}
	case <-ctx.Done():
		return ctx.Err()
	}
}

// current returns a round that is recent or under way, or nil after Stop.
func (w *Watch) current() *round {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.latest.Load()
	switch {
	case w.life.Err() != nil:
		return nil
	case last != nil && !last.stale.Load():
		return last
	}
	r := &round{done: make(chan struct{})}
	if last != nil {
		overdue := make(chan struct{})
		r.earlier, r.overdue = last.refusal, overdue
		time.AfterFunc(patience, func() { close(overdue) })
	}
	w.latest.Store(r)
	go func() {
		defer close(r.done)
		ctx, cancel := context.WithTimeout(w.life, w.timeout)
		defer cancel()
		if err := w.check(ctx); errors.Is(err, model.ErrRefused) {
			r.refusal = err
		} else if err != nil {
			r.refusal = r.earlier
		}
		time.AfterFunc(Period, func() { r.stale.Store(true) })
	}()
	return r
}

// Stop ends the checks, and waits for one that is under way.
func (w *Watch) Stop() {
	w.mu.Lock()
	w.end()
	w.mu.Unlock()
	if r := w.latest.Load(); r != nil {
		<-r.done
	}
}
