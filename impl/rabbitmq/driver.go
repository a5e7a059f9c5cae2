package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cenkalti/backoff/v7"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/watch"
	"github.com/ackward-dev/ackward/model"
)

var (
	errNacked      = errors.New("the server turned the message down")
	errUnconfirmed = errors.New("the connection was lost before the server confirmed")
)

type driver struct {
	line                 *line
	sender               *lazy[channel]
	storing              *watch.Watch // runs checkStoring
	management           *management
	config               remote.Config
	exchange, user       string
	prefetch             int
	unordered, transient bool
	known                sync.Map // the topic of each subscription met so far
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
		if !c.Acked() && ch.IsClosed() {
			return errUnconfirmed
		} else if !c.Acked() {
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
	if !ok || !d.storing.Safe() {
		return remote.ErrNotConnected
	}
	return d.publish(ch, wait, topic, msgs)
}

func (d *driver) Publish(ctx context.Context, topic string, msgs []model.Message) error {
	ch, err := d.sender.get(ctx)
	if err == nil {
		err = d.storing.Err(ctx)
	}
	if errors.Is(err, model.ErrRefused) {
		return err
	} else if err != nil {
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

// store is sendTo for users' messages, which must not go where they could vanish.
func (d *driver) store(ctx context.Context, queue string, msgs []amqp.Publishing) error {
	if err := d.storing.Err(ctx); err != nil {
		return err
	}
	return d.sendTo(ctx, queue, msgs...)
}

// insist repeats f while the server fails it for a passing reason, as it does
// when two clients declare a quorum queue at once. It gives up in time to say why.
func (d *driver) insist(ctx context.Context, f func() error) error {
	_, err := backoff.Retry(ctx, func() (any, error) {
		err := f()
		code := replyCode(err)
		refused := slices.Contains([]int{amqp.AccessRefused, amqp.PreconditionFailed, amqp.NotAllowed}, code)
		if refused || code == 0 && !errors.Is(err, errNacked) && !errors.Is(err, errUnconfirmed) {
			err = backoff.Permanent(err)
		}
		return nil, err
	}, backoff.WithBackOff(remote.NewBackoff()), backoff.WithMaxElapsedTime(d.config.Timeout/2))
	return backoff.LastError(err)
}

func (d *driver) Drop(ctx context.Context) error {
	d.storing.Stop() // or it would make the probes again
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
	queues := append(d.probeNames(false), d.probeNames(true)...)
	for _, probe := range queues {
		if err := ch.ExchangeDelete(probe, false, false); err != nil {
			return err
		}
	}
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
	d.storing.Stop()
	return nil
}
