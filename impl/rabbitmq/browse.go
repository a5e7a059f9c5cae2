package rabbitmq

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"
)

const markType = "ackward/mark"

// browse shows visit the messages of a queue, oldest first, until that returns
// false. If it reaches the end it calls finish, unless that is nil. Messages
// that neither acks stay where they are.
//
// AMQP cannot read without taking, nor say where a queue ends. So this becomes
// the queue's single active consumer, which keeps other readers out, publishes
// a mark, reads up to that, and closes the channel to put everything back.
func (d *driver) browse(ctx context.Context, queue string, visit func(*amqp.Delivery) (bool, error), finish func() error) (err error) {
	ch, err := openChannel(ctx, d.line.consuming)
	if err != nil {
		return err
	}
	defer func() {
		// The reply to the close is the only sign that the acks arrived.
		if ch.IsClosed() && err == nil {
			err = amqp.ErrClosed
		}
		if closeErr := ch.Close(); err == nil {
			err = closeErr
		}
	}()
	if err := declare(ch, queue, quorum(true)); err != nil {
		return err
	}
	if err := ch.Qos(math.MaxUint16, 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	// The mark of a reader that stops early outlives it only until the time-out.
	mark := amqp.Publishing{Type: markType, MessageId: rand.Text(), Expiration: strconv.FormatInt(d.config.Timeout.Milliseconds()+1000, 10)}
	if err := d.sendTo(ctx, queue, mark); err != nil {
		return err
	}

	for range math.MaxUint16 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case m, ok := <-deliveries:
			switch {
			case !ok:
				return amqp.ErrClosed
			case m.Type != markType:
				if more, err := visit(&m); err != nil || !more {
					return err
				}
			case m.MessageId == mark.MessageId:
				if err := m.Ack(false); err != nil || finish == nil {
					return err
				}
				return finish()
			}
		}
	}
	if finish != nil {
		if err := finish(); err != nil {
			return err
		}
	}
	return fmt.Errorf("only the oldest %d messages of queue %s can be reached at once", math.MaxUint16, queue)
}
