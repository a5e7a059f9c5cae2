package rabbitmq

import (
	"context"
	"errors"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/impl/internal/remote"
)

// Beside its exchange, a prefix has these queues:
//
//	ackward.P.index      the name and topic of each subscription
//	ackward.P.sub.S      the messages of subscription S
//	ackward.P.dead.S     its dead letters
//	ackward.P.expired.S  only if an operator makes it, to collect letters that a policy removed
//
// and two that are named like a subscription's, for trying out policies.
func (d *driver) index() string              { return d.exchange + ".index" }
func (d *driver) queue(name string) string   { return d.exchange + ".sub." + remote.Name(name) }
func (d *driver) dead(name string) string    { return d.exchange + ".dead." + remote.Name(name) }
func (d *driver) expired(name string) string { return d.exchange + ".expired." + remote.Name(name) }

// quorum returns the arguments of a queue that loses and reorders nothing,
// unless a policy overrules them.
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

// guarded returns the arguments of [quorum], and those by which the server moves
// to the queue called next whatever a policy makes it remove. No policy overrules
// these. While that queue does not exist, the server keeps the messages for it.
func guarded(singleActive bool, next string) amqp.Table {
	args := quorum(singleActive)
	args["x-dead-letter-exchange"], args["x-dead-letter-routing-key"] = "", next
	args["x-dead-letter-strategy"] = "at-least-once"
	// Leases are kept here, and the server cannot be told that one was extended.
	args["x-consumer-timeout"] = (366 * 24 * time.Hour).Milliseconds()
	return args
}

// onChannel calls f with a channel of its own, since a refusal closes one.
func (d *driver) onChannel(ctx context.Context, f func(channel) error) error {
	ch, err := openChannel(ctx, d.line.consuming)
	if err != nil {
		return err
	}
	defer ch.Close()
	return f(ch)
}

// declare makes a queue with the first of the choices, or accepts one that was
// made with any. The arguments of a queue cannot be changed.
func (d *driver) declare(ctx context.Context, queue string, choices ...amqp.Table) (q amqp.Queue, err error) {
	for _, args := range choices {
		err = d.onChannel(ctx, func(ch channel) (err error) {
			q, err = ch.QueueDeclare(queue, true, false, false, false, args)
			return err
		})
		if replyCode(err) != amqp.PreconditionFailed {
			break
		}
	}
	return q, err
}

// find looks a queue up without making it.
func (d *driver) find(ctx context.Context, queue string) (q amqp.Queue, found bool, err error) {
	err = d.onChannel(ctx, func(ch channel) (err error) {
		q, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		return err
	})
	if replyCode(err) == amqp.NotFound {
		return q, false, nil
	}
	return q, err == nil, err
}

// replyCode returns the code of an error of the protocol, and otherwise 0.
func replyCode(err error) int {
	if cause, ok := errors.AsType[*amqp.Error](err); ok {
		return cause.Code
	}
	return 0
}
