package inproc

import (
	"context"
	"errors"
	"sync"
	"time"

	"gocloud.dev/pubsub"
	"gocloud.dev/pubsub/mempubsub"

	"github.com/ackward-dev/ackward/model"
)

// GoCloud returns a broker on gocloud's mempubsub, with lease as its ack deadline.
func GoCloud(lease time.Duration) model.Broker {
	g := &goCloud{lease: lease}
	g.life, g.end = context.WithCancel(context.Background())
	return g
}

type goCloud struct {
	lease  time.Duration
	life   context.Context
	end    context.CancelFunc
	topics sync.Map // of *pubsub.Topic, for those that have a subscription
	subs   subscriptions[*pubsub.Subscription]
}

func (g *goCloud) Publish(ctx context.Context, msgs ...model.Message) error {
	if g.life.Err() != nil {
		return model.ErrClosed
	}
	for _, m := range msgs {
		if topic, ok := g.topics.Load(m.Topic); ok {
			sent := &pubsub.Message{Body: m.Payload, Metadata: map[string]string{"": pack(m)}}
			if err := topic.(*pubsub.Topic).Send(ctx, sent); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *goCloud) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	if g.life.Err() != nil {
		return nil, model.ErrClosed
	}
	source, err := g.subs.join(topic, name, func() (*pubsub.Subscription, error) {
		t, _ := g.topics.LoadOrStore(topic, mempubsub.NewTopic())
		return mempubsub.NewSubscription(t.(*pubsub.Topic), g.lease), nil
	})
	if err != nil {
		return nil, err
	}
	return &goCloudConsumer{newHand(g.life, (*pubsub.Message).Ack, (*pubsub.Message).Nack), topic, source}, nil
}

func (g *goCloud) Close() (err error) {
	g.subs.mu.Lock()
	defer g.subs.mu.Unlock()
	if g.life.Err() != nil {
		return nil
	}
	g.end()
	for _, sub := range g.subs.byName {
		err = errors.Join(err, sub.source.Shutdown(context.Background()))
	}
	for _, topic := range g.topics.Range {
		err = errors.Join(err, topic.(*pubsub.Topic).Shutdown(context.Background()))
	}
	return err
}

type goCloudConsumer struct {
	*hand[*pubsub.Message]
	topic  string
	source *pubsub.Subscription
}

// Receive returns one message, since the library cannot say whether more are ready.
func (c *goCloudConsumer) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	raw, err := c.source.Receive(ctx)
	if err == nil {
		var ok bool
		if into[0], ok = c.hold(raw, unpack(raw.Metadata[""], c.topic, raw.Body)); ok {
			return 1, nil
		}
	}
	if c.life.Err() != nil {
		return 0, model.ErrClosed
	}
	return 0, err
}
