package seam

import (
	"context"
	"errors"
	"time"
)

// A Seam describes one resource, whose clients are of type C.
type Seam[C any] struct {
	// Name tells the resource from the others of a check, and begins the names of its records.
	Name string
	// Open makes the resource. It is called outside any run, and may be called
	// more than once: each result serves one run at a time.
	Open func() (Resource[C], error)
}

// A Resource is what a service's calls act on. It outlives the service's
// crashes. Its methods may be called by several goroutines at once.
//
// A simulated run takes place in a bubble of package testing/synctest, whose
// channels and timers must not be kept for the next run.
type Resource[C any] interface {
	// Reset restores the first state, for a run that is about to begin.
	Reset(Run) error
	// Connect returns a client for one instance of the service.
	Connect(Gate) C
	// Records returns the committed state that goes by a name of the seam's
	// choosing, such as a table, in any order. It takes no step.
	Records(name string) ([]Record, error)
	// Close frees the resource when the check is over.
	Close() error
}

// ErrUncommitted is the error of a [Resource] that cannot show its committed
// state just now, because a transaction is half done.
var ErrUncommitted = errors.New("a transaction that has written is never committed or rolled back")

// A Record is one row, entry or document.
type Record []Field

// A Field is one named part of a [Record].
type Field struct {
	Name string
	// Value is nil, a string, bytes, a number, a time, or anything that has a JSON form.
	Value any
}

// A Sequencer is a [Resource] that numbers things by itself, as a table's serial column does.
type Sequencer interface {
	// ShiftSequences moves every sequence to a far range of its own for the rest
	// of the run, which shows the check where its numbers go. It is called after
	// the service has started.
	ShiftSequences() error
}

// A Lister is a [Resource] that knows the names which Records takes.
type Lister interface {
	Names() []string
}

// An Inspector is a [Resource] that the test's invariants can read.
type Inspector[C any] interface {
	// Inspect calls f with a client that reads committed state and takes no steps,
	// or fails with [ErrUncommitted].
	Inspect(f func(C)) error
}

// A Run is one execution of the service, as a [Resource] needs to know it.
type Run interface {
	// Context ends with the run.
	Context() context.Context
	// Now is the time of the run. Do not call it inside Outside.
	Now() time.Time
	// Virtual reports whether time passes only while every goroutine is blocked.
	Virtual() bool
	// Outside calls f outside the bubble and waits for it, while virtual time stands
	// still. It is for sockets, timers and channels that outlive the run.
	Outside(f func())
	// OnAbandon has f called, outside the bubble, if the run hangs and is left behind.
	OnAbandon(f func())
}
