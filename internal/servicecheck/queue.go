package servicecheck

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// The world's queue is no broker for use. It does what [Queue] promises and no
// more, and lets a serial run pick each message. Unless they say otherwise, the
// methods here are called with the world's lock held.

type subscription struct {
	name, topic string
	units       []*unit
	consumers   []*consumer
	// tracked says that the service's own loop reports its handler's calls.
	tracked bool
}

// subscription returns the named subscription, which it creates if need be.
func (w *world) subscription(name string) *subscription {
	at := slices.IndexFunc(w.subs, func(s *subscription) bool { return s.name == name })
	if at < 0 {
		at, w.subs = len(w.subs), append(w.subs, &subscription{name: name})
	}
	return w.subs[at]
}

// store queues m for every subscription of its topic.
func (w *world) store(m model.Message, label string, item int) {
	for _, s := range w.subs {
		// A serial run that handled a repeat would bless whatever came of it.
		if s.topic != m.Topic || w.serial && slices.ContainsFunc(s.units, func(u *unit) bool { return u.ID == m.ID }) {
			continue
		}
		u := &unit{Message: m, sub: s, label: label, item: item}
		s.units, w.units = append(s.units, u), append(w.units, u)
		w.dispatch(s)
	}
	w.stir()
}

// ready reports whether c may be given the i'th unit of its subscription.
func (w *world) ready(c *consumer, i int) bool {
	u := c.sub.units[i]
	if u.state != waiting || !u.due.IsZero() || w.serial && !u.chosen {
		return false
	}
	if c.renews && w.engaged() {
		return false
	}
	if w.spec.Queue.Unordered {
		return true
	}
	for j, other := range c.sub.units {
		switch {
		case !u.follows(other):
		case other.state == held && (other.holder != c || !w.spec.Queue.Pipelined):
			return false
		case other.state == waiting && j < i && !w.serial:
			return false
		}
	}
	return true
}

func (w *world) countReady(c *consumer) (n int) {
	for i := range c.sub.units {
		if w.ready(c, i) {
			n++
		}
	}
	return n
}

// dispatch wakes as many idle consumers as there are messages for. Instances
// take turns, so that a repeat meets one that has not seen the message.
func (w *world) dispatch(s *subscription) {
	for {
		woken := 0
		var next *consumer
		for _, c := range s.consumers {
			if c.woken {
				woken++
			}
		}
		for _, c := range s.consumers {
			if c.idle && w.countReady(c) > woken && (next == nil || cmp.Or(c.in.served-next.in.served, c.served-next.served) < 0) {
				next = c
			}
		}
		if next == nil {
			return
		}
		w.clock++
		next.idle, next.woken, next.served, next.in.served = false, true, w.clock, w.clock
		next.nudge()
	}
}

// deliver starts c's turn at u.
func (w *world) deliver(c *consumer, u *unit) model.Delivery {
	w.clock++
	w.effects++
	w.chores = 0
	w.stir()
	u.state, u.holder, u.receipt, u.reached, u.cut = held, c, uint64(w.clock), false, false
	if u.turns++; !c.renews && !w.serial {
		u.due = time.Now().Add(w.lease)
	}
	m := u.Message
	m.Payload = bytes.Clone(m.Payload) // runs share the input
	return model.Delivery{Message: m, Attempt: u.charged + 1, Receipt: u.receipt}
}

// takeBack ends the turn at u. If charge is set, it counts as a failed attempt.
func (w *world) takeBack(u *unit, charge bool, backoff time.Duration) {
	u.state, u.holder, u.due, u.chosen = waiting, nil, time.Time{}, false
	w.stir()
	if charge {
		u.charged++
	}
	if u.charged >= w.spec.Queue.MaxAttempts {
		w.bury(u)
	} else if backoff > 0 {
		u.due = time.Now().Add(backoff)
	}
	w.dispatch(u.sub)
}

func (w *world) bury(u *unit) {
	w.end(u, failed)
	u.wronged = u.wronged || u.unfair != ""
	w.run.Record(u.event(model.OpDead, ""))
}

// expire ends the leases and back-offs that are due.
func (w *world) expire() {
	now := time.Now()
	for _, u := range w.units {
		switch {
		case u.due.IsZero() || u.due.After(now):
		case u.state == held:
			if u.sub.tracked && !u.reached && !u.holder.renews {
				u.unfair = "an attempt was charged for a lease that ran out before the message reached the handler"
			}
			w.takeBack(u, true, 0)
		default:
			u.due = time.Time{}
			w.stir()
			w.dispatch(u.sub)
		}
	}
}

// stopRenewing lets the lease of an attempt run out. Without one it lets all of
// the instance's, since a worker may be busy for any. It takes the lock.
func (w *world) stopRenewing(in *Instance, at *attempt) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, u := range w.units {
		if u.holder != nil && u.holder.in == in && u.due.IsZero() && (at == nil || at.unit == u && at.receipt == u.receipt) {
			u.due = time.Now().Add(w.lease)
		}
	}
}

// leave takes c out of its subscription, and takes back what it holds.
func (w *world) leave(c *consumer, charge bool) {
	c.closed, c.idle, c.woken = true, false, false
	c.nudge()
	c.sub.consumers = slices.DeleteFunc(c.sub.consumers, func(other *consumer) bool { return other == c })
	for _, u := range c.sub.units {
		if u.holder == c && !w.over.Load() {
			w.takeBack(u, charge, 0)
		}
	}
	w.dispatch(c.sub)
}

// dropConsumers closes those of a dead instance. It takes the lock.
func (w *world) dropConsumers(in *Instance, charge bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.disengage()
	for _, s := range w.subs {
		for _, c := range slices.Clone(s.consumers) {
			if c.in == in {
				w.leave(c, charge)
			}
		}
	}
}

// revive sends the dead letters back, and reports whether there were any. It takes the lock.
func (w *world) revive() (some bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, u := range w.units {
		if u.sub != nil && u.state == failed && !w.over.Load() {
			u.state, u.charged, u.parked, u.revived, some = waiting, 0, false, true, true
			if u.wrote == 0 {
				u.at = 0
			}
			w.run.Record(u.event(model.OpRevive, ""))
			w.dispatch(u.sub)
		}
	}
	return some
}

// park notes that an instance has put m on its own dead-letter topic.
func (w *world) park(in *Instance, m model.Message, by *unit) error {
	u := by
	for _, same := range []func(*unit) bool{
		func(u *unit) bool { return u.ID == m.ID },
		func(u *unit) bool { return bytes.Equal(u.Payload, m.Payload) },
	} {
		for _, other := range w.units {
			// The one in hand is meant, or else the one that was acked last.
			if other.sub != nil && other.turns > 0 && same(other) &&
				(u == nil || u != by && u.state != held && (other.state == held || other.endedAt > u.endedAt)) {
				u = other
			}
		}
		if u != nil {
			break
		}
	}
	if u == nil || u.sub == nil {
		return fmt.Errorf("%s on the dead-letter topic has neither the id nor the payload of a message that was received", m.ID)
	}
	w.judgeCharge(in, u)
	if u.parked = true; u.state == done {
		w.bury(u)
	}
	return nil
}

// judgeCharge notes a failure that was only the instance's shutdown.
func (w *world) judgeCharge(in *Instance, u *unit) {
	if in.Context.Err() != nil && (u.sub.tracked && (u.cut || !u.reached) || !u.sub.tracked && in.cutShort) {
		u.unfair = "an attempt was charged for a graceful stop"
	}
}
