package bare

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// JetStreamPending bounds the acks that the server has yet to process. Each costs
// it a sync, and it lets them queue, so with a high bound a short run would count
// thousands of acks whose price is still to be paid.
const JetStreamPending = 512

// JetStream is a file stream with interest retention and message ids, and one
// pull consumer that acks each message without waiting for a reply.
func JetStream(ctx context.Context, url, name string) (Queue, error) {
	conn, err := nats.Connect(url)
	if err != nil {
		return nil, err
	}
	q := &natsQueue{name: name}
	if q.js, err = jetstream.New(conn); err == nil {
		_, err = q.js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Retention: jetstream.InterestPolicy, Discard: jetstream.DiscardNew})
	}
	if err == nil {
		q.consumer, err = q.js.CreateConsumer(ctx, name, jetstream.ConsumerConfig{Durable: "c", MaxAckPending: JetStreamPending})
	}
	if err != nil {
		conn.Close()
	}
	return q, err
}

type natsQueue struct {
	js       jetstream.JetStream
	consumer jetstream.Consumer
	name     string
}

func (q *natsQueue) send(ctx context.Context, msgs []message) (err error) {
	futures := make([]jetstream.PubAckFuture, len(msgs))
	for i, m := range msgs {
		header := nats.Header{jetstream.MsgIDHeader: {m.id}, "Key": {m.key}}
		if futures[i], err = q.js.PublishMsgAsync(&nats.Msg{Subject: q.name, Header: header, Data: m.payload}); err != nil {
			return err
		}
	}
	for _, future := range futures {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (q *natsQueue) consume(ctx context.Context, acked func(int)) error {
	msgs, err := q.consumer.Messages(jetstream.PullMaxMessages(JetStreamPending))
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, msgs.Stop)()
	for {
		msg, err := msgs.Next()
		if err == nil {
			err = msg.Ack()
		}
		if err != nil {
			return err
		}
		acked(1)
	}
}

func (q *natsQueue) drop(ctx context.Context) error {
	defer q.js.Conn().Close()
	return q.js.DeleteStream(ctx, q.name)
}
