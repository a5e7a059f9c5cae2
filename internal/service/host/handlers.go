package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

var (
	handleStep  = seam.Step{Op: chaos.OpHandle, Text: "handling it"}
	errInjected = errors.New("injected failure")
)

// Subscribe runs h on consumers that behave as well as any can.
func (in *Instance) Subscribe(topic, name string, h model.Handler) {
	w := in.world
	if h == nil {
		w.refuse(fmt.Errorf("subscription %q has no handler", name))
		return
	}
	for range w.spec.Queue.Consumers {
		c, err := in.join(topic, name, true)
		if err != nil {
			return
		}
		w.run.Go(w.name(name, true), func(a *engine.Actor) {
			defer c.Close()
			var into [1]model.Delivery
			me := w.callerOf(a)
			for me.recovers = true; ; {
				if _, err := c.Receive(context.Background(), into[:]); err != nil || !in.admit() {
					return
				}
				c.process(me, into[0], h)
			}
		})
	}
}

func (c *consumer) process(me *caller, d model.Delivery, h model.Handler) {
	in, w := c.in, c.in.world
	defer in.dismiss()
	w.mu.Lock()
	e, _ := c.member.Find(d)
	w.mu.Unlock()
	// The story places a crash here, or at the ack, with the message.
	about := context.WithValue(context.Background(), attemptKey{}, &attempt{unit: unitOf(e)})
	if _, err := in.enter(about, handleStep, true); err != nil {
		return
	}
	ctx, cancel := context.WithCancel(in.Context)
	settle := c.Ack
	if in.handle(ctx, me, &attempt{unit: unitOf(e), cancel: cancel}, h, d.Message) != nil {
		settle = c.Nack
	}
	_ = settle(about, d) // the message comes again
}

// Track wraps the handler of a loop of the service's own.
func (in *Instance) Track(name string, h model.Handler) model.Handler {
	w := in.world
	w.mu.Lock()
	sub := w.queue.Subscription(name)
	w.tracked[sub] = true
	w.mu.Unlock()
	step := handleStep
	step.Offer = chaos.SetOf(chaos.HandlerError, chaos.HandlerSlow, chaos.HandlerPanic)
	return func(ctx context.Context, m model.Message) error {
		u := w.transport.inHand(in, sub, m)
		if u == nil {
			w.refuse(fmt.Errorf("env.Track names subscription %q, which has not delivered %q", name, m.ID))
			return errInjected
		}
		me := w.callerOf(w.run.Self(in.name, name+u.Label))
		me.actor.Pass(chaos.OpWake)
		return in.handle(ctx, me, &attempt{unit: u}, func(ctx context.Context, m model.Message) error {
			t, err := in.enter(context.WithoutCancel(ctx), step, true)
			if err != nil {
				return err
			}
			if t.fault != chaos.None {
				t.note.Text = "handles " + u.Label
				t.record(model.Event{Op: model.OpStep})
			}
			switch t.fault {
			case chaos.HandlerError:
				return errInjected
			case chaos.HandlerSlow:
				// Long enough for whatever waits behind it to use up its attempts.
				t.ctx = ctx
				if err := t.stall(time.Duration(w.spec.Queue.MaxAttempts)*w.lease + w.backoff); err != nil {
					return err
				}
			}
			return h(ctx, m)
		}, m)
	}
}
