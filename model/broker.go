package model

import (
	"context"
	"time"
)

// A Message is one event on its way from a publisher to the subscriptions of
// its topic.
type Message struct {
	// ID names the event and must not be empty. A retry repeats it.
	ID string
	// Topic is where the message goes and must not be empty.
	Topic string
	// Key groups the messages of a topic whose order matters. Messages
	// without a key have no order.
	Key string
	// Payload is opaque to the broker. Nobody may change its bytes once it has
	// been passed to Publish: an in-process broker shares them with consumers.
	Payload []byte
	// Headers travel beside the payload, unchanged, on a broker that declares
	// [KeepsHeaders]. [CheckHeaders] has their limits. As with Payload, nobody may
	// change the map once it has been passed to Publish, so a handler that adds
	// a header to a message of its own clones it first.
	Headers map[string]string `json:",omitempty"`
}

// A Delivery is one consumer's turn at a message.
type Delivery struct {
	Message
	// Attempt counts the turns, from 1. It is 0 if the broker keeps no count.
	Attempt int
	// Receipt tells this turn from every other. It means something only to
	// the Consumer that returned it.
	Receipt uint64
}

// A Handler applies one message. Returning nil acks it; an error or a panic
// asks for another attempt.
type Handler func(context.Context, Message) error

// A Broker carries messages from publishers to subscriptions, at least once.
// It is safe for concurrent use. It keeps no slice that it is passed, and
// changes none but the one that Receive fills.
//
// Every call has one of three outcomes: see [OutcomeOf].
type Broker interface {
	// Subscribe joins the named subscription as one more competing consumer,
	// creating it if need be. From its creation on, a subscription is owed
	// every message published to topic, with or without consumers. A name
	// belongs to one topic.
	Subscribe(ctx context.Context, topic, subscription string) (Consumer, error)

	// Publish stores msgs for every subscription of their topics, and returns
	// nil once all are as durable as the broker declares. A message whose
	// topic has no subscription is confirmed and owed to nobody.
	//
	// An [Ordered] broker stores the messages of one key in the order given,
	// and when it fails part-way it keeps no message without those of its key
	// that came before it in the call.
	Publish(ctx context.Context, msgs ...Message) error

	// Close ends every call under way, closes the consumers and releases all
	// resources. Later calls fail with [ErrClosed].
	Close() error
}

// A Consumer takes messages from one subscription. One goroutine at a time
// calls Receive; the other methods may be called concurrently with it and
// with each other.
type Consumer interface {
	// Receive waits for at least one message, fills into with as many as are
	// ready, and returns their number. With an error it returns 0.
	Receive(ctx context.Context, into []Delivery) (int, error)

	// Ack removes the messages from the subscription.
	Ack(ctx context.Context, ds ...Delivery) error

	// Nack reports that handling failed. The messages come again, after any
	// back-off, or move to the dead-letter queue.
	Nack(ctx context.Context, ds ...Delivery) error

	// Close leaves the subscription, which stays. What the consumer has not
	// settled comes again: at once, or when its lease ends. Later calls fail
	// with [ErrClosed].
	Close() error
}

// An Extender is a [Consumer] whose leases can be renewed.
type Extender interface {
	// Lease is how long a delivery stays with its consumer unless renewed.
	Lease() time.Duration
	// Extend starts the leases of ds afresh.
	Extend(ctx context.Context, ds ...Delivery) error
}

// A Delayer is a [Broker] that can publish for later. One that does declares
// [Delays].
type Delayer interface {
	// PublishAfter is Publish for messages that no consumer receives until delay
	// has passed since the call began. They are durable once it returns nil, and
	// owed to the subscriptions that exist at the call.
	//
	// A delayed message has no place in the order of its key: it holds up no
	// other while it waits, and may come before or after any other once it is
	// due, or be held at the same time. A delay of zero or less is a plain
	// Publish, and one above [MaxDelay] is refused.
	PublishAfter(ctx context.Context, delay time.Duration, msgs ...Message) error
}

// MaxDelay is the longest delay that a [Delayer] accepts.
const MaxDelay = 366 * 24 * time.Hour

// A DeadLetterer is a [Broker] whose dead-letter queues can be read and sent
// back.
type DeadLetterer interface {
	// DeadLetters returns up to limit of the subscription's dead letters,
	// oldest first, and leaves them where they are.
	DeadLetters(ctx context.Context, subscription string, limit int) ([]Message, error)
	// Revive sends the dead letters with these ids back to the subscription
	// with a fresh count of attempts. Other ids are ignored, so a retry is safe.
	Revive(ctx context.Context, subscription string, ids ...string) error
}
