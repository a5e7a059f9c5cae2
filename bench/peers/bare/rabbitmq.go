package bare

import (
	"context"
	"errors"
	"math"
	"net"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/impl/rabbitmq/cork"
)

// RabbitMQ is a quorum queue with a single active consumer and publisher
// confirms, on a connection for each side that joins small writes. One frame
// acks many messages.
func RabbitMQ(_ context.Context, url, name string) (_ Queue, err error) {
	q := &rabbitQueue{name: name}
	defer func() {
		if err != nil {
			q.disconnect()
		}
	}()
	for _, channel := range []**amqp.Channel{&q.out, &q.in} {
		conn, err := amqp.DialConfig(url, amqp.Config{Dial: func(network, addr string) (net.Conn, error) {
			conn, err := net.Dial(network, addr)
			return cork.New(conn), err
		}})
		if err != nil {
			return nil, err
		}
		q.conns = append(q.conns, conn)
		if *channel, err = conn.Channel(); err != nil {
			return nil, err
		}
	}
	_, err = q.out.QueueDeclare(name, true, false, false, false, amqp.Table{
		"x-queue-type": "quorum", "x-single-active-consumer": true, "x-delivery-limit": int32(math.MaxInt32),
	})
	return q, errors.Join(err, q.out.Confirm(false), q.in.Qos(4096, 0, false))
}

type rabbitQueue struct {
	conns   []*amqp.Connection
	out, in *amqp.Channel
	name    string
}

func (q *rabbitQueue) send(ctx context.Context, msgs []message) (err error) {
	confirms := make([]*amqp.DeferredConfirmation, len(msgs))
	for i, m := range msgs {
		if confirms[i], err = q.out.PublishWithDeferredConfirm("", q.name, false, false, amqp.Publishing{
			MessageId: m.id, Headers: amqp.Table{"key": m.key}, Body: m.payload, DeliveryMode: amqp.Persistent,
		}); err != nil {
			return err
		}
	}
	for _, confirm := range confirms {
		if ok, err := confirm.WaitContext(ctx); !ok {
			return errors.Join(err, errors.New("not confirmed"))
		}
	}
	return nil
}

// consume acks whole batches only. The last few wait for more traffic.
func (q *rabbitQueue) consume(ctx context.Context, acked func(int)) error {
	deliveries, err := q.in.ConsumeWithContext(ctx, q.name, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for d := range deliveries {
		if d.DeliveryTag%receiveSize == 0 {
			if err := d.Ack(true); err != nil {
				return err
			}
			acked(receiveSize)
		}
	}
	return amqp.ErrClosed
}

func (q *rabbitQueue) drop(context.Context) error {
	defer q.disconnect()
	_, err := q.out.QueueDelete(q.name, false, false, false)
	return err
}

func (q *rabbitQueue) disconnect() {
	for _, conn := range q.conns {
		_ = conn.Close() // nothing is left to lose
	}
}
