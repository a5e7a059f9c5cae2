package history

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// Wrap returns a broker that records every call that passes through it to b.
// Its publishes are by the actor by, and its consumers are "by/1", "by/2" and
// so on. Its subscriptions have these terms, except for Declared: those checks
// need to know when a lease ends, which cannot be seen from outside.
//
// The result is a [model.DeadLetterer] and a [model.Delayer], and its consumers
// are [model.Extender]s, if b and its consumers are. Payloads and headers pass
// through unrecorded. Effects are the handler's to [Recorder.Record].
func (r *Recorder) Wrap(b model.Broker, by string, terms model.Terms) model.Broker {
	terms.Declared = 0
	w := &broker{Broker: b, recorder: r, by: by, terms: terms}
	w.letters, _ = b.(model.DeadLetterer)
	later, _ := b.(model.Delayer)
	switch {
	case w.letters != nil && later != nil:
		return struct {
			deadLetterer
			delayer
		}{deadLetterer{w, w.letters}, delayer{w, later}}
	case w.letters != nil:
		return deadLetterer{w, w.letters}
	case later != nil:
		return struct {
			*broker
			delayer
		}{w, delayer{w, later}}
	}
	return w
}

type broker struct {
	model.Broker
	letters   model.DeadLetterer // or nil
	recorder  *Recorder
	by        string
	terms     model.Terms
	consumers atomic.Int64
}

func (b *broker) Subscribe(ctx context.Context, topic, subscription string) (model.Consumer, error) {
	inner, err := b.Broker.Subscribe(ctx, topic, subscription)
	if err != nil {
		return nil, err
	}
	c := &consumer{
		Consumer: inner, sub: b.recorder.sub(subscription, b.letters),
		by: fmt.Sprintf("%s/%d", b.by, b.consumers.Add(1)), ordered: !b.terms.Unordered,
	}
	b.recorder.Record(model.Event{Op: model.OpSubscribe, Topic: topic, Sub: subscription, By: c.by, Terms: b.terms})
	if extender, ok := inner.(model.Extender); ok {
		return struct {
			*consumer
			model.Extender
		}{c, extender}, nil
	}
	return c, nil
}

func (b *broker) Publish(ctx context.Context, msgs ...model.Message) error {
	return b.publish(0, msgs, func() error { return b.Broker.Publish(ctx, msgs...) })
}

// publish records the start of call, and its outcome for each message.
func (b *broker) publish(delay time.Duration, msgs []model.Message, call func() error) error {
	events := make([]model.Event, len(msgs))
	latest := map[[2]string]string{}
	for i, m := range msgs {
		events[i] = model.Event{Op: model.OpPublish, ID: m.ID, Key: m.Key, Topic: m.Topic, By: b.by, Delay: delay}
		if key := [2]string{m.Topic, m.Key}; m.Key != "" && len(msgs) > 1 && delay == 0 {
			events[i].After, latest[key] = latest[key], m.ID
		}
	}
	// A message without an id is refused, and has no name to go by in a history.
	b.recorder.Record(slices.DeleteFunc(events, unnamed)...)
	err := call()
	events = events[:0]
	for i, m := range msgs {
		switch model.OutcomeOf(err, i) {
		case model.Done:
			events = append(events, model.Event{Op: model.OpConfirm, ID: m.ID, By: b.by})
		case model.Refused:
			events = append(events, model.Event{Op: model.OpRefuse, ID: m.ID, By: b.by})
		}
	}
	b.recorder.Record(slices.DeleteFunc(events, unnamed)...)
	return err
}

func unnamed(e model.Event) bool { return e.ID == "" }

type delayer struct {
	recorded *broker
	inner    model.Delayer
}

func (d delayer) PublishAfter(ctx context.Context, delay time.Duration, msgs ...model.Message) error {
	return d.recorded.publish(max(delay, 0), msgs, func() error { return d.inner.PublishAfter(ctx, delay, msgs...) })
}

type deadLetterer struct {
	*broker
	model.DeadLetterer
}

func (b deadLetterer) Revive(ctx context.Context, subscription string, ids ...string) error {
	return b.recorder.sub(subscription, b.letters).revive(ctx, b.by, ids)
}

type consumer struct {
	model.Consumer
	sub     *recordedSub
	by      string
	ordered bool
}

func (c *consumer) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	n, err := c.Consumer.Receive(ctx, into)
	if c.ordered {
		c.sub.received(ctx, into[:n])
	}
	c.record(model.OpDeliver, into[:n])
	return n, err
}

func (c *consumer) Ack(ctx context.Context, ds ...model.Delivery) error {
	c.record(model.OpAck, ds)
	c.sub.acked(ds)
	return c.Consumer.Ack(ctx, ds...)
}

func (c *consumer) Nack(ctx context.Context, ds ...model.Delivery) error {
	c.record(model.OpNack, ds)
	return c.Consumer.Nack(ctx, ds...)
}

func (c *consumer) record(op model.Op, ds []model.Delivery) {
	events := make([]model.Event, len(ds))
	for i, d := range ds {
		events[i] = model.Event{Op: op, ID: d.ID, Sub: c.sub.name, By: c.by}
	}
	c.sub.recorder.Record(events...)
}
