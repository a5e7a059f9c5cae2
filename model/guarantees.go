package model

import (
	"iter"
	"math/bits"
	"strings"
)

// Guarantees is a set of promises that a broker makes, joined with |. Every
// broker promises to lose no confirmed message while it runs and to invent
// none; the zero value promises only that.
type Guarantees uint16

// The guarantees that a broker can declare.
const (
	// SurvivesKill: what was confirmed outlives the broker's process.
	SurvivesKill Guarantees = 1 << iota
	// SurvivesPowerLoss: what was confirmed outlives the machine's power.
	SurvivesPowerLoss
	// AcksStick: a message whose ack was confirmed never comes again.
	AcksStick
	// Ordered: a key's next message waits until the one before is acked or
	// dead, so that order survives redelivery and competing consumers.
	Ordered
	// Exclusive: while a consumer holds a message, no other gets that
	// message nor, if Ordered, another of its key.
	Exclusive
	// StaleAcksRefused: an ack is not confirmed once the message has been
	// delivered again.
	StaleAcksRefused
	// Dedup: publishing an id again within the broker's window stores nothing.
	Dedup
	// DeadLetters: a message moves to a dead-letter queue after a set number
	// of failed attempts, and no sooner. The broker is a [DeadLetterer].
	//
	// Without [NacksStick] the count may be a client's own, and start again when
	// the message moves to another client, a consumer comes or goes, a connection
	// breaks or the broker restarts. A [Delivery.Attempt] then starts again too.
	// With SurvivesKill and AcksStick, a confirmed nack still counts after a restart.
	DeadLetters
	// Leases: a message that is not settled within its lease comes again even
	// though its consumer stays open. Without it, it comes again on Close.
	Leases
	// ReportsDamage: with a stored bit flipped, the broker refuses to open
	// rather than lose or change a message.
	ReportsDamage
	// KeepsHeaders: every delivery and dead letter has the headers that the
	// message was published with, and no others.
	KeepsHeaders
	// Delays: a message published for later comes no sooner than that. The
	// broker is a [Delayer].
	Delays
	// NacksStick: the broker keeps the count for [DeadLetters] with the message,
	// so a confirmed nack counts whichever consumer or client gets it next.
	NacksStick

	// AllGuarantees holds every one of the above.
	AllGuarantees = NacksStick<<1 - 1
)

var guaranteeNames = [...]string{
	"survives a kill",
	"survives power loss",
	"confirmed acks stay acked",
	"per-key order",
	"one holder at a time",
	"stale acks refused",
	"dedup by id",
	"dead-lettering",
	"redelivery after a lease",
	"damage is reported",
	"headers are kept",
	"delayed messages wait",
	"confirmed nacks stay counted",
}

// Has reports whether g includes all of want.
func (g Guarantees) Has(want Guarantees) bool { return g&want == want }

// Each yields the members of g one by one.
func (g Guarantees) Each() iter.Seq[Guarantees] {
	return func(yield func(Guarantees) bool) {
		for rest := g & AllGuarantees; rest != 0; rest &= rest - 1 {
			if !yield(rest & -rest) {
				return
			}
		}
	}
}

// String names the members of g, separated by commas.
func (g Guarantees) String() string {
	var names []string
	for one := range g.Each() {
		names = append(names, guaranteeNames[bits.TrailingZeros16(uint16(one))])
	}
	return strings.Join(names, ", ")
}
