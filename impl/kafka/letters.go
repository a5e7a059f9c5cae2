package kafka

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ackward-dev/ackward/impl/internal/window"
	"github.com/ackward-dev/ackward/model"
)

func (d *driver) bury(ctx context.Context, name string, entries []window.Entry) error {
	ledger, largest := d.subName(name), 0
	letters := make([]*kgo.Record, len(entries))
	for i, e := range entries {
		r, ok := e.Raw.(*kgo.Record)
		if !ok {
			r = encode(ledger, e.Message)[0]
		}
		letters[i] = toLetter(r, e.ID, ledger)
		largest = max(largest, wireSize(letters[i]))
	}
	t, err := d.ledgerState(ctx, name)
	if err == nil && t.unfit != nil {
		t, err = d.ensure(ctx, ledger, 1, "compact")
	}
	if err != nil {
		return err
	}
	// Another producer's record may have been compressed, or its topic have a higher limit.
	if largest > t.limit {
		if t, err = d.alter(ctx, ledger, map[string]string{maxMessageBytes: strconv.Itoa(largest + largest/50)}); err != nil {
			return fmt.Errorf("a letter of %d bytes needs a higher %s: %w", largest, maxMessageBytes, err)
		}
		if largest > t.limit {
			return fmt.Errorf("a letter has %d bytes, and topic %s takes at most %d", largest, ledger, t.limit)
		}
	}
	return d.produce(ctx, letters...)
}

// unpack returns the record that would revive a letter, and its message.
func (d *driver) unpack(l ledger, letter *kgo.Record) (*kgo.Record, model.Message) {
	topic := string(l.birth.Topic)
	r := fromLetter(letter, d.topicName(topic))
	id, _ := header(r, idHeader)
	return r, model.Message{ID: string(id), Topic: topic, Key: string(r.Key), Payload: r.Value, Headers: visible(r.Headers)}
}

func (d *driver) DeadLetters(ctx context.Context, name string, limit int) ([]model.Message, error) {
	l, err := d.consult(ctx, name, withLetters)
	if err != nil {
		return nil, err
	}
	letters := window.Letters{Limit: limit}
	for _, letter := range l.dead {
		if _, m := d.unpack(l, letter); !letters.Add(m) {
			break
		}
	}
	return letters.List, nil
}

func (d *driver) Revive(ctx context.Context, name string, ids map[string]bool) error {
	l, err := d.consult(ctx, name, withLetters)
	if err != nil {
		return err
	}
	distinct := window.Letters{Limit: math.MaxInt}
	var records, tombstones []*kgo.Record
	for _, letter := range l.dead {
		if r, m := d.unpack(l, letter); ids[m.ID] {
			if distinct.Add(m); len(distinct.List) > len(records) {
				records = append(records, r)
			}
			tombstones = append(tombstones, &kgo.Record{Topic: letter.Topic, Key: letter.Key})
		}
	}
	if len(records) == 0 {
		return nil
	}
	if err := d.store(ctx, records[0].Topic, records, 0); err != nil {
		return err
	}
	return d.produce(ctx, tombstones...)
}
