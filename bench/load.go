package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/internal/figure"
	"github.com/ackward-dev/ackward/model"
)

// A Target is a broker to measure.
type Target struct {
	// Name labels the results.
	Name string
	// Durability says what a confirmed publish survives. Speeds mean little
	// side by side without it.
	Durability string
	// Guarantees are what the run is judged by.
	Guarantees model.Guarantees
	// Open returns the broker for one round. Each round uses a new topic.
	Open func(context.Context) (model.Broker, error)
	// Close ends a round. If it is nil, the broker's own Close does.
	Close func(model.Broker) error
	// Crash kills the broker, starts it again, and returns the value to go on
	// with, which may be the one that it was given. Only [Load.Kill] needs it.
	Crash func(context.Context, model.Broker) (model.Broker, error)
}

// A Check says how closely a run is judged.
type Check string

// The two checks.
const (
	// CheckFull gives every publish, confirm and ack to a [model.Checker]. It
	// also compares each delivery's topic, key and payload with what was sent,
	// and notices a message that comes again after a confirmed ack.
	CheckFull Check = "full"
	// CheckCount keeps one bit for each message and subscription. It notices a
	// lost or an invented message, whatever else was repeated, and no more.
	CheckCount Check = "count"
)

// None asks for no payload as [Load.Size], and for no key as [Load.Keys].
const None = -1

// A Load is the work that a run puts on a broker. A field left zero has the
// default that its comment gives.
type Load struct {
	// Size is the length of a payload: 128 bytes.
	Size int `json:"size"`
	// Batch is the number of messages in a Publish: 1.
	Batch int `json:"batch"`
	// Receive is the most that a consumer takes, and then acks, at once: 256 or
	// Batch, whichever is more, but 1 if there is Work.
	Receive int `json:"receive"`
	// Publishers each wait for one Publish before they start the next: 1.
	Publishers int `json:"publishers"`
	// Consumers compete in each subscription: 1.
	Consumers int `json:"consumers"`
	// Subscriptions are each owed every message: 1.
	Subscriptions int `json:"subscriptions"`
	// Keys is the number of keys: 1,024.
	Keys int `json:"keys"`
	// Skew draws the key of rank r with weight 1/r^Skew. At 0, keys take turns.
	Skew float64 `json:"skew,omitempty"`
	// Work is how long the handler sleeps for each message.
	Work time.Duration `json:"work_ns,omitempty"`

	// Rate, in messages a second, opens the loop: each message is due at a set
	// time, and its latency counts from then even if it was sent late. At 0 the
	// run finds the highest rate that the broker sustains.
	Rate float64 `json:"rate,omitempty"`
	// InFlight bounds the messages that are published and not yet acked. By
	// default the bound grows to what the broker acks in a quarter of a second,
	// up to 8,192 or four batches a publisher; with a Rate, in a whole second.
	InFlight int `json:"in_flight,omitempty"`

	// LoseAcks is the share of acks, below 1, that never reach the broker.
	LoseAcks float64 `json:"lose_acks,omitempty"`
	// Backlog publishes this many messages before any consumer starts, and
	// measures how fast they drain. For does not apply.
	Backlog int `json:"backlog,omitempty"`
	// Kill crashes the broker a third of the way through each round, which then
	// lasts at least until messages flow again.
	Kill bool `json:"kill,omitempty"`

	// Check is CheckFull unless set.
	Check Check `json:"check"`
	// For is about how long each target takes, all rounds together: 3 s.
	For time.Duration `json:"for_ns"`
	// Rounds is the number of runs, each on a newly opened broker: 5, but 1
	// with Backlog or Kill. The first fifth of a round is warm-up.
	Rounds int `json:"rounds"`
	// Patience is how long nothing may move, beyond the consumers' lease and
	// their Work, before the round is given up and judged: 5 s. A call that
	// heeds neither its context nor Close is left behind after twelve times that,
	// and no sooner than 12 s.
	Patience time.Duration `json:"-"`
}

const (
	maxSize     = 64 << 20
	maxBatch    = 1 << 16
	maxKeys     = 1 << 24
	maxActors   = 10_000
	maxInFlight = 1 << 30
	maxSlots    = 1 << 24 // messages in all the buffers of publishers, or of consumers
	maxRate     = 1e9
)

func (l Load) withDefaults() Load {
	l.Size = cmp.Or(l.Size, 128)
	l.Batch = cmp.Or(l.Batch, 1)
	l.Publishers = cmp.Or(l.Publishers, 1)
	l.Consumers = cmp.Or(l.Consumers, 1)
	l.Subscriptions = cmp.Or(l.Subscriptions, 1)
	l.Keys = cmp.Or(l.Keys, 1024)
	l.Check = cmp.Or(l.Check, CheckFull)
	l.For = cmp.Or(l.For, 3*time.Second)
	l.Patience = cmp.Or(l.Patience, 5*time.Second)
	if l.Work > 0 {
		l.Receive = cmp.Or(l.Receive, 1)
	}
	l.Receive = cmp.Or(l.Receive, max(256, l.Batch))
	if l.Backlog > 0 || l.Kill {
		l.Rounds = cmp.Or(l.Rounds, 1)
	}
	l.Rounds = cmp.Or(l.Rounds, 5)
	return l
}

// Validate reports the first field that is out of range, or that contradicts
// another. [Run] calls it too.
func (l Load) Validate() error {
	l = l.withDefaults()
	if err := cmp.Or(
		within("size", orZero(l.Size), 0, maxSize),
		within("batch", l.Batch, 1, maxBatch),
		within("receive", l.Receive, 1, maxBatch),
		within("publishers", l.Publishers, 1, maxActors),
		within("consumers", l.Consumers, 1, maxActors),
		within("subscriptions", l.Subscriptions, 1, maxActors),
		within("consumers times subscriptions", l.Consumers*l.Subscriptions, 1, maxActors),
		within("publishers times batch", l.Publishers*l.Batch, 1, maxSlots),
		within("all consumers times receive", l.Consumers*l.Subscriptions*l.Receive, 1, maxSlots),
		within("keys", orZero(l.Keys), 0, maxKeys),
		within("skew", l.Skew, 0, 10),
		within("work", l.Work, 0, time.Minute),
		within("rate", l.Rate, 0, maxRate),
		within("in-flight", l.InFlight, 0, maxInFlight),
		within("the share of lost acks", l.LoseAcks, 0, 0.99),
		within("backlog", l.Backlog, 0, maxInFlight),
		within("rounds", l.Rounds, 1, 1000),
		within("the duration", l.For, time.Millisecond, 12*time.Hour),
		within("patience", l.Patience, 1, time.Hour),
	); err != nil {
		return err
	}
	switch {
	case l.Check != CheckFull && l.Check != CheckCount:
		return fmt.Errorf("check is %q: want %s or %s", l.Check, CheckFull, CheckCount)
	case l.InFlight > 0 && l.InFlight < l.Batch:
		return fmt.Errorf("in-flight is %d, which leaves no room for a batch of %d", l.InFlight, l.Batch)
	case l.Backlog > 0 && (l.Rate > 0 || l.Kill || l.InFlight > 0):
		return errors.New("a backlog is drained at full speed: it goes with no rate, in-flight bound or kill")
	case l.Backlog == 0 && l.Work*time.Duration(l.Batch)/time.Duration(l.Consumers) > l.For:
		return fmt.Errorf("the work on one batch would outlast the whole run of %v: run longer, or add consumers", l.For)
	case l.Rate > 0 && l.Rate*l.For.Seconds() < float64(minCalls*l.Batch*l.Rounds):
		return fmt.Errorf("a rate of %s gives fewer than %d publishes a round: raise it, or run longer or in fewer rounds",
			figure.Rate(l.Rate), minCalls)
	}
	return nil
}

// minCalls is the fewest publishes from which a round in an open loop takes a rate.
const minCalls = 10

// admits reports why t cannot be measured under l.
func (t Target) admits(l Load) error {
	switch {
	case t.Open == nil:
		return errors.New("the target has no Open")
	case l.Kill && t.Crash == nil:
		return errors.New("cannot be killed: only a server that the run started can")
	case l.Kill && !t.Guarantees.Has(model.SurvivesKill):
		return errors.New("does not promise to survive a kill, so there is no recovery to time")
	case l.LoseAcks > 0 && !t.Guarantees.Has(model.Leases):
		return errors.New("has no leases, so a message whose ack is lost would never come again")
	}
	return nil
}

func within[T int | float64 | time.Duration](name string, v, lo, hi T) error {
	if v >= lo && v <= hi {
		return nil
	}
	return fmt.Errorf("%s is %v: want %v to %v", name, v, lo, hi)
}

func orZero(n int) int {
	if n == None {
		return 0
	}
	return n
}
