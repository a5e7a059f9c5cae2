package rabbitmq

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/impl/internal/window"
	"github.com/ackward-dev/ackward/model"
)

// A move is messages to publish, and the dead letters to remove once they are stored.
type move struct {
	copies  []amqp.Publishing
	letters []*amqp.Delivery
}

func (d *driver) carryOut(ctx context.Context, queue string, m move) error {
	if len(m.letters) == 0 {
		return nil
	}
	err := d.store(ctx, queue, m.copies)
	for _, letter := range m.letters {
		if err == nil {
			err = letter.Ack(false)
		}
	}
	return err
}

// eachLetter is [driver.browse] for a subscription's dead letters. One that has
// no id of its own is given one, and stored again with it at the end of the queue.
func (d *driver) eachLetter(ctx context.Context, name string, visit func(*amqp.Delivery, model.Message) bool, finish func() error) error {
	if err := d.management.check(ctx, "delivery-limit"); err != nil {
		return err
	}
	if err := d.insist(ctx, func() error { return d.checkReading(ctx) }); err != nil {
		return err
	}
	topic, err := d.topicOf(ctx, name)
	if err != nil {
		return err
	}
	var renamed move
	met := map[string]bool{}
	return d.browse(ctx, d.dead(name), func(letter *amqp.Delivery) (bool, error) {
		m := decode(letter)
		// The first release named a message without an id by its body.
		if m.ID == "" || met[m.ID] && m.ID == fmt.Sprintf("%x", sha256.Sum256(m.Payload)) {
			rename(letter)
			m = decode(letter)
			renamed.copies, renamed.letters = append(renamed.copies, d.letterOf(letter)), append(renamed.letters, letter)
		}
		m.Topic, met[m.ID] = topic, true
		return visit(letter, m), nil
	}, func() error {
		if err := d.carryOut(ctx, d.dead(name), renamed); err != nil {
			return err
		}
		return finish()
	})
}

func (d *driver) DeadLetters(ctx context.Context, name string, limit int) ([]model.Message, error) {
	letters := window.Letters{Limit: limit}
	err := d.eachLetter(ctx, name, func(_ *amqp.Delivery, m model.Message) bool { return letters.Add(m) }, func() error { return nil })
	return letters.List, err
}

func (d *driver) Revive(ctx context.Context, name string, ids map[string]bool) error {
	var back move
	distinct := window.Letters{Limit: math.MaxInt}
	return d.eachLetter(ctx, name, func(letter *amqp.Delivery, m model.Message) bool {
		if !ids[m.ID] {
			return true
		}
		back.letters = append(back.letters, letter)
		if distinct.Add(m); len(distinct.List) > len(back.copies) {
			p := d.copyOf(letter)
			p.Headers[copyHeader] = rand.Int64()
			back.copies = append(back.copies, p)
		}
		return true
	}, func() error { return d.carryOut(ctx, d.queue(name), back) })
}
