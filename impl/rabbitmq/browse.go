package rabbitmq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	markType = "ackward/mark"
	// markEvery is how long a reader waits for a message before it publishes its
	// mark again. A full queue may have turned it down, or another reader removed it.
	markEvery = 250 * time.Millisecond
)

// browse shows visit the messages of a queue, oldest first, until that returns
// false or they end, and then calls finish. Messages that neither acks stay
// where they are.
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
	q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	if err != nil {
		return err
	}
	if err := ch.Qos(math.MaxUint16, 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	// A reader that stops early leaves no mark, unless the count was too low.
	mark := amqp.Publishing{Type: markType, MessageId: rand.Text()}
	for n, idle := 0, false; n < math.MaxUint16; {
		if idle || n == q.Messages {
			if err := d.sendTo(ctx, queue, mark); err != nil && !errors.Is(err, errNacked) {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(markEvery):
			idle = true
		case m, ok := <-deliveries:
			if !ok {
				return amqp.ErrClosed
			}
			n, idle = n+1, false
			more := true
			switch {
			case m.Type != markType:
				more, err = visit(&m)
			case m.Expiration == "": // the first release publishes its mark only once, and lets it expire
				more, err = m.MessageId != mark.MessageId, m.Ack(false)
			}
			if err != nil {
				return err
			} else if !more {
				return finish()
			}
		}
	}
	if err := finish(); err != nil {
		return err
	}
	return fmt.Errorf("only the oldest %d messages of queue %s can be reached at once", math.MaxUint16, queue)
}
