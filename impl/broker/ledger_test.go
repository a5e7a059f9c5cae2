package broker_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

// A fate is a set of the states in which a message may be in a subscription.
type fate uint8

const (
	absent fate = 1 << iota
	owed
	dead
)

// A ledger runs a workload and keeps what the broker has confirmed of it.
type ledger struct {
	rng   *rand.Rand
	ids   []string // in publish order
	fates map[string]map[string]fate
}

func newLedger(seed uint64) *ledger {
	return &ledger{rng: rand.New(rand.NewPCG(seed, 0)), fates: map[string]map[string]fate{"x": {}, "y": {}}}
}

func smallLog() broker.Options {
	return broker.Options{Clock: new(handClock), SegmentSize: 400, MaxAttempts: 1}
}

// move notes a call that would leave a message in state to.
func (l *ledger) move(sub, id string, to fate, err error) {
	switch model.OutcomeOf(err, 0) {
	case model.Done:
		l.fates[sub][id] = to
	case model.Unknown:
		l.fates[sub][id] |= to
	}
}

// run stops at the first error. Key "a" is never acked in y, so that its
// messages pin old segments and have to be packed.
func (l *ledger) run(b *broker.Broker, steps int) error {
	consumers := map[string]model.Consumer{}
	for _, sub := range []string{"x", "y"} {
		var err error
		if consumers[sub], err = b.Subscribe(ctx, "t", sub); err != nil {
			return err
		}
	}
	for range steps {
		sub := []string{"x", "y"}[l.rng.IntN(2)]
		var err error
		switch n := l.rng.IntN(10); {
		case n < 3:
			err = l.publish(b)
		case n < 9:
			err = l.consume(consumers[sub], sub)
		default:
			err = l.revive(b, sub)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *ledger) publish(b *broker.Broker) error {
	first := len(l.ids)
	for range 1 + l.rng.IntN(3) {
		key := []string{"a", "b", "b", "c", "headed", "", "", strings.Repeat("d", 200)}[l.rng.IntN(8)]
		l.ids = append(l.ids, fmt.Sprint(key, len(l.ids)))
	}
	var delay time.Duration
	if len(l.ids) == first+1 && l.ids[first] == fmt.Sprint(first) { // it has no key, and so no order to keep
		delay = time.Hour // until the audit
	}
	err := b.PublishAfter(ctx, delay, messages(l.ids[first:]...)...)
	for sub := range l.fates {
		for _, id := range l.ids[first:] {
			l.fates[sub][id] = absent
			l.move(sub, id, owed, err)
		}
	}
	return err
}

func (l *ledger) consume(c model.Consumer, sub string) error {
	ds, err := poll(c)
	for _, d := range ds {
		switch {
		case err != nil || sub == "y" && d.Key == "a":
		case l.rng.IntN(6) == 0:
			err = c.Nack(ctx, d)
			l.move(sub, d.ID, dead, err)
		default:
			err = c.Ack(ctx, d)
			l.move(sub, d.ID, absent, err)
		}
	}
	return err
}

func (l *ledger) revive(b *broker.Broker, sub string) error {
	msgs, err := b.DeadLetters(ctx, sub, 1)
	if len(msgs) > 0 {
		err = b.Revive(ctx, sub, msgs[0].ID)
		l.move(sub, msgs[0].ID, owed, err)
	}
	return err
}

// audit drains b, and returns the first way in which it departs from the ledger.
func (l *ledger) audit(b *broker.Broker) error {
	for _, sub := range slices.Sorted(maps.Keys(l.fates)) {
		c, err := b.Subscribe(ctx, "t", sub)
		if err != nil {
			return err
		}
		var stored []string
		for _, id := range l.ids {
			if l.fates[sub][id]&absent == 0 {
				stored = append(stored, id)
			}
		}
		if err := b.Publish(ctx, messages(stored...)...); err != nil { // all duplicates
			return err
		}
		found, last := map[string]fate{}, map[string]int{}
		letters, err := b.DeadLetters(ctx, sub, len(l.ids))
		for _, m := range letters {
			found[m.ID] = dead
		}
		for err == nil {
			var ds []model.Delivery
			if ds, err = poll(c); len(ds) == 0 {
				break
			}
			for _, d := range ds {
				at := slices.Index(l.ids, d.ID)
				if at < 0 || found[d.ID] != 0 || d.Key != "" && at < last[d.Key] || !equalMessages(d.Message, messages(d.ID)[0]) {
					return fmt.Errorf("%s: %s is invented, repeated, changed or out of order", sub, d.ID)
				}
				found[d.ID], last[d.Key] = owed, at
			}
			err = c.Ack(ctx, ds...)
		}
		if err != nil {
			return err
		}
		for _, id := range l.ids {
			if got := max(found[id], absent); got&l.fates[sub][id] == 0 {
				return fmt.Errorf("%s: %s has fate %03b, want one of %03b", sub, id, got, l.fates[sub][id])
			}
		}
	}
	return nil
}

// live opens a broker on d and runs the ledger until something fails.
func (l *ledger) live(d model.Disk, steps int) error {
	b, err := broker.OpenDisk(d, smallLog())
	if err != nil {
		return err
	}
	return l.run(b, steps)
}

func (l *ledger) reopen(d model.Disk) error {
	opts := smallLog()
	opts.Clock.(*handClock).advance(time.Hour)
	b, err := broker.OpenDisk(d, opts)
	if err != nil {
		return err
	}
	return l.audit(b)
}
