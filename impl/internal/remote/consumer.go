package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/ackward-dev/ackward/model"
)

// receipts numbers the turns of all consumers, so that one consumer never
// mistakes another's receipt for its own.
var receipts atomic.Uint64

type consumer struct {
	broker *Broker
	sub    *subscription
	life   context.Context
	close  func()
	takes  sync.WaitGroup

	failingSince time.Time // of Receive, which has one caller at a time

	mu      sync.Mutex
	held    map[uint64]hold // by receipt
	sweepAt int             // the size of held at which to look for abandoned turns
	calls   uint64          // counts the calls that settle
}

// A hold is a turn that the consumer has not settled.
type hold struct {
	turn  *Turn
	since time.Time // the start of its lease, or later
}

func newConsumer(b *Broker, s *subscription) *consumer {
	c := &consumer{broker: b, sub: s, held: map[uint64]hold{}}
	life, end := context.WithCancel(b.life)
	c.life = life
	c.close = sync.OnceFunc(func() {
		c.mu.Lock()
		end()
		c.mu.Unlock()
		c.handBack()
	})
	return c
}

// Close implements [model.Consumer]. It charges no message with a failure.
func (c *consumer) Close() error {
	c.close()
	return nil
}

// handBack returns what the consumer holds, as far as the server can be
// reached in time. The rest comes again when its lease ends.
func (c *consumer) handBack() {
	b := c.broker
	ctx, cancel := b.config.Goodbye(c.life)
	defer cancel()
	_ = b.callWithin(ctx, b.linger, func(ctx context.Context) error {
		c.mu.Lock()
		var changes []Change
		for _, receipt := range slices.Sorted(maps.Keys(c.held)) {
			turn := c.held[receipt].turn
			changes = append(changes, Change{Turn: turn, Failed: turn.Failures})
		}
		c.held = nil
		c.mu.Unlock()
		defer c.takes.Wait()
		for chunk := range slices.Chunk(changes, MaxBatch) {
			if _, err := c.sub.store.Settle(ctx, Return, chunk); err != nil {
				return err
			}
		}
		return nil
	})
	c.sub.bell.Ring()
	b.herald.spread(c.sub.topic)
	b.leave(ctx, c)
}

// Receive implements [model.Consumer]. It rides out an outage, and reports one
// that has lasted for the Timeout.
func (c *consumer) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	s := c.sub
	if len(into) == 0 {
		return 0, Refuse("subscription %.64q: receive into an empty slice", s.name)
	}
	// Whatever ends this call, another consumer must take over the watch.
	defer s.bell.Ring()
	var pace backoff.BackOff
	for {
		if err := c.ended(ctx); err != nil {
			return 0, err
		}
		s.bell.Forget()
		got := c.take(ctx, min(len(into), MaxBatch))
		switch {
		case got.err == nil:
			c.failingSince, pace = time.Time{}, nil
			if len(got.turns) > 0 {
				if c.deliver(got.turns, into) {
					return len(got.turns), nil
				}
				_ = c.recall(got.turns[0].Token) // or they come again after their lease
				return 0, model.ErrClosed
			}
		case errors.As(got.err, new(Notice)):
			return 0, fmt.Errorf("subscription %.64q: %w", s.name, got.err)
		case c.ended(ctx) != nil:
			continue
		case c.failingSince.IsZero():
			c.failingSince = time.Now()
			fallthrough
		case time.Since(c.failingSince) < c.broker.config.Timeout:
			if pace == nil {
				pace = NewBackoff()
			}
			got.wait = pace.NextBackOff()
		default:
			c.failingSince = time.Time{}
			return 0, fmt.Errorf("subscription %.64q: receive: %w", s.name, got.err)
		}
		s.ringIn(got.wait)
		select {
		case <-s.bell:
		case <-ctx.Done():
		case <-c.life.Done():
		}
	}
}

func (c *consumer) ended(ctx context.Context) error {
	if c.life.Err() != nil {
		return model.ErrClosed
	}
	return ctx.Err()
}

type catch struct {
	turns []Turn
	wait  time.Duration
	err   error
}

// take leases messages. It lets the server finish even if ctx ends, and then
// gives them back: cut short, it would leave them leased to nobody.
func (c *consumer) take(ctx context.Context, n int) catch {
	b := c.broker
	token := rand.Uint64() | 1
	take := func(ctx context.Context) (got catch) {
		got.turns, got.wait, got.err = c.sub.store.Take(ctx, token, n)
		return got
	}
	_, local := c.sub.store.(Runner)
	if local {
		got := take(ctx)
		if !slices.ContainsFunc(got.turns, func(t Turn) bool { return t.Lapsed }) {
			return got
		}
		take = func(context.Context) catch { return got }
	}
	result, abandoned := make(chan catch), make(chan struct{})
	defer close(abandoned)

	c.mu.Lock()
	started := c.life.Err() == nil
	if started {
		c.takes.Add(1)
		if started = b.start(c.life, func() { c.fetch(token, take, result, abandoned) }); !started {
			c.takes.Done()
		}
	}
	c.mu.Unlock()
	if started {
		select {
		case got := <-result:
			return got
		case <-ctx.Done():
		case <-c.life.Done():
		}
	} else if local {
		_ = c.recall(token) // which cannot fail here
	}
	return catch{err: c.ended(ctx)}
}

func (c *consumer) fetch(token uint64, take func(context.Context) catch, result chan<- catch, abandoned <-chan struct{}) {
	defer c.takes.Done()
	ctx, cancel := context.WithTimeout(c.broker.linger, c.broker.config.Timeout)
	defer cancel()
	got := take(ctx)
	if len(got.turns) > 0 {
		got.turns, got.err = c.chargeLapses(ctx, got.turns)
	}
	select {
	case result <- got:
		if got.err == nil {
			return
		}
	case <-abandoned:
		if got.err == nil && len(got.turns) == 0 {
			return
		}
	}
	if c.recall(token) == nil && got.err == nil {
		c.sub.bell.Ring()
	}
}

func (c *consumer) recall(token uint64) error {
	ctx, cancel := context.WithTimeout(c.broker.linger, c.broker.config.grace())
	defer cancel()
	return c.sub.store.Recall(ctx, token)
}

// chargeLapses counts an expired lease as a failure, and returns the turns
// that go on. The Store does not count it in Take: while replies are being
// lost, that would use up the attempts of a message that no handler has seen.
func (c *consumer) chargeLapses(ctx context.Context, turns []Turn) ([]Turn, error) {
	config := c.broker.config
	var renew, bury []Change
	for i := range turns {
		if t := &turns[i]; t.Lapsed {
			if t.Failures++; t.Failures >= config.MaxAttempts {
				bury = append(bury, Change{Turn: t})
			} else {
				renew = append(renew, Change{Turn: t, Delay: config.Lease, Failed: t.Failures})
			}
		}
	}
	if len(bury) > 0 {
		if _, err := c.sub.store.Settle(ctx, Bury, bury); err != nil {
			return nil, err
		}
	}
	var stale []int
	if len(renew) > 0 {
		var err error
		if stale, err = c.sub.store.Settle(ctx, Renew, renew); err != nil {
			return nil, err
		}
	}
	if len(bury)+len(stale) == 0 {
		return turns, nil
	}
	gone := map[*Turn]bool{}
	for _, change := range bury {
		gone[change.Turn] = true
	}
	for _, i := range stale {
		gone[renew[i].Turn] = true
	}
	var kept []Turn
	for i := range turns {
		if !gone[&turns[i]] {
			kept = append(kept, turns[i])
		}
	}
	return kept, nil
}

// deliver reports false if the consumer has been closed meanwhile.
func (c *consumer) deliver(turns []Turn, into []model.Delivery) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		return false
	}
	now := time.Now()
	if len(c.held) > c.sweepAt {
		// A caller that never settles some turns must not leak them.
		long := c.broker.config.Lease + time.Minute
		maps.DeleteFunc(c.held, func(_ uint64, h hold) bool { return now.Sub(h.since) > long })
		c.sweepAt = 2*len(c.held) + MaxBatch
	}
	receipt := receipts.Add(uint64(len(turns))) - uint64(len(turns))
	for i := range turns {
		receipt++
		t := &turns[i]
		t.Topic = c.sub.topic
		c.held[receipt] = hold{turn: t, since: now}
		into[i] = model.Delivery{Message: t.Message, Attempt: t.Attempts, Receipt: receipt}
	}
	return true
}
