package broker

import (
	"errors"
	"fmt"

	"github.com/ackward-dev/ackward/model"
)

// Refusals. Each wraps [model.ErrRefused]: the call had no effect.
var (
	// ErrFull refuses a publish for which a subscription's backlog has no room.
	ErrFull = fmt.Errorf("%w: the backlog is full", model.ErrRefused)
	// ErrDiskFull refuses a call for which the log could not be made longer.
	ErrDiskFull = fmt.Errorf("%w: no room on the disk", model.ErrRefused)
	// ErrTooLarge refuses a message or a batch that can never fit.
	ErrTooLarge = fmt.Errorf("%w: too large", model.ErrRefused)
	// ErrNoSubscription refuses a call that names an unknown subscription.
	ErrNoSubscription = fmt.Errorf("%w: no such subscription", model.ErrRefused)
)

// Failures of the storage.
var (
	// ErrStopped is wrapped by every error after a write or a sync has failed.
	// Close the broker and open it again: nothing that it confirmed is lost.
	ErrStopped = errors.New("the log has stopped")
	// ErrDamaged is wrapped by an error that names a file and the offset at
	// which it no longer holds what was written.
	ErrDamaged = errors.New("damaged")
	// ErrVersion is wrapped by the error for a directory in an unknown format.
	ErrVersion = errors.New("unknown format version")
	// ErrLocked is wrapped by the error for a directory that is already open.
	ErrLocked = errors.New("in use by another broker")
)

// A callError is a failed call on a subscription. Every idle Receive ends in
// one, whose text is seldom read, so that is made only on demand.
type callError struct {
	subscription, op string
	cause            error
}

func (e *callError) Unwrap() error { return e.cause }

func (e *callError) Error() string {
	return fmt.Sprintf("subscription %q: %s: %v", e.subscription, e.op, e.cause)
}

// A causedError is a kind of failure and its cause, and wraps both. Its text
// too is made only on demand.
type causedError [2]error

func (e *causedError) Unwrap() []error { return e[:] }

func (e *causedError) Error() string { return fmt.Sprintf("%v: %v", e[0], e[1]) }

func because(kind, cause error) error { return &causedError{kind, cause} }

func refused(cause error) error { return because(model.ErrRefused, cause) }

// An opError is a failed call on the broker as a whole.
type opError struct {
	op    string
	cause error
}

func (e *opError) Unwrap() error { return e.cause }

func (e *opError) Error() string { return fmt.Sprintf("%s: %v", e.op, e.cause) }

func damaged(name string, offset int64, what string) error {
	return fmt.Errorf("%s is %w at offset %d: %s", name, ErrDamaged, offset, what)
}

func checkName(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%w: the %s is empty", model.ErrRefused, what)
	case len(name) > MaxName:
		return tooLarge(what, len(name), MaxName)
	}
	return nil
}

func tooLarge(what string, size, limit int) error {
	return fmt.Errorf("%w: the %s has %d bytes, and the limit is %d", ErrTooLarge, what, size, limit)
}

// assert guards the broker's own invariants. No input can trip it.
func assert(ok bool, invariant string) {
	if !ok {
		panic("broker: broken invariant: " + invariant)
	}
}
