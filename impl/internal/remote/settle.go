package remote

import (
	"context"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// Lease implements [model.Extender].
func (c *consumer) Lease() time.Duration { return c.broker.config.Lease }

// Ack implements [model.Consumer].
func (c *consumer) Ack(ctx context.Context, ds ...model.Delivery) error {
	return c.settle(ctx, "ack", ds, func(t *Turn) (Verb, Change) { return Remove, Change{Turn: t} })
}

// Nack implements [model.Consumer].
func (c *consumer) Nack(ctx context.Context, ds ...model.Delivery) error {
	config := c.broker.config
	return c.settle(ctx, "nack", ds, func(t *Turn) (Verb, Change) {
		failed := t.Failures + 1
		if failed >= config.MaxAttempts {
			return Bury, Change{Turn: t}
		}
		return Return, Change{Turn: t, Delay: config.delay(failed), Failed: failed}
	})
}

// Extend implements [model.Extender].
func (c *consumer) Extend(ctx context.Context, ds ...model.Delivery) error {
	return c.settle(ctx, "extend", ds, func(t *Turn) (Verb, Change) {
		return Renew, Change{Turn: t, Delay: c.Lease(), Failed: t.Failures}
	})
}

// An errand is one call to [Store.Settle].
type errand struct {
	verb    Verb
	changes []Change
	items   []int // the index of each change in the caller's deliveries
}

func (c *consumer) settle(ctx context.Context, what string, ds []model.Delivery, decide func(*Turn) (Verb, Change)) error {
	if c.life.Err() != nil {
		return model.ErrClosed
	}
	var results model.BatchError
	fail := func(i int, err error) {
		if results == nil {
			results = make(model.BatchError, len(ds))
		}
		results[i] = fmt.Errorf("subscription %.64q: %s %.64q: %w", c.sub.name, what, ds[i].ID, err)
	}

	for _, e := range c.plan(ds, decide, fail) {
		stale, err := c.run(ctx, e)
		if e.verb != Renew {
			c.sub.bell.Ring()
		}
		if err != nil {
			// They stay held, so that the caller can try again.
			for _, i := range e.items {
				fail(i, err)
			}
			continue
		}
		for _, k := range stale {
			fail(e.items[k], model.ErrStale)
		}
		c.settled(ds, e)
	}
	switch {
	case results == nil:
		return nil
	case len(ds) == 1:
		return results[0]
	}
	return results
}

func (c *consumer) run(ctx context.Context, e *errand) ([]int, error) {
	if _, local := c.sub.store.(Runner); local && e.verb != Bury && ctx.Err() == nil {
		return c.sub.store.Settle(ctx, e.verb, e.changes)
	}
	var stale []int
	if err := c.broker.callWithin(ctx, c.life, func(ctx context.Context) (err error) {
		stale, err = c.sub.store.Settle(ctx, e.verb, e.changes)
		return err
	}); err != nil {
		return nil, err
	}
	return stale, nil
}

// plan groups the deliveries by verb, and fails those that are not held.
func (c *consumer) plan(ds []model.Delivery, decide func(*Turn) (Verb, Change), fail func(int, error)) []*errand {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls++
	var errands []*errand
	for i := range ds {
		h, ok := c.held[ds[i].Receipt]
		if !ok {
			fail(i, model.ErrStale)
			continue
		}
		verb, change := decide(h.turn)
		if h.turn.call == c.calls { // named twice in this call
			if verb != Renew {
				fail(i, model.ErrStale)
			}
			continue
		}
		h.turn.call = c.calls
		var e *errand
		for _, open := range errands {
			if open.verb == verb && len(open.items) < MaxBatch {
				e = open
			}
		}
		if e == nil {
			room := min(len(ds)-i, MaxBatch)
			e = &errand{verb, make([]Change, 0, room), make([]int, 0, room)}
			errands = append(errands, e)
		}
		e.changes, e.items = append(e.changes, change), append(e.items, i)
	}
	return errands
}

func (c *consumer) settled(ds []model.Delivery, e *errand) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, i := range e.items {
		if receipt := ds[i].Receipt; e.verb != Renew {
			delete(c.held, receipt)
		} else if h, ok := c.held[receipt]; ok {
			c.held[receipt] = hold{h.turn, time.Now()}
		}
	}
}
