// Package seam is what the seams of a service have in common. A seam stands
// between the service and one kind of resource. It takes each call to a [Gate],
// which speaks for the instance that makes it, and carries out the fault that
// the gate hands back.
package seam

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/ackward-dev/ackward/chaos"
)

// A Gate admits the calls of one instance of a service.
type Gate interface {
	// Enter takes the step. It deals with what can befall any call: a crash, a
	// stall, the end of ctx. With an error the call must fail without effect.
	Enter(ctx context.Context, step Step) (Turn, error)
}

// A Step is a call that is about to be made.
type Step struct {
	Op chaos.Op
	// Text tells the call in a story, and holds no generated value.
	Text string
	// Offer holds the faults that the seam can carry out.
	Offer chaos.Faults
	// Resource names what is called. During its outage every call meets Down.
	Resource string
	Down     chaos.Fault
	// Opens marks the start of a transaction, and Inside every later step of it.
	Opens, Inside bool
	// Sealed says that the caller has the resource to itself, so that letting
	// others go first would change nothing there.
	Sealed bool
	// Pinned says that the caller holds a mutex which the end of its context
	// makes another goroutine wait for, as database/sql does in a transaction.
	// Such a call must not be kept waiting past that end.
	Pinned bool
	// Deadline, if set, ends the call as its context's deadline would.
	Deadline time.Time
}

// A Turn is a call that has been admitted. Leave must follow.
type Turn interface {
	// Fault returns the member of [Step.Offer] to carry out, or [chaos.None].
	Fault() chaos.Fault
	// Actor names the goroutine that makes the call, and Handler the one that
	// handles the message or request for which it does so, if there is one.
	Actor() string
	Handler() string
	// Wait blocks until wake is closed. It fails if the call's context or
	// instance ends first, and with [ErrWaitedOut] after limit.
	Wait(wake <-chan struct{}, limit time.Duration) error
	// Leave reports how the call went.
	Leave(Result)
	// Tell adds a line to the story, at any time, in the name of the turn's actor.
	Tell(text string)
}

// A Result is what a call did.
type Result struct {
	// Err is what the caller gets.
	Err error
	// Wrote holds the statements that changed rows and have now been committed.
	Wrote []Write
	// Read is the statement, if the call was a query.
	Read string
	// Effect, if set, is what the call did outside.
	Effect *Effect
	// Repeat, if set, is what it would have done, had its idempotency key been new.
	Repeat *Effect
	// Digest sums up the answer, so that a poll that finds nothing new shows.
	Digest uint64
	// Empty says that the call found nothing and changed nothing.
	Empty bool
	// Open says that the caller is left in a transaction.
	Open bool
}

// A Write is a statement that has changed rows.
type Write struct {
	Statement string
	Rows      int
}

// An Effect is a call that changed the world outside.
type Effect struct {
	// Name groups calls of one shape, and Target completes it, as a path does a host.
	Name, Target string
	Args         any
	// Key is an idempotency key that the receiver honours.
	Key string
	// Repeatable says that the same call twice does no more than once.
	Repeatable bool
	// Resource, if set, names what the call overwrites, so that it matters which
	// call lands last. Merges says that it keeps the fields that Args leaves out.
	Resource string
	Merges   bool
	// Versioned says that the receiver refuses what is older than it has.
	// Condition is the version that the call says it replaces, if any.
	Versioned bool
	Condition string
	Order     Order
}

// An Order is what the user says of a receiver and the calls for one key. The
// zero value says nothing.
type Order uint8

// The answers.
const (
	InOrder Order = iota + 1
	AnyOrder
)

// The errors that seams return, of the types that real connections do.
var (
	// ErrRefused is the error of a call that never reached its server.
	ErrRefused error = &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	// ErrReset is the error of a call whose connection broke.
	ErrReset error = &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
	// ErrTimeout is the error of a call whose reply never came.
	ErrTimeout error = &net.OpError{Op: "read", Net: "tcp", Err: os.ErrDeadlineExceeded}
	// ErrWaitedOut ends a [Turn.Wait] that reached its limit.
	ErrWaitedOut = errors.New("waited too long")
)
