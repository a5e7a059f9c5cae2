package model

import (
	"fmt"
	"time"
)

// An Op is the type of an [Event].
type Op uint8

// The ops of a history. The zero value is not an op.
const (
	// OpSubscribe: Sub is owed every message of Topic first published later.
	OpSubscribe Op = iota + 1
	// OpPublish: a publish call starts. A retry repeats the ID.
	OpPublish
	// OpConfirm: one publish call succeeded.
	OpConfirm
	// OpRefuse: one publish call certainly failed.
	OpRefuse
	// OpDeliver: a consumer received the message. Repeats are legal.
	OpDeliver
	// OpEffect: the handler's work for the message became durable.
	OpEffect
	// OpAck: the consumer sent an ack, which may have been lost.
	OpAck
	// OpNack: the consumer sent a nack, which may have been lost.
	OpNack
	// OpDead: the message moved to the dead-letter queue of Sub.
	OpDead
	// OpRevive: it was sent back from there and is owed again.
	OpRevive
	// OpCrash: the actor By died.
	OpCrash
	// OpDrained: faults have stopped and nothing more will arrive.
	OpDrained
	// OpAcked: the broker confirmed the ack of Receipt.
	OpAcked
	// OpExpire: from here on, the hold of Receipt may have ended.
	OpExpire
	// OpStep: By did what Note says. It proves nothing, and tells the story.
	OpStep
	// OpFinding: a check that looks beyond the history failed, as Note says.
	OpFinding
)

var opNames = [...]string{
	"", "subscribe", "publish", "confirm", "refuse", "deliver", "effect", "ack", "nack",
	"dead", "revive", "crash", "drained", "acked", "expire", "step", "finding",
}

// String returns the op's name in a history file.
func (o Op) String() string {
	if o == 0 || int(o) >= len(opNames) {
		return fmt.Sprintf("Op(%d)", o)
	}
	return opNames[o]
}

// An Event is one line of a history. A history lists events in the order in
// which they happened.
type Event struct {
	Op Op
	// Held, on a delivery, says that the consumer's turn had certainly not
	// ended when this was recorded. The hold stands until an ack, nack or
	// expire with the same Receipt.
	Held bool
	// Terms, on a subscribe, say what to check there.
	Terms Terms
	// Receipt ties an ack, nack, acked or expire to its delivery. It is unique
	// within a subscription; 0 means none.
	Receipt uint64

	ID    string // the message
	Key   string // its key, on a publish
	Topic string // on a publish or a subscribe
	Sub   string // the subscription
	By    string // the actor
	// After, on a publish, names the message of the same key that the same call
	// carries just before this one, and which must therefore take effect first.
	After string
	// Delay, on a publish, is how long the message must wait: see [Delayer]. A
	// message with such a publish has no place in the order of its key, and may
	// be held while another of that key is.
	Delay time.Duration

	// Note is what a story adds to the event. It may be nil.
	Note *Note
}

// Terms are a subscription's declarations. The zero value checks order, and
// effects if there are any.
type Terms struct {
	// Unordered turns the check of per-key order off.
	Unordered bool
	// Effects says what settles a message.
	Effects Effects
	// Declared turns on the checks of [AcksStick], [Exclusive],
	// [StaleAcksRefused] and [Dedup]. Other members are ignored.
	Declared Guarantees
}

// Effects says whether a subscription's history has effects of its own.
type Effects uint8

// The three ways to read a subscription.
const (
	// EffectsIfAny is EffectsRecorded if there is any effect, else EffectsAreAcks.
	EffectsIfAny Effects = iota
	// EffectsRecorded: only an effect settles a message.
	EffectsRecorded
	// EffectsAreAcks: first acks stand in for effects, and exactly-once is not checked.
	EffectsAreAcks
)

// A Note is the part of an [Event] that is written for people.
type Note struct {
	// Text says what a step did, or what a finding found.
	Text string
	// At is the place in the user's code, as "warehouse.go:31".
	At string
	// Fault says what was made to go wrong here, as "the ack is lost".
	Fault string
	// Kind is the kind of a finding.
	Kind Kind
}
