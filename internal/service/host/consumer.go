package host

import (
	"context"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/service/queue"
	"github.com/ackward-dev/ackward/model"
)

// A consumer is a member of a subscription, whose calls are steps.
type consumer struct {
	in     *Instance
	member *queue.Consumer
}

// join adds a consumer. One that renews keeps its leases unless a fault stops it.
func (in *Instance) join(topic, name string, renews bool) (*consumer, error) {
	w := in.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if in.state() == dead {
		return nil, model.ErrClosed
	}
	first := w.queue.Subscription(name).Topic == ""
	member, err := w.queue.Join(&in.process, topic, name)
	if err != nil {
		w.refuseLocked(err)
		return nil, fmt.Errorf("%w: %w", model.ErrRefused, err)
	}
	if member.Renews, w.ledger.OwnLoop = renews, w.ledger.OwnLoop || !renews; first {
		w.run.Record(model.Event{Op: model.OpSubscribe, Topic: topic, Sub: name, Terms: model.Terms{Unordered: true, Effects: model.EffectsAreAcks}})
	}
	return &consumer{in, member}, nil
}

func (c *consumer) Close() error {
	w := c.in.world
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue.Leave(c.member, false)
	return nil
}

func (c *consumer) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	if len(into) == 0 {
		return 0, fmt.Errorf("%w: no room for a message", model.ErrRefused)
	}
	w := c.in.world
	if c.in.state() == dead {
		_, err := c.in.enter(ctx, seam.Step{}, true)
		return 0, fmt.Errorf("%w: %w", model.ErrClosed, err)
	}
	me := w.callerOf(w.run.Self(c.in.name, c.member.Sub.Name))
	me.receives = true
	// A loop that collects a batch waits here with messages in hand.
	w.mu.Lock()
	collects := !c.member.Renews && c.member.HoldsAny()
	if w.mu.Unlock(); collects {
		if _, err := c.in.enter(ctx, seam.Step{Op: chaos.OpReceive, Text: "its next receive"}, true); err != nil {
			return 0, err
		}
	}
	for {
		w.mu.Lock()
		w.queue.Await(c.member)
		w.mu.Unlock()
		select {
		case <-c.member.Wake:
		case <-ctx.Done():
		}
		me.actor.Pass(chaos.OpWake)
		if n, err := c.take(ctx, me, into); n > 0 || err != nil {
			return n, err
		}
	}
}

// take fills into with what is ready, which may be nothing.
func (c *consumer) take(ctx context.Context, me *caller, into []model.Delivery) (int, error) {
	w := c.in.world
	w.mu.Lock()
	choice := w.queue.MayOvertake(c.member)
	w.mu.Unlock()
	fault := chaos.None
	if choice {
		fault, _ = me.actor.Ask(chaos.OpReceive, chaos.SetOf(chaos.Overtaken))
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	err := ctx.Err()
	if c.member.Closed || c.in.state() == dead || c.member.Renews && c.in.state() == stopping {
		err = model.ErrClosed
	}
	if err != nil {
		into = nil
	}
	taken := w.queue.Take(c.member, len(into), fault == chaos.Overtaken)
	for i, entry := range taken {
		e := unitOf(entry).event(model.OpDeliver, me.actor.Name())
		if into[i] = entry.Delivery(); i == 0 && fault != chaos.None {
			e.Note = &model.Note{Fault: fault.Phrase()}
		}
		w.run.Record(e)
	}
	return len(taken), err
}

func (c *consumer) Ack(ctx context.Context, ds ...model.Delivery) error {
	return c.settle(ctx, seam.Step{Op: chaos.OpAck, Text: "its ack", Offer: chaos.SetOf(chaos.AckLost)}, model.OpAck, ds, c.in.world.queue.Ack)
}

func (c *consumer) Nack(ctx context.Context, ds ...model.Delivery) error {
	w := c.in.world
	// A stop that begins during this call is no reason for it.
	w.mu.Lock()
	for _, d := range ds {
		if e, ok := c.member.Find(d); ok && !c.member.Renews && ctx.Err() == nil {
			c.in.judgeCharge(unitOf(e))
		}
	}
	w.mu.Unlock()
	return c.settle(ctx, seam.Step{Op: chaos.OpNack, Text: "its nack"}, model.OpNack, ds, w.queue.Nack)
}

func (c *consumer) Lease() time.Duration { return c.in.world.lease }

func (c *consumer) Extend(ctx context.Context, ds ...model.Delivery) error {
	w := c.in.world
	return c.settle(ctx, seam.Step{Op: chaos.OpWake, Text: "renewing a lease"}, 0, ds, func(e *queue.Entry) {
		// A lease that is renewed for ever would keep a stuck run from ending.
		if e.Due = (time.Time{}); time.Since(w.activity.lastProgress) <= w.patience {
			w.queue.StartLease(e)
		}
	})
}

// settle takes a step, and applies act to those of ds that c still holds. It
// records op, if there is one.
func (c *consumer) settle(ctx context.Context, step seam.Step, op model.Op, ds []model.Delivery, act func(*queue.Entry)) error {
	w := c.in.world
	if len(ds) == 0 {
		return nil
	}
	t, err := c.in.enter(ctx, step, true)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if c.member.Closed {
		return model.ErrClosed
	}
	var stale model.BatchError
	for i, d := range ds {
		entry, holds := c.member.Find(d)
		if entry != nil && op != 0 {
			u := unitOf(entry)
			e := u.event(op, t.actor.Name())
			if e.Note = (&model.Note{At: t.note.At, Fault: t.note.Fault}); !holds {
				e.Note.Text = "too late"
			} else if op == model.OpNack && u.LastErr != nil && w.run.Narrating() {
				e.Note.Text = u.LastErr.Error()
			}
			w.run.Record(e)
		}
		switch {
		case !holds:
			stale = append(stale, make(model.BatchError, len(ds)-len(stale))...)
			stale[i] = model.ErrStale
		case t.fault == chaos.None:
			act(entry)
		case entry.Due.IsZero():
			w.queue.StartLease(entry)
		}
	}
	switch {
	case t.fault != chaos.None:
		return seam.ErrTimeout
	case len(stale) == 1:
		return stale[0]
	case stale != nil:
		return stale
	}
	return nil
}
