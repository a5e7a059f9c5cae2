package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

var errEarlierFailed = Refuse("an earlier message of the call failed")

// Publish implements [model.Broker]. One bad message refuses the whole call.
func (b *Broker) Publish(ctx context.Context, msgs ...model.Message) error {
	return b.publish(ctx, 0, msgs)
}

// PublishAfter implements [model.Delayer].
func (b *Broker) PublishAfter(ctx context.Context, delay time.Duration, msgs ...model.Message) error {
	switch {
	case !b.guarantees.Has(model.Delays):
		return fmt.Errorf("publish for later: %w", Refuse("this broker cannot delay messages: %w", errors.ErrUnsupported))
	case delay > model.MaxDelay:
		return fmt.Errorf("publish for later: %w", Refuse("the delay is %v, and the limit is %v", delay, model.MaxDelay))
	}
	return b.publish(ctx, max(delay, 0), msgs)
}

func (b *Broker) publish(ctx context.Context, delay time.Duration, msgs []model.Message) error {
	if b.life.Err() != nil {
		return model.ErrClosed
	}
	size, oneTopic := 0, true
	for i := range msgs {
		m := &msgs[i]
		if err := b.check(m); err != nil {
			return fmt.Errorf("publish %.64q: %w", m.ID, err)
		}
		size, oneTopic = size+Size(m), oneTopic && m.Topic == msgs[0].Topic
	}
	switch {
	case len(msgs) == 0:
		return nil
	case len(msgs) > 1 && (!oneTopic || len(msgs) > MaxBatch || size > maxBatchBytes):
		return b.sendInParts(ctx, delay, msgs)
	}
	if err := b.send(ctx, delay, msgs, size); err != nil {
		return fmt.Errorf("publish to %.64q: %w", msgs[0].Topic, err)
	}
	return nil
}

// sendInParts publishes what one request cannot carry.
func (b *Broker) sendInParts(ctx context.Context, delay time.Duration, msgs []model.Message) error {
	order := make([]int, len(msgs))
	for i := range order {
		order[i] = i
	}
	// Stable, so that each key keeps its order.
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(msgs[i].Topic, msgs[j].Topic) })

	for sent := 0; sent < len(order); {
		batch, size := nextBatch(msgs, order[sent:])
		n := len(batch)
		if err := b.send(ctx, delay, batch, size); err != nil {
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
		if len(batch) > 0 && (m.Topic != batch[0].Topic || size+Size(m) > maxBatchBytes) {
			break
		}
		batch, size = append(batch, *m), size+Size(m)
	}
	return batch, size
}

// Size is what m counts for in the bytes of a batch: its payload and headers.
func Size(m *model.Message) int {
	size := len(m.Payload)
	for name, value := range m.Headers {
		size += len(name) + len(value)
	}
	return size
}

func (b *Broker) check(m *model.Message) error {
	switch {
	case len(m.Payload) > b.maxPayload:
		return Refuse("the payload has %d bytes, and the limit is %d", len(m.Payload), b.maxPayload)
	case len(m.Key) > MaxName:
		return checkName("key", m.Key)
	}
	err := cmp.Or(checkName("id", m.ID), checkName("topic", m.Topic))
	if err == nil && len(m.Headers) > 0 {
		err = model.CheckHeaders(m.Headers)
	}
	if err == nil && b.checker != nil {
		err = b.checker.Check(m)
	}
	return err
}
