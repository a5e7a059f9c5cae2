package inproc

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/ackward-dev/ackward/model"
)

// Watermill returns a broker on Watermill's GoChannel in its fastest setting:
// buffered, with no log, and with no wait for acks, so with no order.
func Watermill() model.Broker {
	w := &watermill{channel: gochannel.NewGoChannel(gochannel.Config{OutputChannelBuffer: 1024, PreserveContext: true}, nil)}
	w.life, w.end = context.WithCancel(context.Background())
	return w
}

type watermill struct {
	channel *gochannel.GoChannel
	life    context.Context
	end     context.CancelFunc
	subs    subscriptions[<-chan *message.Message]
}

func (w *watermill) Publish(_ context.Context, msgs ...model.Message) error {
	if w.life.Err() != nil {
		return model.ErrClosed
	}
	for _, m := range msgs {
		// Publish makes its own copy, so the channels of NewMessage would go unused.
		if err := w.channel.Publish(m.Topic, &message.Message{UUID: pack(m), Payload: m.Payload}); err != nil {
			return err
		}
	}
	return nil
}

func (w *watermill) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	if w.life.Err() != nil {
		return nil, model.ErrClosed
	}
	source, err := w.subs.join(topic, name, func() (<-chan *message.Message, error) {
		return w.channel.Subscribe(context.Background(), topic)
	})
	if err != nil {
		return nil, err
	}
	h := newHand(w.life, func(m *message.Message) { m.Ack() }, func(m *message.Message) { m.Nack() })
	return &watermillConsumer{h, topic, source}, nil
}

func (w *watermill) Close() error {
	w.end()
	return w.channel.Close()
}

type watermillConsumer struct {
	*hand[*message.Message]
	topic  string
	source <-chan *message.Message
}

func (c *watermillConsumer) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	var raw *message.Message
	select {
	case raw = <-c.source:
	case <-c.life.Done():
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	n := 0
	for raw != nil {
		d, ok := c.hold(raw, unpack(raw.UUID, c.topic, raw.Payload))
		if !ok {
			return 0, model.ErrClosed
		}
		into[n], raw = d, nil
		if n++; n < len(into) {
			select {
			case raw = <-c.source:
			default:
			}
		}
	}
	if n == 0 {
		return 0, model.ErrClosed
	}
	return n, nil
}
