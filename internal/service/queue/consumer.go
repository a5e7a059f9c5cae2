package queue

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ackward-dev/ackward/model"
)

// A Process has consumers. The zero value is ready to use.
type Process struct{ served int }

// A Consumer is a member of a subscription.
type Consumer struct {
	Sub     *Subscription
	Process *Process
	// Renews says that its leases last until something starts them running out.
	Renews bool
	// Wake gets a signal when Take may find something, or the consumer is closed.
	Wake   chan struct{}
	Closed bool

	idle, woken bool
	served      int
}

// Join adds a consumer to a subscription.
func (q *Queue) Join(p *Process, topic, name string) (*Consumer, error) {
	if topic == "" || name == "" {
		return nil, errors.New("a subscription needs a topic and a name")
	}
	s := q.Subscription(name)
	if s.Topic = cmp.Or(s.Topic, topic); s.Topic != topic {
		return nil, fmt.Errorf("subscription %q belongs to topic %q, and cannot also serve %q", name, s.Topic, topic)
	}
	c := &Consumer{Sub: s, Process: p, Wake: make(chan struct{}, 1)}
	s.consumers = append(s.consumers, c)
	return c, nil
}

// Leave closes c, and takes back what it holds.
func (q *Queue) Leave(c *Consumer, charge bool) {
	c.Closed, c.idle, c.woken = true, false, false
	c.nudge()
	c.Sub.consumers = slices.DeleteFunc(c.Sub.consumers, func(other *Consumer) bool { return other == c })
	for _, e := range c.Sub.Entries {
		if e.Holder == c {
			q.takeBack(e, charge, 0)
		}
	}
	q.Dispatch(c.Sub)
}

// Drop closes the consumers of p.
func (q *Queue) Drop(p *Process, charge bool) {
	for _, s := range q.Subscriptions {
		for _, c := range slices.Clone(s.consumers) {
			if c.Process == p {
				q.Leave(c, charge)
			}
		}
	}
}

func (c *Consumer) nudge() {
	select {
	case c.Wake <- struct{}{}:
	default:
	}
}

// Await says that c is about to wait for Wake.
func (q *Queue) Await(c *Consumer) {
	if c.idle = !c.Closed; c.idle {
		q.Dispatch(c.Sub)
	} else {
		c.nudge()
	}
}

// ready reports whether c may be given the i'th entry of its subscription.
func (q *Queue) ready(c *Consumer, i int) bool {
	e := c.Sub.Entries[i]
	if e.State != Waiting || !e.Due.IsZero() || q.Manual && !e.Chosen || c.Renews && q.Paused != nil && q.Paused() {
		return false
	}
	for j, other := range c.Sub.Entries {
		switch {
		case q.Unordered || !e.Follows(other):
		case other.State == Held && (other.Holder != c || !q.Pipelined):
			return false
		case other.State == Waiting && j < i && !q.Manual:
			return false
		}
	}
	return true
}

func (q *Queue) countReady(c *Consumer) (n int) {
	for i := range c.Sub.Entries {
		if q.ready(c, i) {
			n++
		}
	}
	return n
}

// Dispatch wakes as many idle consumers as there are messages for. Processes
// take turns, so that a repeat meets one that has not seen the message.
func (q *Queue) Dispatch(s *Subscription) {
	for {
		woken := 0
		var next *Consumer
		for _, c := range s.consumers {
			if c.woken {
				woken++
			}
		}
		for _, c := range s.consumers {
			if c.idle && q.countReady(c) > woken && (next == nil || cmp.Or(c.Process.served-next.Process.served, c.served-next.served) < 0) {
				next = c
			}
		}
		if next == nil {
			return
		}
		q.clock++
		next.idle, next.woken, next.served, next.Process.served = false, true, q.clock, q.clock
		next.nudge()
	}
}

// MayOvertake reports whether c is alone and has a choice. Several consumers overtake each other by pausing.
func (q *Queue) MayOvertake(c *Consumer) bool {
	return len(c.Sub.consumers) == 1 && q.countReady(c) > 1
}

// Take ends the wait of c, and starts its turn at up to limit entries. If
// overtake is set, it passes over the first that is ready.
func (q *Queue) Take(c *Consumer, limit int, overtake bool) (taken []*Entry) {
	c.idle, c.woken = false, false
	for i, e := range c.Sub.Entries {
		if len(taken) == limit || !q.ready(c, i) {
			continue
		}
		if overtake {
			overtake = false
			continue
		}
		q.clock++
		e.State, e.Holder, e.Receipt, e.Turns = Held, c, uint64(q.clock), e.Turns+1
		if taken = append(taken, e); !c.Renews {
			q.StartLease(e)
		}
		q.Changed(e, Delivered)
	}
	q.Dispatch(c.Sub)
	return taken
}

// Delivery returns the present turn at e, with a message that the caller may change.
func (e *Entry) Delivery() model.Delivery {
	return model.Delivery{Message: Clone(e.Message), Attempt: e.Charged + 1, Receipt: e.Receipt}
}

// Clone returns a copy of m that shares nothing with it.
func Clone(m model.Message) model.Message {
	m.Payload, m.Headers = bytes.Clone(m.Payload), maps.Clone(m.Headers)
	return m
}

// Find returns the entry of d, if there is one, and whether c still holds it.
func (c *Consumer) Find(d model.Delivery) (named *Entry, holds bool) {
	for _, e := range c.Sub.Entries {
		if e.Holder == c && e.Receipt == d.Receipt {
			return e, true
		}
		if e.ID == d.ID && (named == nil || e.Receipt == d.Receipt) {
			named = e
		}
	}
	return named, false
}

// HoldsAny reports whether c has a message in hand.
func (c *Consumer) HoldsAny() bool {
	return slices.ContainsFunc(c.Sub.Entries, func(e *Entry) bool { return e.Holder == c })
}
