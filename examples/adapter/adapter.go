package adapter

import (
	"context"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// Broker gives each subscription a Queue.
type Broker struct {
	Clock model.Clock
	Lease time.Duration
	subs  sync.Map // by name
}

type subscription struct {
	topic string
	queue *Queue[model.Message]
}

// Subscribe creates the subscription, unless it exists.
func (b *Broker) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	s, _ := b.subs.LoadOrStore(name, subscription{topic, NewQueue[model.Message](b.Clock, b.Lease)})
	return s.(subscription), nil
}

// Publish pushes each message to the subscriptions of its topic.
func (b *Broker) Publish(_ context.Context, msgs ...model.Message) error {
	for _, m := range msgs {
		for _, s := range b.subs.Range {
			if s := s.(subscription); s.topic == m.Topic {
				s.queue.Push(m)
			}
		}
	}
	return nil
}

// Close has nothing to release.
func (*Broker) Close() error { return nil }

func (s subscription) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	m, ticket, err := s.queue.Pop(ctx)
	if err != nil {
		return 0, err
	}
	into[0] = model.Delivery{Message: m, Receipt: ticket}
	return 1, nil
}

func (s subscription) Ack(_ context.Context, ds ...model.Delivery) error {
	errs := make(model.BatchError, len(ds))
	var failed error
	for i, d := range ds {
		if !s.queue.Done(d.Receipt) {
			errs[i], failed = model.ErrStale, errs
		}
	}
	return failed
}

// Nack and Close leave a message to its time-out.
func (subscription) Nack(context.Context, ...model.Delivery) error { return nil }
func (subscription) Close() error                                  { return nil }
