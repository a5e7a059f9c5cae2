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
		batch := nextBatch(msgs, order[sent:])
		topic, n := batch[0].Topic, len(batch)
		err := b.call(ctx, func(ctx context.Context) error { return b.driver.Publish(ctx, topic, batch) })
		b.herald.spread(topic)
		if err != nil {
			if n == len(msgs) {
				return fmt.Errorf("publish to %.64q: %w", topic, err)
			}
			results := make(model.BatchError, len(msgs))
			for k, i := range order[sent:] {
				if results[i] = errEarlierFailed; k < n {
					results[i] = model.ErrorOf(err, k)
				}
			}
			return fmt.Errorf("publish: %w", results)
		}
		sent += n
	}
	return nil
}

// nextBatch copies as many of the messages at order as one call may carry.
func nextBatch(msgs []model.Message, order []int) []model.Message {
	batch := make([]model.Message, 0, min(len(order), MaxBatch))
	size := 0
	for _, i := range order[:cap(batch)] {
		size += len(msgs[i].Payload)
		if len(batch) > 0 && (msgs[i].Topic != batch[0].Topic || size > maxBatchBytes) {
			break
		}
		batch = append(batch, msgs[i])
	}
	return batch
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
