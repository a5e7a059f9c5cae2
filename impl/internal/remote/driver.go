// Package remote is the part that the adapters for real brokers share: input
// checks, receipts, attempts and back-off, wake-ups, time-outs and closing.
//
// An adapter supplies a [Driver], which talks to the server, and a [Store] for
// each subscription. Redis and PostgreSQL keep a Store's state in the server.
// The others cannot, and use package window.
package remote

import (
	"context"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// Guarantees are those of a [Store] that lives in a server which syncs its writes.
const Guarantees = model.SurvivesKill | model.SurvivesPowerLoss | model.AcksStick | model.Ordered | model.Exclusive |
	model.StaleAcksRefused | model.Dedup | model.DeadLetters | model.NacksStick | model.Leases

// A Driver talks to one kind of server. It is safe for concurrent use, and its
// input has been checked. Callers do not wait for a call that outlasts its
// context, but Close must end it.
type Driver interface {
	// Publish stores up to [MaxBatch] messages, all of topic.
	Publish(ctx context.Context, topic string, msgs []model.Message) error
	// Subscribe creates the subscription if need be. Its Store calls ring when
	// it learns that Take may find something.
	Subscribe(ctx context.Context, topic, name string, ring func()) (Store, error)
	DeadLetters(ctx context.Context, name string, limit int) ([]model.Message, error)
	Revive(ctx context.Context, name string, ids map[string]bool) error
	Drop(ctx context.Context) error
	Close() error
}

// A Checker is a [Driver] whose server cannot take every message that the model
// allows, such as one with a header that the server acts on.
type Checker interface {
	// Check returns an error made by [Refuse] if m must not be published, and
	// then nothing of its call is. It does not ask the server.
	Check(m *model.Message) error
}

// A Delayer is a [Driver] that can publish for later. It is asked only if its
// broker declares [model.Delays].
type Delayer interface {
	// PublishAfter is Publish for messages that wait for delay, which is above
	// zero and at most [model.MaxDelay]. [model.Delayer] has the rules.
	PublishAfter(ctx context.Context, topic string, delay time.Duration, msgs []model.Message) error
}

// A Pipeliner is a [Driver] that is best given each publish as it comes. For the
// others, small publishes that overlap are sent together.
type Pipeliner interface {
	Pipelines()
}

// An Announcer is a [Driver] whose server only answers requests, so processes
// must wake each other. Topics go by their [Name].
type Announcer interface {
	Announce(ctx context.Context, topic string) error
	// Listen calls heard for each announcement until the connection fails.
	Listen(ctx context.Context, heard func(topic string)) error
}

// A Store holds the unsettled messages of a subscription, and offers only the
// oldest of each key. It is safe for concurrent use.
type Store interface {
	// Take leases up to n messages under token, which is not 0. If there are
	// none, wait is the time until one falls due, or [Forever].
	Take(ctx context.Context, token uint64, n int) (turns []Turn, wait time.Duration, err error)
	// Settle applies verb to the turns whose tokens still stand, and returns
	// the indexes of the others.
	Settle(ctx context.Context, verb Verb, changes []Change) (stale []int, err error)
	// Recall undoes a Take whose result reached nobody.
	Recall(ctx context.Context, token uint64) error
}

// A Runner is a [Store] that works in the background while it has consumers.
// Its other methods never wait for the server, except to [Bury].
type Runner interface {
	Run(ctx context.Context)
}

// A Notice is an error of [Store.Take] that is news and not an outage, so
// Receive returns it at once.
type Notice struct{ Err error }

func (n Notice) Error() string { return n.Err.Error() }
func (n Notice) Unwrap() error { return n.Err }

// Forever is the wait of a [Store] in which nothing will fall due.
const Forever = time.Duration(1<<63 - 1)

// A Turn is a leased message.
type Turn struct {
	model.Message
	Ref      any // how its Store finds it
	Token    uint64
	Attempts int  // turns so far, this one included
	Failures int  // turns that counted as failed
	Lapsed   bool // the turn before ran out, and has not been counted yet

	call uint64 // the last call of its consumer that named it
}

// A Verb is what [Store.Settle] does.
type Verb string

// The verbs. Redis and PostgreSQL receive these words.
const (
	Remove Verb = "remove" // delete it, and offer the next of its key
	Bury   Verb = "bury"   // like Remove, but move it to the dead letters
	Return Verb = "return" // end the turn, and offer it again after Delay
	Renew  Verb = "renew"  // keep the turn for Delay from now
)

// A Change is the argument of a [Verb] for one turn.
type Change struct {
	*Turn
	Delay time.Duration
	// Failed replaces the count of failures, so that a repeat does no harm.
	Failed int
}

// ErrNoSubscription refuses a call that names a subscription never created.
var ErrNoSubscription = Refuse("there is no such subscription")

// Refuse returns an error that wraps [model.ErrRefused].
func Refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %w", model.ErrRefused, fmt.Errorf(format, args...))
}

// SameTopic refuses to subscribe to want under a name that belongs to have.
func SameTopic(have, want string) error {
	if have != want {
		return Refuse("the name belongs to topic %q", have)
	}
	return nil
}
