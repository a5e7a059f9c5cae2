package servicecheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/seam"
	"github.com/ackward-dev/ackward/model"
)

// A consumer is a member of a subscription. The world's lock guards it.
type consumer struct {
	in   *Instance
	sub  *subscription
	wake chan struct{}
	// renews marks the consumers of Subscribe, which keep their leases unless a fault stops them.
	renews bool

	idle, woken, closed bool
	served              int
}

func (in *Instance) join(topic, name string) (*consumer, error) {
	w := in.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if in.state() == dead {
		return nil, model.ErrClosed
	}
	s := w.subscription(name)
	var err error
	switch {
	case topic == "" || name == "":
		err = errors.New("a subscription needs a topic and a name")
	case s.topic == "":
		s.topic = topic
		w.run.Record(model.Event{Op: model.OpSubscribe, Topic: topic, Sub: name, Terms: model.Terms{Unordered: true, Effects: model.EffectsAreAcks}})
	case s.topic != topic:
		err = fmt.Errorf("subscription %q belongs to topic %q, and cannot also serve %q", name, s.topic, topic)
	}
	if err != nil {
		w.refuseLocked(err)
		return nil, fmt.Errorf("%w: %w", model.ErrRefused, err)
	}
	c := &consumer{in: in, sub: s, wake: make(chan struct{}, 1)}
	s.consumers = append(s.consumers, c)
	return c, nil
}

func (c *consumer) nudge() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *consumer) Close() error {
	w := c.in.world
	w.mu.Lock()
	defer w.mu.Unlock()
	w.leave(c, false)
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
	me := w.callerOf(w.run.Self(c.in.name, c.sub.name))
	me.receives = true
	// A loop that collects a batch waits here with messages in hand.
	if c.holdsAny() {
		if _, err := c.in.enter(ctx, seam.Step{Op: chaos.OpReceive, Text: "its next receive"}, true); err != nil {
			return 0, err
		}
	}
	for {
		w.mu.Lock()
		if c.idle = !c.closed; c.idle {
			w.dispatch(c.sub)
		} else {
			c.nudge()
		}
		w.mu.Unlock()
		select {
		case <-c.wake:
		case <-ctx.Done():
		}
		me.actor.Pass(chaos.OpWake)
		if n, err := c.take(ctx, me, into); n > 0 || err != nil {
			return n, err
		}
	}
}

func (c *consumer) holdsAny() bool {
	w := c.in.world
	w.mu.Lock()
	defer w.mu.Unlock()
	return !c.renews && slices.ContainsFunc(c.sub.units, func(u *unit) bool { return u.holder == c })
}

// take fills into with what is ready, which may be nothing.
func (c *consumer) take(ctx context.Context, me *caller, into []model.Delivery) (n int, err error) {
	w := c.in.world
	w.mu.Lock()
	// Several consumers overtake each other by pausing.
	choice := len(c.sub.consumers) == 1 && w.countReady(c) > 1
	w.mu.Unlock()
	fault := chaos.None
	if choice {
		fault, _ = me.actor.Ask(chaos.OpReceive, chaos.SetOf(chaos.Overtaken))
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.dispatch(c.sub)
	if c.idle, c.woken = false, false; c.closed || c.in.state() == dead || c.renews && c.in.state() == stopping {
		return 0, model.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	pass := fault == chaos.Overtaken
	for i, u := range c.sub.units {
		if n == len(into) || !w.ready(c, i) {
			continue
		}
		if pass {
			pass = false
			continue
		}
		into[n] = w.deliver(c, u)
		e := u.event(model.OpDeliver, me.actor.Name())
		if n++; n == 1 && fault != chaos.None {
			e.Note = &model.Note{Fault: fault.Phrase()}
		}
		w.run.Record(e)
	}
	return n, nil
}

// holds returns the unit of d, and whether c still holds it. The caller holds mu.
func (c *consumer) holds(d model.Delivery) (*unit, bool) {
	var named *unit
	for _, u := range c.sub.units {
		if u.holder == c && u.receipt == d.Receipt {
			return u, true
		}
		if u.ID == d.ID && (named == nil || u.receipt == d.Receipt) {
			named = u
		}
	}
	return named, false
}

func (c *consumer) Ack(ctx context.Context, ds ...model.Delivery) error {
	w := c.in.world
	return c.settle(ctx, seam.Step{Op: chaos.OpAck, Text: "its ack", Offer: chaos.SetOf(chaos.AckLost)}, model.OpAck, ds, func(u *unit) {
		if u.parked {
			w.bury(u)
		} else {
			w.end(u, done)
		}
		w.dispatch(c.sub)
	})
}

func (c *consumer) Nack(ctx context.Context, ds ...model.Delivery) error {
	w := c.in.world
	// A stop that begins during this call is no reason for it.
	w.mu.Lock()
	for _, d := range ds {
		if u, ok := c.holds(d); ok && !c.renews && ctx.Err() == nil {
			w.judgeCharge(c.in, u)
		}
	}
	w.mu.Unlock()
	return c.settle(ctx, seam.Step{Op: chaos.OpNack, Text: "its nack"}, model.OpNack, ds, func(u *unit) {
		w.takeBack(u, true, w.backoff<<min(u.charged, 5))
	})
}

func (c *consumer) Lease() time.Duration { return c.in.world.lease }

func (c *consumer) Extend(ctx context.Context, ds ...model.Delivery) error {
	w := c.in.world
	return c.settle(ctx, seam.Step{Op: chaos.OpWake, Text: "renewing a lease"}, 0, ds, func(u *unit) {
		// A lease that is renewed for ever would keep a stuck run from ending.
		if u.due = time.Now().Add(w.lease); w.serial || time.Since(w.lastProgress) > w.patience {
			u.due = time.Time{}
		}
	})
}

// settle takes a step, and applies act to those of ds that c still holds. It
// records op, if there is one.
func (c *consumer) settle(ctx context.Context, step seam.Step, op model.Op, ds []model.Delivery, act func(*unit)) error {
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
	if c.closed {
		return model.ErrClosed
	}
	var stale model.BatchError
	for i, d := range ds {
		u, holds := c.holds(d)
		if u != nil && op != 0 {
			e := u.event(op, t.actor.Name())
			if e.Note = (&model.Note{At: t.note.At, Fault: t.note.Fault}); !holds {
				e.Note.Text = "too late"
			} else if op == model.OpNack && u.lastErr != nil && w.run.Narrating() {
				e.Note.Text = u.lastErr.Error()
			}
			w.run.Record(e)
		}
		switch {
		case !holds:
			stale = append(stale, make(model.BatchError, len(ds)-len(stale))...)
			stale[i] = model.ErrStale
		case t.fault == chaos.None:
			act(u)
		case u.due.IsZero():
			u.due = time.Now().Add(w.lease)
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
