package brokercheck

import (
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

var (
	handlerFaults = chaos.SetOf(chaos.HandlerError, chaos.HandlerSlow, chaos.ConsumerCrash, chaos.ConsumerLeave, chaos.ConsumerJoin)
	ackFaults     = chaos.SetOf(chaos.AckLost, chaos.AckDelayed, chaos.AckRepeated, chaos.ConsumerCrash)
)

// handleAll gives each turn its verdict.
func (c *consumer) handleAll() ending {
	offer := handlerFaults
	if _, ok := c.handle.(model.Extender); ok {
		offer = offer.With(chaos.HandlerRenews)
	}
	for i := range c.turns {
		t := &c.turns[i]
		if t.verdict = model.OpAck; t.message < 0 {
			continue
		}
		c.hintHandling(t)
		f, arg := c.actor.Step(chaos.OpHandle, offer.Union(c.crashOffer()))
		switch f {
		case chaos.ConsumerCrash:
			return c.crashed(arg)
		case chaos.ConsumerLeave:
			return leaves
		case chaos.ConsumerJoin:
			c.join(c.subAt)
		case chaos.HandlerSlow:
			c.about(t, "works on", f)
			c.actor.Sleep(c.pastLease())
		case chaos.HandlerRenews:
			c.about(t, "works on", f)
			c.renewSlowly()
		case chaos.HandlerError:
			c.about(t, "works on", f)
		default:
			c.maybeCrash(f, arg)
		}
		// A message must not go ahead of one of its key that has just failed.
		behindFailure := slices.ContainsFunc(c.turns[:i], func(e turn) bool {
			return e.verdict == model.OpNack && e.Key != "" && e.Key == t.Key
		})
		if f == chaos.HandlerError || behindFailure || !c.apply(t) {
			t.verdict = model.OpNack
		}
	}
	return goOn
}

// about adds a line on a message to the story.
func (c *consumer) about(t *turn, verb string, f chaos.Fault) {
	note := noteOf(f)
	if c.run.Narrating() {
		note = &model.Note{Text: verb + " " + t.ID, Fault: f.Phrase()}
	}
	c.run.Record(model.Event{Op: model.OpStep, ID: t.ID, Sub: c.sub.name, By: c.name, Note: note})
}

func (c *consumer) crashed(variant uint32) ending {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.run.Record(model.Event{Op: model.OpCrash, By: c.name, Note: noteOf(chaos.ConsumerCrash)})
	c.expire(c.sub, func(h *hold) bool { return h.by == c })
	if !c.Guarantees.Has(model.Leases) {
		return reconnect
	}
	return [...]ending{vanishes, reconnect, vanishesForGood}[variant%3]
}

// apply gives the message its effect unless it has had it, and reports whether
// the handler succeeded.
func (c *consumer) apply(t *turn) bool {
	c.mu.Lock()
	poisoned := c.load.poisonous(t.message) && !c.cured
	overtakes := !poisoned && c.overtakes(t.message)
	c.mu.Unlock()
	if poisoned {
		return false
	}
	// Overtaking is right if the earlier message is dead, and the history must say so first.
	for failures := 0; overtakes && !c.over(); failures++ {
		err := c.inspect(c.actor, c.sub)
		if overtakes = err != nil; overtakes {
			c.backOff(c.actor, failures, "", err)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if f := &c.sub.fates[t.message]; !f.applied {
		c.change(f, func() { f.applied = true })
		c.situations |= TookEffect
		c.run.Record(model.Event{Op: model.OpEffect, ID: t.ID, Sub: c.sub.name, By: c.name})
	}
	return true
}

// overtakes reports whether a message of n's key that was sent no later than n
// has not been seen to finish.
func (c *consumer) overtakes(n int) (ahead bool) {
	m := &c.messages[n]
	if m.orderKey() == "" || c.sub.fates[n].applied || !c.Guarantees.Has(model.Ordered) {
		return false
	}
	for i := range c.messages {
		earlier, f := &c.messages[i], &c.sub.fates[i]
		if earlier.sentTick == 0 || earlier.sentTick > m.sentTick || earlier.sentTick == m.sentTick && i >= n || earlier.orderKey() != m.Key || earlier.Topic != m.Topic {
			continue
		}
		c.situations |= keyFollowed
		ahead = ahead || !f.applied && !f.wasDead && earlier.copies > 0
	}
	return ahead
}

// renewSlowly works for longer than a lease, and renews it in good time.
func (c *consumer) renewSlowly() {
	for range 3 {
		c.actor.Sleep(c.Lease / 2)
		c.scratch = c.scratch[:0]
		for _, t := range c.turns {
			c.scratch = append(c.scratch, c.delivery(&t))
		}
		asked := c.run.Now()
		ctx, cancel := c.callContext(c.life.ctx)
		err := c.handle.(model.Extender).Extend(ctx, c.scratch...)
		cancel()
		c.renewed(asked, err)
	}
}

// settleAll acks what succeeded and nacks the rest. Repeats reach the broker by
// the same line as first tries, or the search would take them for rare code.
func (c *consumer) settleAll(deliveredTwice bool) ending {
	for round, verdict := range [...]model.Op{model.OpAck, model.OpNack, model.OpAck} {
		f, arg := chaos.None, uint32(0)
		switch isCopy := round == 2; {
		case isCopy && deliveredTwice: // The copy finds its work done, and is settled with the same receipt.
			c.repeated()
		case isCopy, !slices.ContainsFunc(c.turns, func(t turn) bool { return t.verdict == verdict }):
			continue
		case verdict == model.OpAck:
			f, arg = c.actor.Step(chaos.OpAck, ackFaults)
		default:
			f, arg = c.actor.Step(chaos.OpNack, chaos.SetOf(chaos.AckDelayed))
		}
		tries := []chaos.Fault{f}
		switch f {
		case chaos.ConsumerCrash:
			return c.crashed(arg)
		case chaos.AckDelayed:
			c.actor.Sleep(c.pastLease())
		case chaos.AckRepeated:
			tries = []chaos.Fault{f, chaos.None}
		}
		for _, f := range tries {
			c.send(verdict, f)
		}
		if f == chaos.AckLost && c.afterLoss() != goOn {
			return reconnect
		}
	}
	return goOn
}

// send settles, in one call, the turns that have this verdict.
func (c *consumer) send(verdict model.Op, f chaos.Fault) {
	began := c.settling(verdict, f)
	if len(c.scratch) == 0 || f == chaos.AckLost {
		return
	}
	ctx, cancel := c.callContext(c.life.ctx)
	defer cancel()
	var err error
	if verdict == model.OpAck {
		err = c.handle.Ack(ctx, c.scratch...)
	} else {
		err = c.handle.Nack(ctx, c.scratch...)
	}
	if c.settled(verdict, began, err); verdict == model.OpNack {
		c.lookForEarlyDeath()
	}
}
