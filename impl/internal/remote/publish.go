package remote

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ackward-dev/ackward/model"
)

var errEarlierFailed = Refuse("an earlier message of the call failed")

// Publish implements [model.Broker]. One bad message refuses the whole call.
func (b *Broker) Publish(ctx context.Context, msgs ...model.Message) error {
	if b.life.Err() != nil {
		return model.ErrClosed
	}
	order := make([]int, len(msgs))
	for i, m := range msgs {
		if err := b.check(m); err != nil {
			return fmt.Errorf("publish %.64q: %w", m.ID, err)
		}
		order[i] = i
	}
	// Stable, so that each key keeps its order.
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(msgs[i].Topic, msgs[j].Topic) })

	for sent := 0; sent < len(order); {
		batch, size := nextBatch(msgs, order[sent:])
		topic, n := batch[0].Topic, len(batch)
		if err := b.send(ctx, batch, size); err != nil {
			if n == len(msgs) {
				return fmt.Errorf("publish to %.64q: %w", topic, err)
			}
			results := make(model.BatchError, len(msgs))
			for k, i := range order[sent:] {
				if results[i] = errEarlierFailed; k < n {
					results[i] = err
				}
			}
			return fmt.Errorf("publish: %w", results)
		}
		sent += n
	}
	return nil
}

// nextBatch copies as many of the messages at order as one call may carry.
func nextBatch(msgs []model.Message, order []int) (batch []model.Message, size int) {
	batch = make([]model.Message, 0, min(len(order), MaxBatch))
	for _, i := range order[:cap(batch)] {
		m := &msgs[i]
		if len(batch) > 0 && (m.Topic != batch[0].Topic || size+len(m.Payload) > maxBatchBytes) {
			break
		}
		batch, size = append(batch, *m), size+len(m.Payload)
	}
	return batch, size
}

func (b *Broker) check(m model.Message) error {
	switch {
	case len(m.Payload) > b.maxPayload:
		return Refuse("the payload has %d bytes, and the limit is %d", len(m.Payload), b.maxPayload)
	case len(m.Key) > MaxName:
		return checkName("key", m.Key)
	}
	return cmp.Or(checkName("id", m.ID), checkName("topic", m.Topic))
}
