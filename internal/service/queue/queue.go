// Package queue holds the rules of the broker that a service is checked on: who
// may receive which message, and what becomes of one that is not acked.
//
// It is no broker for use. It does what its [Rules] promise and no more, takes no
// lock and no step, and never blocks. Its caller does all that.
package queue

import (
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// Rules say what the queue promises.
type Rules struct {
	// Unordered lets a key's messages overtake each other. Pipelined gives a
	// consumer a key's next message while it holds the one before.
	Unordered, Pipelined bool
	// MaxAttempts is how many charged turns make a dead letter.
	MaxAttempts int
	// Lease bounds a turn. Backoff is the wait after a first nack, and doubles.
	Lease, Backoff time.Duration
	// Manual delivers only entries that are Chosen, and ends no lease.
	Manual bool
}

// A State is how far an entry has got.
type State uint8

// The states. Those from Done on are final, unless an entry is revived.
const (
	Waiting State = iota
	Held
	Done
	Failed
	Skipped
)

// An Entry is one message for one subscription.
type Entry struct {
	model.Message
	Sub *Subscription
	// Owner is the caller's.
	Owner any
	// Delayed says that it was published for later, and so has no place in its key's order.
	Delayed bool
	// Chosen lets a manual queue deliver it once.
	Chosen bool
	// Parked says that its consumer has put it on a dead-letter topic, so that an ack buries it.
	Parked bool

	State State
	// Due is when its lease, back-off or delay ends, or zero.
	Due     time.Time
	Holder  *Consumer
	Receipt uint64
	// Turns counts its deliveries, and Charged those that count as failed attempts.
	Turns, Charged int
	Revived        bool
}

// Finished reports whether e is in a final state.
func (e *Entry) Finished() bool { return e.State >= Done }

// Follows reports whether e and earlier share the order of a key.
func (e *Entry) Follows(earlier *Entry) bool {
	return e.Key != "" && e.Key == earlier.Key && e.Sub == earlier.Sub && !e.Delayed && !earlier.Delayed
}

// A Subscription is owed every message of its topic.
type Subscription struct {
	Name string
	// Topic is empty until a consumer has joined.
	Topic     string
	Entries   []*Entry
	consumers []*Consumer
}

// A Change is something that has happened to an entry.
type Change uint8

// The changes.
const (
	Delivered Change = iota
	Lapsed           // its lease has run out, and it is about to be taken back
	Released         // it waits again, or has waited long enough
	Acked
	Buried
	Revived
)

// A Queue is one run's broker. It is not safe for concurrent use.
type Queue struct {
	Rules
	// Changed is told of every change.
	Changed func(*Entry, Change)
	// Paused, if set, keeps messages from the consumers that renew their leases.
	Paused func() bool

	Subscriptions []*Subscription
	entries       []*Entry
	clock         int
}

// Subscription returns the named subscription, which it creates if need be.
func (q *Queue) Subscription(name string) *Subscription {
	at := slices.IndexFunc(q.Subscriptions, func(s *Subscription) bool { return s.Name == name })
	if at < 0 {
		at, q.Subscriptions = len(q.Subscriptions), append(q.Subscriptions, &Subscription{Name: name})
	}
	return q.Subscriptions[at]
}

// Serves reports whether some subscription is owed the messages of topic.
func (q *Queue) Serves(topic string) bool {
	return slices.ContainsFunc(q.Subscriptions, func(s *Subscription) bool { return s.Topic == topic })
}

// Add queues e for its subscription, to be delivered no sooner than after delay.
func (q *Queue) Add(e *Entry, delay time.Duration) {
	if delay > 0 {
		e.Delayed, e.Due = true, time.Now().Add(delay)
	}
	e.Sub.Entries, q.entries = append(e.Sub.Entries, e), append(q.entries, e)
	q.Dispatch(e.Sub)
}

// Ack ends e, which is held.
func (q *Queue) Ack(e *Entry) {
	if e.Parked {
		q.Bury(e)
	} else {
		q.end(e, Done, Acked)
	}
	q.Dispatch(e.Sub)
}

// Nack charges the turn at e, and has it come again after a back-off.
func (q *Queue) Nack(e *Entry) { q.takeBack(e, true, q.Backoff<<min(e.Charged, 5)) }

// StartLease has the turn at e end after a lease from now.
func (q *Queue) StartLease(e *Entry) {
	if !q.Manual {
		e.Due = time.Now().Add(q.Lease)
	}
}

// Bury moves e to the dead letters.
func (q *Queue) Bury(e *Entry) { q.end(e, Failed, Buried) }

func (q *Queue) end(e *Entry, state State, change Change) {
	e.State, e.Due, e.Holder = state, time.Time{}, nil
	q.Changed(e, change)
}

// takeBack ends the turn at e. If charge is set, it counts as a failed attempt.
func (q *Queue) takeBack(e *Entry, charge bool, backoff time.Duration) {
	e.State, e.Holder, e.Due, e.Chosen = Waiting, nil, time.Time{}, false
	q.Changed(e, Released)
	if charge {
		e.Charged++
	}
	if e.Charged >= q.MaxAttempts {
		q.Bury(e)
	} else if backoff > 0 {
		e.Due = time.Now().Add(backoff)
	}
	q.Dispatch(e.Sub)
}

// Expire ends the leases, back-offs and delays that are due.
func (q *Queue) Expire() {
	now := time.Now()
	for _, e := range q.entries {
		switch {
		case e.Due.IsZero() || e.Due.After(now):
		case e.State == Held:
			q.Changed(e, Lapsed)
			q.takeBack(e, true, 0)
		default:
			e.Due = time.Time{}
			q.Changed(e, Released)
			q.Dispatch(e.Sub)
		}
	}
}

// NextDue returns the earliest time after from at which something falls due, or zero.
func (q *Queue) NextDue(from time.Time) (at time.Time) {
	for _, e := range q.entries {
		if e.Due.After(from) && (at.IsZero() || e.Due.Before(at)) {
			at = e.Due
		}
	}
	return at
}

// Revive sends the dead letters back, and returns them.
func (q *Queue) Revive() (revived []*Entry) {
	for _, e := range q.entries {
		if e.State == Failed {
			e.State, e.Charged, e.Parked, e.Revived, revived = Waiting, 0, false, true, append(revived, e)
			q.Changed(e, Revived)
			q.Dispatch(e.Sub)
		}
	}
	return revived
}
