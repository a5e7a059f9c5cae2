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

// A Gate admits the calls of one instance of a service. It is safe for concurrent use.
type Gate interface {
	// Enter takes the step, on the goroutine that makes the call and with no lock
	// of the seam's held. With an error, the call must fail with it and have no effect.
	Enter(ctx context.Context, step Step) (Turn, error)
	// OnCrash has f called when the instance dies, to roll back its transactions
	// and free its locks. Enter refuses all its calls from then on.
	OnCrash(f func())
	// OnEnd has f called when the run is over, to close the instance's client.
	OnEnd(f func())
}

// A Step is a call that is about to be made.
type Step struct {
	// Op is the kind of step in a schedule. Most seams use [chaos.OpCall].
	Op chaos.Op
	// Text tells the call in a story. Two calls with one text and one answer
	// count as an idle poll, so it should hold no generated value.
	Text string
	// Offer holds the faults that the seam can carry out. [chaos.HandlerPanic] is
	// the gate's to carry out: offer it if the client survives a panic in Enter.
	Offer chaos.Faults
	// Receiver names what is called. While it is down, every call meets the fault
	// Down, which fails the call without acting and need not be on offer.
	Receiver string
	Down     chaos.Fault
	// Library is the import path of the client, whose own lines a story passes
	// over when it says where the call was made.
	Library string

	// Opens marks the start of a transaction, and Inside every later step of it.
	Opens, Inside bool
	// Sealed says that the caller has the resource to itself, so that letting
	// others go first would change nothing there.
	Sealed bool
	// Pinned says that the caller holds a mutex which the end of its context
	// makes another goroutine wait for, as database/sql does in a transaction.
	// Such a call is not kept waiting past that end.
	Pinned bool
	// Deadline, if set, ends the call as its context's deadline would.
	Deadline time.Time
}

// A Turn is a call that has been admitted. Leave must follow.
type Turn interface {
	// Fault returns the fault to carry out, or [chaos.None].
	Fault() chaos.Fault
	// Actor names the goroutine that makes the call, and Handler the one that
	// handles the message or request for which it does so, if there is one.
	Actor() string
	Handler() string
	// Wait blocks until wake is closed, and has the story say that the call waits
	// for what, such as "a lock". It fails if the call's context or instance ends
	// first, and with [ErrWaitedOut] after limit.
	Wait(what string, wake <-chan struct{}, limit time.Duration) error
	// Leave reports how the call went. The seam holds no lock meanwhile.
	Leave(Result)
	// Tell adds a line to the story, at any time, in the name of the turn's actor.
	Tell(text string)
}

// A Result is what a call did.
type Result struct {
	// Err is what the caller gets.
	Err error
	// Writes are the changes to the resource's state that are now committed.
	Writes []Write
	// Effects are what the call did outside, where no state can be read. A repeat
	// under an idempotency key is listed too; the check counts each key once.
	Effects []Effect
	// Answer holds the values that the caller has read, one after the other and in
	// any form that leaves texts and bytes as they are. The check keeps it.
	Answer []byte
	// Empty says that the call found nothing and changed nothing.
	Empty bool
	// Open says that the caller is left in a transaction.
	Open bool
}

// A Write is a change to the state of a [Resource].
type Write struct {
	// Text is the same for writes that differ only in their arguments.
	Text string
	// Names are those under which [Resource.Records] shows what has changed.
	Names []string
	// Count is the number of records that have changed.
	Count int
}

// An Effect is a change to the world outside, such as a charge or a mail.
type Effect struct {
	// Name says what is done, as "POST pay.example", and Target to what, as the
	// path and query of a URL. Target may be empty.
	Name, Target string
	// Args are compared as a [Field]'s value is.
	Args any
	// Key is an idempotency key. Of the effects with one name, path and key, only the first counts.
	Key string
	// Repeatable says that the same effect twice does no more than once.
	Repeatable bool
	// Replaces, if set, names what the effect overwrites, so that only the last
	// one counts. Merges says that it keeps the fields that Args leaves out.
	Replaces string
	Merges   bool
	// Versioned says that the receiver refuses what is older than it has.
	// Condition is the version that the call says it replaces, if any.
	Versioned bool
	Condition string
	// Receiver names who acts. The effects for one key's items must reach one
	// receiver in order, unless they are Unordered.
	Receiver  string
	Unordered bool

	// TrustKey, if set, says that nobody has declared that the receiver honours Key,
	// and is the line of Go that would. A run that is right only thanks to Key then has no verdict.
	// Without a Key, it is the line that would say where the call has one.
	TrustKey string
	// AllowReordering is the line of Go that would make the effect Unordered.
	AllowReordering string
}

// The errors of real connections, for a seam to return or wrap.
var (
	// ErrRefused is the error of a call that never reached its server.
	ErrRefused error = &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	// ErrReset is the error of a call whose connection broke.
	ErrReset error = &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
	// ErrTimeout is the error of a call whose reply never came.
	ErrTimeout error = &net.OpError{Op: "read", Net: "tcp", Err: os.ErrDeadlineExceeded}
)

// ErrWaitedOut ends a [Turn.Wait] that has reached its limit.
var ErrWaitedOut = errors.New("waited too long")
