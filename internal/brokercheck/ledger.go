package brokercheck

import (
	"bytes"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

// The ledger turns what consumers see into events. The checker knows no clock,
// so it is here that a hold counts as standing only while that is certain.

// A hold is a delivery whose turn has certainly not ended.
type hold struct {
	by      *consumer
	receipt uint64
	until   time.Time
}

// A moment is when a call began: no lease that it brought can have started earlier.
type moment struct {
	tick int64
	time time.Time
}

// surely returns until when a lease that began no earlier than start stands.
// The margin is for a broker that takes a moment to hand a delivery over.
func (w *world) surely(start time.Time) time.Time {
	return start.Add(w.Lease * 9 / 10)
}

// expire ends the holds that match. The caller holds the lock.
func (w *world) expire(sub *subState, match func(*hold) bool) {
	sub.holds = slices.DeleteFunc(sub.holds, func(h hold) bool {
		ends := match(&h)
		if ends {
			w.run.Record(model.Event{Op: model.OpExpire, Sub: sub.name, Receipt: h.receipt, By: h.by.name})
		}
		return ends
	})
}

// unsettle ends every hold, at a fault that may have ended any. The caller holds the lock.
func (w *world) unsettle() {
	w.upsets++
	w.upsetAt = w.nextTick()
	for i := range w.subs {
		w.expire(&w.subs[i], func(*hold) bool { return true })
	}
}

func (c *consumer) asking() moment {
	c.mu.Lock()
	defer c.mu.Unlock()
	return moment{c.nextTick(), c.run.Now()}
}

// receiveFailed notes that an attempt may have been spent unseen.
func (c *consumer) receiveFailed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.upsets++
}

// sent makes the consumer's turns of what the broker has just handed out. They
// count as attempts from now, whether or not they arrive.
func (c *consumer) sent(ds []model.Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.auditKeptHeaders()
	c.turns = c.turns[:0]
	for _, d := range ds {
		d.Message = c.shortened(d.Message)
		t := turn{Delivery: d, message: indexOf(d.ID, len(c.messages))}
		if t.message >= 0 && c.messages[t.message].delay > 0 {
			t.waited = c.run.Now().Sub(c.messages[t.message].firstSent)
		}
		if c.turns = append(c.turns, t); t.message >= 0 {
			c.countAttempt(&c.turns[len(c.turns)-1])
		}
	}
}

// missed records that the consumer's turns were lost on their way. Only this
// tests a lease: after any other fault the message is applied, nacked or closed on.
func (c *consumer) missed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.turns {
		t := &c.turns[i]
		c.about(t, "is sent", chaos.DeliveryLost)
		if t.message < 0 {
			continue
		}
		// On a server a delivery often overtakes its confirm, and the one run has few losses to spare.
		if f := &c.sub.fates[t.message]; f.open() || c.Server != nil && !f.applied {
			c.situations |= leaseNeeded
		}
	}
}

// received records that the consumer's turns have reached it.
func (c *consumer) received(asked moment, f chaos.Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.run.Now()
	c.expire(c.sub, func(h *hold) bool { return !now.Before(h.until) })
	if slices.ContainsFunc(c.sub.holds, func(h hold) bool { return h.by != c }) {
		c.situations |= TwoBusy
	}
	for i := range c.turns {
		t := &c.turns[i]
		c.receipts++
		if t.receipt = c.receipts; c.probing {
			c.probed(t)
			continue
		}
		e := model.Event{Op: model.OpDeliver, ID: t.ID, Sub: c.sub.name, By: c.name, Receipt: t.receipt, Note: c.withMove(noteOf(f), t)}
		f = chaos.None
		if t.message < 0 {
			c.run.Record(e)
			continue
		}
		m, fate := &c.messages[t.message], &c.sub.fates[t.message]
		start := asked.time
		if m.firstSent.After(start) {
			start = m.firstSent
		}
		until := c.surely(start)
		// An ack that a broker accepts from an old turn may have come after it let go of this one.
		shaky := fate.shakyAck > asked.tick && !c.Guarantees.Has(model.StaleAcksRefused)
		e.Held = now.Before(until) && !shaky && !c.upset && c.upsetAt < asked.tick && c.life.ctx.Err() == nil
		c.run.Record(e)
		if e.Held {
			c.sub.holds = append(c.sub.holds, hold{by: c, receipt: t.receipt, until: until})
			fate.lastReceipt = t.receipt
			if len(c.sub.consumers) > 1 {
				c.situations |= rivalWaiting
			}
		}
		c.called(c.subAt, model.OpDeliver, t.message, asked.tick, model.Done)
		c.audit(&t.Delivery, m, fate)
		c.auditHeaders(t, fate)
		c.auditDelay(t, m)
		c.auditLate(t, m, fate)
	}
}

// audit checks a delivery for what the history does not show.
func (c *consumer) audit(d *model.Delivery, m *messageState, f *fate) {
	if f.deliveries > 1 {
		c.situations |= Redelivered
	}
	c.deliveries++
	if d.Topic != m.Topic || m.Topic != c.sub.topic || d.Key != m.Key || !bytes.Equal(d.Payload, m.Payload) {
		c.run.Record(finding(model.Corrupt, d.ID, c.sub.name,
			"%s, on topic %s, got %s changed\npublished: topic %q, key %q, payload %q\nreceived:  topic %q, key %q, payload %.80q",
			c.sub.name, c.sub.topic, d.ID, m.Topic, c.spelled(m.Message).Key, m.Payload, d.Topic, c.spelled(d.Message).Key, d.Payload))
	}
}

// repeated records the network's copy of the deliveries in hand.
func (c *consumer) repeated() {
	for _, t := range c.turns {
		if t.message >= 0 {
			c.run.Record(model.Event{Op: model.OpDeliver, ID: t.ID, Sub: c.sub.name, By: c.name})
		}
	}
}

// renewed moves the holds whose extension was confirmed while they stood.
func (c *consumer) renewed(asked time.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.run.Now()
	for i, t := range c.turns {
		if h := c.holdOf(t); h != nil && now.Before(h.until) && model.OutcomeOf(err, i) == model.Done {
			h.until = c.surely(asked)
		}
	}
}

func (c *consumer) holdOf(t turn) *hold {
	if at := slices.IndexFunc(c.sub.holds, func(h hold) bool { return h.receipt == t.receipt }); at >= 0 {
		return &c.sub.holds[at]
	}
	return nil
}

// settling records acks or nacks as they are sent, and gathers them in c.scratch.
func (c *consumer) settling(verdict model.Op, f chaos.Fault) (began int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.auditKeptHeaders()
	c.scratch = c.scratch[:0]
	for i := range c.turns {
		t := &c.turns[i]
		if t.verdict != verdict {
			continue
		}
		if c.scratch = append(c.scratch, c.delivery(t)); t.message < 0 {
			continue
		}
		if t.sureUntil = (time.Time{}); t.stint > 0 {
			t.settledAt = c.run.Now()
		}
		if h := c.holdOf(*t); h != nil {
			t.sureUntil = h.until
			c.sub.holds = slices.DeleteFunc(c.sub.holds, func(h hold) bool { return h.receipt == t.receipt })
		}
		if verdict == model.OpAck && c.sub.fates[t.message].lastReceipt > t.receipt {
			c.situations |= staleAckSent
		}
		c.run.Record(model.Event{Op: verdict, ID: t.ID, Sub: c.sub.name, By: c.name, Receipt: t.receipt, Note: noteOf(f)})
	}
	return c.nextTick()
}

// settled records the broker's answer to the call that settling prepared.
func (c *consumer) settled(verdict model.Op, began int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, item := c.run.Now(), -1
	for i := range c.turns {
		t := &c.turns[i]
		if t.verdict != verdict {
			continue
		}
		if item++; t.message < 0 {
			continue
		}
		outcome := model.OutcomeOf(err, item)
		if c.life.ctx.Err() != nil {
			outcome = model.Unknown
		}
		f, inTurn := &c.sub.fates[t.message], now.Before(t.sureUntil) && c.upsetAt < began
		if verdict == model.OpNack {
			if outcome == model.Done && inTurn && began > f.revivedAt {
				c.countFailure(t, f)
			}
			continue
		}
		c.called(c.subAt, model.OpAck, t.message, began, outcome)
		if outcome == model.Done {
			if !inTurn {
				f.shakyAck = c.nextTick()
			}
			c.situations |= ackConfirmed
			c.run.Record(model.Event{Op: model.OpAcked, ID: t.ID, Sub: c.sub.name, By: c.name, Receipt: t.receipt})
		}
	}
}
