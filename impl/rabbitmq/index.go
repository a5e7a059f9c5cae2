package rabbitmq

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// AMQP cannot list queues or their bindings, so the index does. A subscription
// has an entry of each of these types, whose body is its topic.
const (
	claimed = "ackward/1/claimed" // before its queues exist
	ready   = "ackward/1/ready"   // once they are safe
)

// settleTime is how long a new quorum queue is left alone. The server confirms
// messages at once, but saves the queue's name up to a second later, and if it
// is killed before that it deletes the queue's log when it starts again.
const settleTime = 1500 * time.Millisecond

type entry struct {
	topic string
	ready bool
}

// readIndex returns the subscriptions by name. It calls then, unless that is
// nil, while nobody else can read them.
func (d *driver) readIndex(ctx context.Context, then func(map[string]entry) error) (map[string]entry, error) {
	if _, err := d.declare(ctx, d.index(), quorum(true)); err != nil {
		return nil, err
	}
	subs := map[string]entry{}
	err := d.browse(ctx, d.index(), func(delivery *amqp.Delivery) (bool, error) {
		if delivery.Type != claimed && delivery.Type != ready {
			return false, fmt.Errorf("queue %s has an entry of type %q, which this version cannot read", d.index(), delivery.Type)
		}
		m := decode(delivery)
		if e, ok := subs[m.ID]; !ok || e.topic == string(m.Payload) {
			subs[m.ID] = entry{string(m.Payload), e.ready || delivery.Type == ready}
		}
		return true, nil
	}, func() error {
		if then == nil {
			return nil
		}
		return then(subs)
	})
	return subs, err
}

func (d *driver) record(ctx context.Context, stage, name, topic string) error {
	p := encode(model.Message{ID: name, Payload: []byte(topic)}, amqp.Persistent)
	p.Type = stage
	return d.sendTo(ctx, d.index(), p)
}

// register makes sure that a subscription and its queues exist. If it finds that
// the server has deleted part of one, it makes that again and sets lost.
func (d *driver) register(ctx context.Context, topic, name string, lost *error) error {
	subs, err := d.readIndex(ctx, func(subs map[string]entry) error {
		if e, ok := subs[name]; ok {
			return remote.SameTopic(e.topic, topic)
		}
		if _, found, err := d.find(ctx, d.queue(name)); err != nil {
			return err
		} else if found {
			*lost = deleted("its entry in queue " + d.index())
		}
		return d.record(ctx, claimed, name, topic)
	})
	if err != nil {
		return err
	}
	ch, err := openChannel(ctx, d.line.consuming)
	if err != nil {
		return err
	}
	defer ch.Close()
	isNew := !subs[name].ready
	for queue, choices := range d.queuesOf(name) {
		if subs[name].ready {
			if _, found, err := d.find(ctx, queue); err != nil {
				return err
			} else if !found {
				isNew, *lost = true, deleted("queue "+queue)
			}
		}
		if _, err := d.declare(ctx, queue, choices...); err != nil {
			return err
		}
	}
	if isNew {
		if remote.Sleep(ctx, settleTime); ctx.Err() != nil {
			return ctx.Err()
		}
		if subs, err = d.readIndex(ctx, nil); err != nil {
			return err
		}
		if _, kept := subs[name]; !kept && !ch.IsClosed() {
			return d.unsafePolicy("message-ttl or expires", d.index())
		}
	}
	// Only now that the queues exist can their policies be read.
	if err := d.management.admit(ctx, name); err != nil {
		return err
	}
	// On a channel from before the wait, so that it fails if the server has restarted meanwhile.
	if err := ch.QueueBind(d.queue(name), remote.Name(topic), d.exchange, false, nil); err != nil {
		return err
	}
	if isNew {
		if err := d.flush(ch, name); err != nil {
			return err
		}
		if err := d.record(ctx, ready, name, topic); err != nil {
			return err
		}
	}
	d.known.Store(name, topic)
	return nil
}

func deleted(what string) error {
	return fmt.Errorf("%s has been deleted, as a policy with expires or message-ttl does, and messages may have been lost; "+
		"it has been made again, so the next Subscribe will go on", what)
}

// queuesOf returns the queues of a subscription, with the arguments that each may
// have. The first release made its queues without those of [guarded].
func (d *driver) queuesOf(name string) map[string][]amqp.Table {
	main := []amqp.Table{guarded(!d.unordered, d.dead(name)), quorum(!d.unordered)}
	if d.transient {
		main = []amqp.Table{{"x-queue-type": "classic", "x-single-active-consumer": !d.unordered}}
	}
	return map[string][]amqp.Table{d.queue(name): main, d.dead(name): {guarded(true, d.expired(name)), quorum(true)}}
}

// flush makes the server save a new binding. RabbitMQ 3 syncs the change before
// it answers, but Mnesia may log the decision to commit it only after that sync.
// A kill in the next two seconds then undoes the binding, and every later
// message is confirmed and dropped. The sync of a further change saves it.
func (d *driver) flush(ch channel, name string) error {
	key := "flush/" + rand.Text() // no topic's name has a slash
	if err := ch.QueueBind(d.queue(name), key, d.exchange, false, nil); err != nil {
		return err
	}
	return ch.QueueUnbind(d.queue(name), key, d.exchange, nil)
}

func (d *driver) topicOf(ctx context.Context, name string) (string, error) {
	if topic, ok := d.known.Load(name); ok {
		return topic.(string), nil
	}
	subs, err := d.readIndex(ctx, nil)
	if err != nil {
		return "", err
	}
	if e := subs[name]; e.ready {
		d.known.Store(name, e.topic)
		return e.topic, nil
	}
	return "", remote.ErrNoSubscription
}
