package rabbitmq

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/impl/internal/remote"
)

// A policy overrules a queue's arguments, and AMQP cannot read one. So the
// adapter tries out what the server does with two small queues, which are named
// so that a pattern for the prefix's other queues matches them too.
type probe struct {
	*driver
	name string
}

// probeLength is the x-max-length of a probe, which is kept just above it.
const probeLength = 2

// probeNames has other names from RabbitMQ 4 on, which needs other arguments.
func (d *driver) probeNames(fromFour bool) []string {
	end := ".-probe" // no subscription's name begins so
	if fromFour {
		end += "4"
	}
	return []string{d.exchange + ".sub" + end, d.exchange + ".dead" + end}
}

// unsafePolicy returns the refusal of a policy that sets what.
func (d *driver) unsafePolicy(what, queue string) error {
	return remote.Refuse("a policy or operator policy sets %s on queue %s, so the server would delete confirmed messages: "+
		"keep it from the queues whose names begin with %q", what, queue, d.exchange+".")
}

// eachProbe calls try for both probes, with the count of their messages.
func (d *driver) eachProbe(ctx context.Context, try func(p probe, count int, v version) error) error {
	conn, err := d.line.consuming.get(ctx)
	if err != nil {
		return err
	}
	v := conn.version()
	args := amqp.Table{
		"x-queue-type": "quorum", "x-single-active-consumer": true,
		"x-max-length": int32(probeLength), "x-overflow": "reject-publish",
		// So that a policy's dead-letter exchange gets none of its messages.
		"x-dead-letter-exchange": "", "x-dead-letter-routing-key": d.exchange + ".nowhere", "x-dead-letter-strategy": "at-most-once",
	}
	if v.major >= 4 {
		args["x-delivery-limit"] = int32(-1) // before 4, leaving it out means no limit
	}
	for _, name := range d.probeNames(v.major >= 4) {
		p := probe{d, name}
		count, err := p.open(ctx, args)
		if err == nil {
			err = try(p, count, v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// open makes the probe if it is new, and returns the count of its messages. An
// exchange of its name, which no policy deletes, records that it has existed. As a
// probe has no lasting consumer, expires deletes it no later than a subscription.
func (p probe) open(ctx context.Context, args amqp.Table) (count int, err error) {
	q, found, err := p.find(ctx, p.name)
	if err != nil {
		return 0, err
	}
	if !found {
		err := p.onChannel(ctx, func(ch channel) error {
			return ch.ExchangeDeclarePassive(p.name, amqp.ExchangeFanout, true, false, true, false, nil)
		})
		existed := err == nil
		if existed { // perhaps only since another process has just made both
			q, found, err = p.find(ctx, p.name)
		} else if replyCode(err) == amqp.NotFound {
			q, err = p.declare(ctx, p.name, args)
		}
		if err != nil {
			return 0, err
		} else if existed && !found {
			return 0, remote.Refuse("queue %s has been deleted, as it is if a policy sets expires, and queues with messages may have been too: "+
				"keep such a policy from the queues whose names begin with %q, and then delete the exchanges there that have \"-probe\" in their names", p.name, p.exchange+".")
		}
	}
	return q.Messages, p.onChannel(ctx, func(ch channel) error {
		return ch.ExchangeDeclare(p.name, amqp.ExchangeFanout, true, false, true, false, nil)
	})
}

// fill publishes until the probe turns a message down, and reports whether it did.
func (p probe) fill(ctx context.Context) (full bool, err error) {
	// The server lets one more in than the limit, and a reader may hold another.
	for range probeLength + 4 {
		if err := p.sendTo(ctx, p.name, amqp.Publishing{MessageId: rand.Text()}); errors.Is(err, errNacked) {
			return true, nil
		} else if err != nil {
			return false, err
		}
	}
	return false, nil
}

// checkStoring refuses the policies under which a stored message can vanish unread.
func (d *driver) checkStoring(ctx context.Context) error {
	return errors.Join(d.management.check(ctx, "overflow", "message-ttl", "expires"), d.insist(ctx, func() error {
		return d.eachProbe(ctx, func(p probe, count int, _ version) error {
			if count > probeLength {
				return nil // a queue that drops its head is never above its limit
			}
			if full, err := p.fill(ctx); full || err != nil {
				return err
			}
			return d.unsafePolicy("an overflow other than reject-publish, or a very short message-ttl,", p.name)
		})
	}))
}

var errNoDelivery = errors.New("no message came back")

// checkReading refuses a policy under which reading uses messages up. The server
// counts a delivery for all that a channel held when it closed, however cleanly.
func (d *driver) checkReading(ctx context.Context) error {
	// The probe may have run empty, or another process may be reading it.
	for patience, start := time.Second, time.Now(); ; patience += time.Second {
		var queue string
		err := d.eachProbe(ctx, func(p probe, count int, v version) error {
			if queue = p.name; count < 2 {
				if _, err := p.fill(ctx); err != nil {
					return err
				}
			}
			return d.onChannel(ctx, func(ch channel) error { return p.cycle(ctx, ch, v, patience) })
		})
		if !errors.Is(err, errNoDelivery) {
			return err
		}
		if time.Since(start) > d.config.Timeout/2 {
			return fmt.Errorf("%w from queue %s, which may have a policy with a delivery-limit or message-ttl", err, queue)
		}
	}
}

// cycle rejects messages until it knows whether their deliveries are limited.
// Up to RabbitMQ 4.2 a rejected message goes to the front if there is any limit,
// and otherwise to the back. For later versions it only shows that none is low.
func (p probe) cycle(ctx context.Context, ch channel, v version, patience time.Duration) error {
	orderTells, enough := true, 2
	if v.major > 4 || v.major == 4 && v.minor > 2 {
		orderTells, enough = false, 32
	}
	if err := ch.Qos(1, 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume(p.name, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for first, last, met := "", "", map[string]int{}; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(patience):
			return errNoDelivery
		case m, ok := <-deliveries:
			if !ok {
				return amqp.ErrClosed
			}
			id := m.MessageId
			first = cmp.Or(first, id)
			met[id]++
			// If another comes round before the first, that one has been used up.
			if orderTells && id == last || met[id] > met[first] {
				// Two messages at the front would take turns, as if there were no limit.
				return errors.Join(p.unsafePolicy("delivery-limit", p.name), m.Ack(false))
			}
			if last = id; met[first] == enough {
				return nil
			}
			if err := m.Reject(true); err != nil {
				return err
			}
		}
	}
}
