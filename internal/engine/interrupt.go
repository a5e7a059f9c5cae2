package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

// grace is how long a run has to end by itself before it is left behind.
const grace = 500 * time.Millisecond

// overdue reports whether ctx, which may be nil, has passed its deadline.
func overdue(ctx context.Context) bool {
	return ctx != nil && errors.Is(ctx.Err(), context.DeadlineExceeded)
}

// err is [Run.Err] for a caller that has the run to itself, or holds its lock.
func (r *Run) err() error {
	if ctx := r.plan.Context; ctx != nil && ctx.Err() != nil && !r.spared() {
		r.interrupt(context.Cause(ctx))
	}
	return r.trace.Err
}

// spared reports whether a run whose context has ended may go on for now.
// Coroutines cannot be wound up in the middle of their work, since one may wait
// for another, and have to be left behind. Most of their runs take microseconds.
func (r *Run) spared() bool {
	if !r.Serial() {
		return false
	}
	if r.askedToEnd.IsZero() {
		r.askedToEnd = time.Now()
	}
	return time.Since(r.askedToEnd) < grace
}

// interrupt cuts the run short for a reason that is none of the code's doing. The
// history ends here, since what is left undone would read as its fault.
func (r *Run) interrupt(reason error) {
	if r.ctx.Err() == nil {
		r.trace.Err, r.interrupted = cmp.Or(r.trace.Err, reason), true
	}
}

// abandon returns a copy of what a hung run has recorded. finished says that its
// body has returned.
func (r *Run) abandon(finished bool, reason error) *Trace {
	r.Calm() // should it ever go on, the pilot belongs to another run by then
	r.abandoned.Store(true)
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
	trace.Err = reason
	return &trace
}
