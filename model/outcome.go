package model

import (
	"errors"
	"fmt"
)

// An Outcome is what a caller knows about a call after it returned.
type Outcome uint8

// The three outcomes. The zero value claims nothing.
const (
	Unknown Outcome = iota // it may have acted, or may act later
	Done                   // it acted
	Refused                // it did not act and never will
)

// String returns "unknown", "done" or "refused".
func (o Outcome) String() string { return [...]string{"unknown", "done", "refused"}[o] }

var (
	// ErrRefused is wrapped by the error of a call that certainly had no
	// effect. Any other error leaves the outcome unknown.
	ErrRefused = errors.New("refused")
	// ErrStale refuses an ack, nack or extension whose turn is over.
	ErrStale = fmt.Errorf("%w: the lease has ended", ErrRefused)
	// ErrClosed refuses a call on a closed Broker or Consumer.
	ErrClosed = fmt.Errorf("%w: closed", ErrRefused)
)

// A BatchError gives each item of a call its own result: the error at index i
// belongs to item i, and nil means done. It has no Unwrap, so that one refused
// item cannot make the whole call look refused; ask [ErrorOf] about an item.
type BatchError []error

// Error counts the failed items and quotes the first.
func (b BatchError) Error() string {
	var first error
	failed := 0
	for _, err := range b {
		if err != nil {
			if failed++; first == nil {
				first = err
			}
		}
	}
	return fmt.Sprintf("%d of %d failed, the first with: %v", failed, len(b), first)
}

// ErrorOf returns the error of item i of a call that returned err.
func ErrorOf(err error, i int) error {
	if batch, ok := errors.AsType[BatchError](err); ok && i < len(batch) {
		return batch[i]
	}
	return err
}

// OutcomeOf returns the outcome for item i of a call that returned err.
func OutcomeOf(err error, i int) Outcome {
	switch err := ErrorOf(err, i); {
	case err == nil:
		return Done
	case errors.Is(err, ErrRefused):
		return Refused
	default:
		return Unknown
	}
}
