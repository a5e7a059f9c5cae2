package model

import (
	"cmp"
	"slices"
	"strings"
)

// A Checker judges a history one event at a time, in time and memory that grow
// in step with it. The zero value is ready to use. It is not safe for
// concurrent use.
//
// Add only takes note of what happened. The rules run in Result, because a
// later line can change what an earlier one means: a publish may follow its
// delivery, and a first effect turns acks back into mere acks.
type Checker struct {
	// Retire keeps memory flat in an endless run, by forgetting messages that
	// are confirmed and have taken effect wherever they are owed.
	//
	// Their ids are remembered as ranges, so only ids that end in a decimal
	// counter, such as "p3-1041", are retired. A late event for one is judged
	// as usual or makes the verdict inconclusive; it never hides a violation.
	// Nothing is retired once a delivery is checked for [Terms.Declared].
	Retire bool

	// Before, if not nil, reports whether the event at position i certainly
	// happened before the one at j > i. It is for a history merged from
	// several clocks: an order that it does not vouch for proves nothing.
	Before func(i, j int) bool

	now, drained pos // the last event, and the last drained
	ledger
	subNames, topicNames names
	subs                 []subscription // row for row with subNames
	owed                 [][]claim      // row for row with topicNames
	findings             []finding
	holds                holds
	retired              retired
	judgement
}

type subscription struct {
	Terms
	declared, hasEffects bool
	redelivered          int
	// past counts the messages that were retired, and pastEffects those of
	// them that took effect here, by ack if pastByAck.
	past        Counts
	pastEffects int
	pastByAck   bool

	group ref // scratch of the order rule
}

// A claim is a subscription's right to the messages of one topic.
type claim struct {
	sub   ref
	since pos
}

type finding struct {
	at              pos
	kind            Kind
	id, sub, detail string
	late            bool // not an OpFinding, but a retired message's second effect
}

// byAck reports whether acks stand in for effects.
func (s *subscription) byAck() bool {
	return s.Effects == EffectsAreAcks || s.Effects == EffectsIfAny && !s.hasEffects
}

// Check judges a whole history.
func Check(history []Event) Result {
	var c Checker
	c.Add(history...)
	return c.Result()
}

// Reset empties the history and keeps the memory for the next one. Retire and
// Before stay as they are.
func (c *Checker) Reset() {
	c.now, c.drained = 0, 0
	c.forget()
	c.subNames.reset()
	c.topicNames.reset()
	c.subs, c.owed, c.findings = c.subs[:0], c.owed[:0], c.findings[:0]
	c.holds.reset()
	c.retired.reset()
}

// Add appends events to the history.
func (c *Checker) Add(events ...Event) {
	for i := range events {
		e := &events[i]
		c.now++
		switch e.Op {
		case OpSubscribe:
			c.subscribe(e)
		case OpPublish, OpConfirm, OpRefuse:
			c.addPublisherEvent(e)
		case OpDeliver, OpEffect, OpAck, OpDead, OpRevive:
			c.addConsumerEvent(e)
		case OpNack, OpExpire, OpAcked:
			c.settleTurn(e)
		case OpCrash:
			c.holds.crash(e.By, c.now)
		case OpDrained:
			c.drained = c.now
		case OpFinding:
			f := finding{at: c.now, kind: Invariant, id: strings.Clone(e.ID), sub: strings.Clone(e.Sub)}
			if e.Note != nil {
				f.kind, f.detail = cmp.Or(e.Note.Kind, f.kind), e.Note.Text
			}
			c.findings = append(c.findings, f)
		}
		if c.Retire && c.messages.len >= max(retireBatch, c.retired.next) {
			c.retireSettled()
		}
	}
}

func (c *Checker) sub(name string) (ref, *subscription) {
	r := c.subNames.intern(name)
	if int(r) > len(c.subs) {
		c.subs = append(c.subs, subscription{})
	}
	return r, &c.subs[r-1]
}

func (c *Checker) topic(name string) ref {
	r := c.topicNames.intern(name)
	if int(r) > len(c.owed) {
		var claims *[]claim
		c.owed, claims = extend(c.owed)
		*claims = (*claims)[:0]
	}
	return r
}

// message returns the row of id, or zero if the message was retired.
func (c *Checker) message(id string) ref {
	r, hash := c.ids.find(id)
	if r != 0 || c.retired.has(id) {
		return r
	}
	c.ids.add(id, hash)
	return c.messages.add(message{})
}

// subscribe adds to what earlier lines declared, so that a consumer that joins
// with a bare subscribe takes nothing back.
func (c *Checker) subscribe(e *Event) {
	r, sub := c.sub(e.Sub)
	sub.Unordered = sub.Unordered || e.Terms.Unordered
	sub.Effects = cmp.Or(e.Terms.Effects, sub.Effects)
	sub.Declared |= e.Terms.Declared & (AcksStick | Exclusive | StaleAcksRefused | Dedup)
	topic := c.topic(e.Topic)
	claims := &c.owed[topic-1]
	if !sub.declared || !slices.ContainsFunc(*claims, func(cl claim) bool { return cl.sub == r }) {
		*claims = append(*claims, claim{r, c.now})
	}
	sub.declared = true
}

func (c *Checker) addPublisherEvent(e *Event) {
	r := c.message(e.ID)
	if r == 0 {
		return // it was confirmed, and no later call changes that
	}
	m := c.messages.at(r)
	switch e.Op {
	case OpPublish:
		c.publish(e, r, m)
	case OpConfirm:
		first(&m.confirmed, c.now)
	default:
		m.copies--
		put(&c.refused, r, c.now)
	}
}

func (c *Checker) publish(e *Event, r ref, m *message) {
	var after ref
	if e.After != "" {
		after = c.message(e.After)
	}
	switch {
	case !m.possible():
		m.after = after
		if r <= c.retired.kept && (m.slot != 0 || m.confirmed != 0) {
			c.retired.blind = true // its past may be out of order with a retired message
		}
	case m.after != 0 && m.after != after && c.messages.at(m.after).confirmed == 0:
		// Sent again without its predecessor, it may rightly arrive first.
		m.after = 0
	}
	m.copies++
	if first(&m.published, c.now) {
		m.lane = c.lane(c.topic(e.Topic), e.Key)
	}
	if e.Delay > 0 {
		m.lane = c.lane(*c.lanes.at(m.lane), "")
		put(&c.delayed, r, true)
	}
}

func (c *Checker) addConsumerEvent(e *Event) {
	if e.Op == OpAck {
		c.settleTurn(e)
		if e.ID == "" && e.Receipt != 0 {
			return
		}
	}
	subRef, sub := c.sub(e.Sub)
	sub.hasEffects = sub.hasEffects || e.Op == OpEffect
	m := c.message(e.ID)
	if m == 0 {
		c.addLate(e, subRef)
		return
	}
	r := c.slot(m, subRef)
	s := c.slots.at(r)
	switch e.Op {
	case OpDeliver:
		if !first(&s.delivered, c.now) {
			sub.redelivered++
		}
		if sub.Declared != 0 {
			c.holds.begin(e, m, r, subRef, c.now)
		}
	case OpAck:
		first(&s.ack, c.now)
	case OpEffect:
		if !first(&s.effect, c.now) {
			t := c.troubles[r]
			first(&t.again, c.now)
			put(&c.troubles, r, t)
		}
	case OpDead:
		t := c.troubles[r]
		first(&t.firstDead, c.now)
		t.lastDead = c.now
		put(&c.troubles, r, t)
	default:
		t := c.troubles[r]
		t.revived = c.now
		put(&c.troubles, r, t)
	}
}

// before reports whether the history proves that a happened before b.
func (c *Checker) before(a, b pos) bool {
	return a < b && (c.Before == nil || c.Before(int(a-1), int(b-1)))
}

// effectOf returns when a slot's message first took effect.
func (c *Checker) effectOf(r ref) pos {
	if r == 0 {
		return 0
	}
	s := c.slots.at(r)
	if c.subs[s.sub-1].byAck() {
		return s.ack
	}
	return s.effect
}
