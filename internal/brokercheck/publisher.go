package brokercheck

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

var errInjected = errors.New("an injected fault")

// A publisher sends its share of the messages in batches, and repeats each
// batch until it is confirmed before it sends the next.
type publisher struct {
	*world
	actor  *engine.Actor
	number int
	// batch holds the messages still to be confirmed, and index their numbers.
	batch []model.Message
	index []int
}

func (w *world) publish(a *engine.Actor, n int) {
	defer w.publishing.Add(-1)
	early := int32(w.earlySubs())
	a.Await(func() bool { return w.subscribed.Load() >= early })
	p := publisher{world: w, actor: a, number: n, batch: make([]model.Message, 0, w.load.Batch), index: make([]int, 0, w.load.Batch)}
	first, stride := n, w.load.Publishers
	if w.load.Echo {
		first, stride = 0, 1
	}
	for next := first; next < w.load.Messages && (w.load.Lifelike || w.load.Awkward || !w.enough.Load()) && !w.over(); {
		for ; next < w.load.Messages && len(p.batch) < w.load.Batch; next += stride {
			if w.load.Echo && w.tooLateToEcho(next) {
				continue
			}
			if len(p.batch) > 0 && w.messages[next].delay != w.messages[p.index[0]].delay {
				break // a call has one delay
			}
			p.batch, p.index = append(p.batch, w.lend(next)), append(p.index, next)
		}
		for failures := 0; len(p.batch) > 0; failures++ {
			l := w.up(a)
			if l == nil {
				return
			}
			if err := p.attempt(l); len(p.batch) > 0 && (failures > 0 || !w.load.Eager) {
				w.backOff(a, failures, "", err)
			}
			if len(p.batch) > 0 && w.load.mayReject(p.index[0]) {
				p.rejected(failures + 1)
			}
		}
		if w.load.Paced {
			a.Sleep(w.Lease / 16)
		}
		if w.load.Lockstep {
			a.Await(func() bool { return int(w.unsettled.Load()) <= w.load.Slack })
		}
	}
}

// lend returns message n as the broker gets it.
func (w *world) lend(n int) model.Message {
	state := &w.messages[n]
	m := state.Message
	if m.Payload = state.lent; m.Headers != nil {
		m.Headers = maps.Clone(m.Headers)
	}
	return m
}

// tooLateToEcho keeps the promise that an id is repeated within sixty leases, with room for retries.
func (w *world) tooLateToEcho(n int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := &w.messages[n]
	return m.confirmedTick != 0 && w.run.Now().Sub(m.firstSent) > 30*w.Lease
}

// attempt publishes the batch once, and leaves in it what must be sent again.
func (p *publisher) attempt(l *life) error {
	offer := chaos.SetOf(chaos.PublishLost)
	if len(p.batch) > 1 {
		offer = offer.With(chaos.BatchPartial)
	}
	f, arg := p.actor.Step(chaos.OpPublish, offer)
	reached := len(p.batch)
	switch f {
	case chaos.PublishLost:
		reached = 0
	case chaos.BatchPartial:
		reached = 1 + int(arg)%(reached-1)
	}
	began := p.sending(f)
	err := errInjected
	if reached > 0 {
		ctx, cancel := p.callContext(l.ctx)
		p.inPublish.Add(1)
		err = publishAfter(ctx, l.client(p.number), p.messages[p.index[0]].delay, p.spelledAll(p.batch[:reached]))
		p.inPublish.Add(-1)
		cancel()
	}
	// A dead broker's last words reach nobody.
	if l.ctx.Err() != nil {
		err = errInjected
	}

	offer = chaos.SetOf(chaos.PublisherCrash)
	if err == nil {
		p.hintConfirm()
		offer = offer.With(chaos.ConfirmLost).Union(p.crashOffer())
		if p.load.Consumers > 1 {
			// Here a consumer's leaving can race with the wake-up that was meant for it.
			offer = offer.With(chaos.ConsumerLeave)
		}
	}
	after, arg := p.actor.Step(chaos.OpConfirm, offer)
	heard := after != chaos.ConfirmLost && after != chaos.PublisherCrash && f != chaos.BatchPartial
	p.returned(began, reached, err, heard)
	switch after {
	case chaos.ConfirmLost:
		p.tell(p.actor.Name(), "", after)
	case chaos.PublisherCrash:
		// Its successor does not know what it was sending.
		p.run.Record(model.Event{Op: model.OpCrash, By: p.actor.Name(), Note: noteOf(after)})
		p.batch, p.index = p.batch[:0], p.index[:0]
	case chaos.ConsumerLeave:
		p.dismiss(arg)
	default:
		p.maybeCrash(after, arg)
	}
	return err
}

// sending records the start of a publish, and returns its tick.
func (p *publisher) sending(f chaos.Fault) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	tick := p.nextTick()
	for i, m := range p.batch {
		state := &p.messages[p.index[i]]
		e := model.Event{Op: model.OpPublish, ID: m.ID, Key: m.Key, Topic: m.Topic, By: p.actor.Name(), Delay: state.delay}
		if i == len(p.batch)-1 {
			e.Note = noteOf(f)
		}
		for _, earlier := range p.batch[:i] {
			if state.orderKey() != "" && earlier.Key == m.Key && earlier.Topic == m.Topic {
				e.After = earlier.ID
			}
		}
		if state.sentTick == 0 {
			state.sentTick, state.firstSent = tick, p.run.Now()
		}
		state.copies++
		p.run.Record(e)
	}
	return tick
}

// returned records what came of a publish that got through for the first
// reached messages, and takes those that are finished out of the batch.
func (p *publisher) returned(began int64, reached int, err error, heard bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	kept := 0
	for i, m := range p.batch {
		n, state := p.index[i], &p.messages[p.index[i]]
		p.compareHeaders(n, m.Headers, p.actor.Name(), "the broker changed the map of headers that %s had passed with %s", "")
		outcome := model.Unknown
		if i < reached {
			outcome = model.OutcomeOf(err, i)
			p.called(-1, model.OpPublish, n, began, outcome)
		}
		if outcome == model.Done {
			if state.stored++; state.stored > 1 {
				p.situations |= publishRepeated
			}
			if p.load.Lifelike || p.load.Awkward {
				p.noteAccepted(n)
			}
		}
		switch {
		case outcome == model.Done && heard:
			p.confirm(n, p.actor.Name())
			continue
		case outcome == model.Refused:
			state.copies--
			p.situations |= PublishRefused
			p.run.Record(model.Event{Op: model.OpRefuse, ID: m.ID, By: p.actor.Name()})
			if p.load.Impatient && p.confirms.Load() > 0 {
				continue
			}
		}
		p.batch[kept], p.index[kept] = m, n
		kept++
	}
	p.batch, p.index = p.batch[:kept], p.index[:kept]
}

func (w *world) confirm(n int, by string) {
	m := &w.messages[n]
	m.confirmedTick = cmp.Or(m.confirmedTick, w.tick)
	w.confirms.Add(1)
	if w.progress++; n+1 == w.load.Distant {
		return // a confirm in the history would make it owed
	}
	w.run.Record(model.Event{Op: model.OpConfirm, ID: m.ID, By: by})
	for i := range w.subs {
		if sub := &w.subs[i]; sub.topic == m.Topic && sub.since != 0 && sub.since < m.sentTick {
			w.change(&sub.fates[n], func() { sub.fates[n].owed = true })
		}
	}
}

// dismiss makes one of the first subscription's consumers leave.
func (w *world) dismiss(which uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	present := slices.DeleteFunc(slices.Clone(w.subs[0].consumers), func(c *consumer) bool { return c.present == nil })
	if len(present) > 0 {
		c := present[int(which)%len(present)]
		c.dismissed = true
		c.present.Cancel()
	}
}
