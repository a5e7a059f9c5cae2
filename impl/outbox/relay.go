package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A Publisher is the part of a [model.Broker] that the relay needs.
type Publisher interface {
	Publish(ctx context.Context, msgs ...model.Message) error
}

// linger is how long the relay gives a transaction to commit after Add.
const linger = 4 * time.Millisecond

// Relay publishes committed messages and deletes those that the broker has
// confirmed. It logs errors and tries again, and returns only when ctx ends,
// with nil, or when the broker is closed.
//
// Run one in every process that calls [Outbox.Add], which wakes it. Relays take
// turns, so more of them add availability and not speed.
func (o *Outbox) Relay(ctx context.Context, to Publisher) error {
	var clock model.SystemClock
	wait := o.options.Poll
	for {
		sent, err := o.Flush(ctx, to)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, model.ErrClosed):
			return err
		case err != nil:
			o.options.Logger.WarnContext(ctx, "the outbox relay will try again", "error", err)
		}
		wake := o.added
		if err != nil && sent == 0 && !isVerdict(err) {
			wake = nil // new messages are no reason to hammer what is down
		}
		// The transaction behind the last Add may still be open, so slow down
		// by steps.
		wait = min(4*wait, o.options.Poll)
		select {
		case <-wake:
			wait = linger
			_ = clock.Wait(ctx, nil, time.Now().Add(linger))
		case <-time.After(wait):
		case <-ctx.Done():
			return nil
		}
	}
}

// Flush publishes what can go now, and returns how many messages that was. It
// leaves what waits for a retry or a delay, and everything if another relay is
// at work.
func (o *Outbox) Flush(ctx context.Context, to Publisher) (sent int, err error) {
	limit, began := o.options.Batch, time.Now()
	var failure error
	for {
		t := turn{Outbox: o, to: to, limit: limit, began: began}
		err := t.take(ctx)
		sent, limit = sent+t.sent, t.limit
		if t.failure != nil {
			failure = t.failure
		}
		if err != nil || t.sent == 0 && (t.outage || !t.sifted) {
			if err = errors.Join(err, failure); err != nil {
				return sent, fmt.Errorf("outbox: %w", err)
			}
			return sent, nil
		}
	}
}
