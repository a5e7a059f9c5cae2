package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// errAckLost is the fate of an ack that [Load.LoseAcks] kept from the broker.
var errAckLost = errors.New("the ack was dropped on purpose")

// consume receives and acks until ctx ends, and joins again after an error.
func (s *subscription) consume(ctx context.Context, c model.Consumer) {
	r := s.r
	var timer *timer
	if r.load.Work > 0 {
		var err error
		if timer, err = newTimer(ctx); err != nil {
			r.abort(errors.Join(err, c.Close()))
			return
		}
		defer timer.close()
	}
	into := make([]model.Delivery, r.load.Receive)
	for {
		err := s.serve(ctx, c, into, timer)
		_ = c.Close() // what it held comes again, or the drain will tell
		for err != nil {
			if !r.failed(ctx, err) {
				return
			}
			if c, err = r.broker().Subscribe(ctx, r.topic, s.name); err != nil {
				err = fmt.Errorf("subscribe: %w", err)
			}
		}
	}
}

// serve returns the error that ended c.
func (s *subscription) serve(ctx context.Context, c model.Consumer, into []model.Delivery, timer *timer) error {
	r := s.r
	for {
		// A broker need not look at ctx while it has messages ready.
		if r.ended.Load() {
			return context.Canceled
		}
		n, err := c.Receive(ctx, into)
		if err != nil {
			return fmt.Errorf("receive: %w", err)
		}
		ds := into[:n]
		if r.journal != nil {
			s.inspect(ds)
			r.journal.handled(s.index, ds)
		}
		if timer != nil && n > 0 {
			if err := timer.sleep(time.Duration(n) * r.load.Work); err != nil {
				return err
			}
		}
		s.acking.Add(1)
		if r.load.LoseAcks > 0 {
			err = ackSome(ctx, c, ds, r.load.LoseAcks)
		} else {
			err = c.Ack(ctx, ds...)
		}
		s.acking.Add(-1)
		s.settle(ds, err)
		if err != nil {
			if err := brokenBy(err, n); err != nil {
				// Only leaving brings back what a broker without leases still counts as held.
				return fmt.Errorf("ack: %w", err)
			}
		}
	}
}

// ackSome drops a share of the acks, and gives each delivery its own result.
func ackSome(ctx context.Context, c model.Consumer, ds []model.Delivery, share float64) error {
	results := make(model.BatchError, len(ds))
	sent := make([]model.Delivery, 0, len(ds))
	for i, d := range ds {
		if rand.Float64() < share {
			results[i] = errAckLost
		} else {
			sent = append(sent, d)
		}
	}
	if len(sent) == 0 {
		return results
	}
	err, next := c.Ack(ctx, sent...), 0
	for i := range results {
		if results[i] == nil {
			results[i] = model.ErrorOf(err, next)
			next++
		}
	}
	return results
}

// brokenBy returns the first error of an ack of n deliveries that says more than
// that a turn was over.
func brokenBy(err error, n int) error {
	for i := range n {
		if err := model.ErrorOf(err, i); err != nil && !errors.Is(err, errAckLost) && !errors.Is(err, model.ErrStale) {
			return err
		}
	}
	return nil
}
