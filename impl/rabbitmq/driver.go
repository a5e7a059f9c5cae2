package rabbitmq

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/cenkalti/backoff/v7"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/window"
	"github.com/ackward-dev/ackward/model"
)

// Beside its exchange, a prefix has these queues:
//
//	ackward.P.index   the name and topic of each subscription
//	ackward.P.sub.S   the messages of subscription S
//	ackward.P.dead.S  its dead letters
//
// A message's id is its message-id, or a header if it is too long for that.
const (
	idHeader  = "ackward-id"
	keyHeader = "ackward-key"
)

var errNacked = errors.New("the server did not confirm: it turned the message down, or the connection was lost")

type driver struct {
	line                 *line
	sender               *lazy[channel]
	config               remote.Config
	exchange             string
	prefetch             int
	unordered, transient bool
	known                sync.Map // the topic of each subscription met so far
}

func (d *driver) index() string            { return d.exchange + ".index" }
func (d *driver) queue(name string) string { return d.exchange + ".sub." + remote.Name(name) }
func (d *driver) dead(name string) string  { return d.exchange + ".dead." + remote.Name(name) }

// quorum returns the arguments of a queue that loses and reorders nothing.
func quorum(singleActive bool) amqp.Table {
	return amqp.Table{
		"x-queue-type":             "quorum",
		"x-single-active-consumer": singleActive,
		// Without a limit, what a closed channel held goes to the back.
		"x-delivery-limit": int32(math.MaxInt32),
		// If a policy limits the length, the default drops the oldest message.
		"x-overflow": "reject-publish",
	}
}

func declare(ch channel, queue string, args amqp.Table) error {
	_, err := ch.QueueDeclare(queue, true, false, false, false, args)
	return err
}

// newSender returns the channel that all publishes share.
func newSender(d *driver) *lazy[channel] {
	return newLazy(func(ctx context.Context) (channel, error) {
		ch, err := openChannel(ctx, d.line.publishing)
		if err != nil {
			return ch, err
		}
		if err := ch.ExchangeDeclare(d.exchange, amqp.ExchangeDirect, true, false, false, false, nil); err != nil {
			return ch, err
		}
		return ch, ch.Confirm(false)
	})
}

func encode(m model.Message, mode uint8) amqp.Publishing {
	p := amqp.Publishing{MessageId: m.ID, Body: m.Payload, DeliveryMode: mode, Headers: amqp.Table{keyHeader: m.Key}}
	if len(m.ID) > math.MaxUint8 || !utf8.ValidString(m.ID) {
		p.MessageId, p.Headers[idHeader] = "", m.ID
	}
	return p
}

// decode names a message by its body if another client published it with no id.
func decode(d *amqp.Delivery) model.Message {
	m := model.Message{ID: d.MessageId, Payload: d.Body}
	m.Key, _ = d.Headers[keyHeader].(string)
	if m.ID == "" {
		m.ID, _ = d.Headers[idHeader].(string)
	}
	if m.ID == "" {
		m.ID = fmt.Sprintf("%x", sha256.Sum256(d.Body))
	}
	return m
}

func (d *driver) mode() uint8 {
	if d.transient {
		return amqp.Transient
	}
	return amqp.Persistent
}

// send publishes msgs and waits for their confirms. They keep to one channel,
// so if that fails the server has a start of them, with no gap.
func send(ch channel, wait remote.Wait, exchange, key string, mandatory bool, n int, msg func(int) amqp.Publishing) error {
	confirms := make([]*amqp.DeferredConfirmation, n)
	for i := range confirms {
		for room := ch.cork.Room(); room != nil; room = ch.cork.Room() {
			if err := wait(room); err != nil {
				return err
			}
		}
		var err error
		if confirms[i], err = ch.PublishWithDeferredConfirm(exchange, key, mandatory, false, msg(i)); err != nil {
			return err
		}
	}
	// The last first, since by then the others need no waiting.
	for _, c := range slices.Backward(confirms) {
		if c.Acked() {
			continue
		}
		if err := wait(c.Done()); err != nil {
			return err
		}
		if !c.Acked() {
			return errNacked
		}
	}
	return nil
}

// Pipelines marks a [remote.Pipeliner]: the server shares its syncs by itself.
func (*driver) Pipelines() {}

var _ remote.Direct = (*driver)(nil)

func (d *driver) PublishDirect(topic string, msgs []model.Message, wait remote.Wait) error {
	ch, ok := d.sender.ready()
	if !ok {
		return remote.ErrNotConnected
	}
	return d.publish(ch, wait, topic, msgs)
}

func (d *driver) Publish(ctx context.Context, topic string, msgs []model.Message) error {
	ch, err := d.sender.get(ctx)
	if err != nil {
		return remote.Refuse("%w", err)
	}
	return d.publish(ch, remote.WaitWithin(ctx), topic, msgs)
}

func (d *driver) publish(ch channel, wait remote.Wait, topic string, msgs []model.Message) error {
	return send(ch, wait, d.exchange, remote.Name(topic), false, len(msgs), func(i int) amqp.Publishing { return encode(msgs[i], d.mode()) })
}

// sendTo stores msgs in one queue. It has a channel of its own, to learn of a
// missing queue: the server confirms a message that it cannot route.
func (d *driver) sendTo(ctx context.Context, queue string, msgs ...amqp.Publishing) error {
	ch, err := openChannel(ctx, d.line.publishing)
	if err != nil {
		return err
	}
	defer ch.Close()
	returned := ch.NotifyReturn(make(chan amqp.Return, len(msgs)))
	if err := ch.Confirm(false); err != nil {
		return err
	}
	if err := send(ch, remote.WaitWithin(ctx), "", queue, true, len(msgs), func(i int) amqp.Publishing { return msgs[i] }); err != nil {
		return err
	}
	if len(returned) > 0 {
		return fmt.Errorf("queue %s does not exist", queue)
	}
	return nil
}

func (d *driver) DeadLetters(ctx context.Context, name string, limit int) ([]model.Message, error) {
	topic, err := d.topicOf(ctx, name)
	if err != nil {
		return nil, err
	}
	letters := window.Letters{Limit: limit}
	err = d.browse(ctx, d.dead(name), func(letter *amqp.Delivery) (bool, error) {
		m := decode(letter)
		m.Topic = topic
		return letters.Add(m), nil
	}, nil)
	return letters.List, err
}

func (d *driver) Revive(ctx context.Context, name string, ids map[string]bool) error {
	if _, err := d.topicOf(ctx, name); err != nil {
		return err
	}
	var letters []*amqp.Delivery
	var copies []amqp.Publishing
	sent := map[string]bool{}
	return d.browse(ctx, d.dead(name), func(letter *amqp.Delivery) (bool, error) {
		if m := decode(letter); ids[m.ID] {
			if letters = append(letters, letter); !sent[m.ID] {
				copies, sent[m.ID] = append(copies, encode(m, d.mode())), true
			}
		}
		return true, nil
	}, func() error {
		err := d.sendTo(ctx, d.queue(name), copies...)
		for _, letter := range letters {
			if err == nil {
				err = letter.Ack(false)
			}
		}
		return err
	})
}

// insist repeats f while the server fails it for a passing reason, as it does
// when two clients declare a quorum queue at once. It gives up in time to say why.
func (d *driver) insist(ctx context.Context, f func() error) error {
	_, err := backoff.Retry(ctx, func() (any, error) {
		err := f()
		cause, fromServer := errors.AsType[*amqp.Error](err)
		refused := fromServer && slices.Contains([]int{amqp.AccessRefused, amqp.PreconditionFailed, amqp.NotAllowed}, cause.Code)
		if refused || !fromServer && !errors.Is(err, errNacked) {
			err = backoff.Permanent(err)
		}
		return nil, err
	}, backoff.WithBackOff(remote.NewBackoff()), backoff.WithMaxElapsedTime(d.config.Timeout/2))
	return backoff.LastError(err)
}

func (d *driver) Drop(ctx context.Context) error {
	return d.insist(ctx, func() error { return d.drop(ctx) })
}

func (d *driver) drop(ctx context.Context) error {
	subs, err := d.readIndex(ctx, nil)
	if err != nil {
		return err
	}
	ch, err := openChannel(ctx, d.line.consuming)
	if err != nil {
		return err
	}
	defer ch.Close()
	var queues []string
	for name := range subs {
		queues = append(queues, d.queue(name), d.dead(name))
	}
	// The index goes last, so that a second call can finish the work.
	for _, queue := range append(queues, d.index()) {
		if _, err := ch.QueueDelete(queue, false, false, false); err != nil {
			return err
		}
	}
	return ch.ExchangeDelete(d.exchange, false, false)
}

func (d *driver) Close() error {
	d.line.close(d.config)
	return nil
}
