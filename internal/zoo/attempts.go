package zoo

import (
	"context"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// An attemptCounter gives out the number of the attempt as its receipt. The mistake
// is to forgive a message its failures when a handler shows progress by renewing:
// a later turn then has the same number.
type attemptCounter struct {
	*queue
	broken bool
	// numbers holds the attempt's number for each of the queue's own receipts.
	numbers map[uint64]uint64
}

func openAttemptCounter(s props.Setup, broken bool) (model.Broker, error) {
	return &attemptCounter{newQueue(s, design{}), broken, map[uint64]uint64{}}, nil
}

func (a *attemptCounter) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	return a.join(topic, name, func(m *member) model.Consumer { return renewer{m, a} })
}

type renewer struct {
	*member
	attempts *attemptCounter
}

func (c renewer) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	n, err := c.member.Receive(ctx, into)
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, d := range into[:n] {
		if at := slices.IndexFunc(c.line.entries, func(e *entry) bool { return e.receipt == d.Receipt }); at >= 0 {
			c.attempts.numbers[d.Receipt] = uint64(c.line.entries[at].failures + 1)
		}
		into[i].Receipt = c.attempts.numbers[d.Receipt]
	}
	return n, err
}

// turns gives each delivery the queue's receipt of the running turn with its number.
func (c renewer) turns(ds []model.Delivery) []model.Delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	turns := slices.Clone(ds)
	for i, d := range ds {
		turns[i].Receipt = 1 << 63 // matches none
		for _, e := range c.line.entries {
			if number, ok := c.attempts.numbers[e.receipt]; ok && e.ID == d.ID && number == d.Receipt {
				turns[i].Receipt = e.receipt
			}
		}
	}
	return turns
}

func (c renewer) Ack(ctx context.Context, ds ...model.Delivery) error {
	return c.member.Ack(ctx, c.turns(ds)...)
}

func (c renewer) Nack(ctx context.Context, ds ...model.Delivery) error {
	return c.member.Nack(ctx, c.turns(ds)...)
}

func (c renewer) Lease() time.Duration { return c.Setup.Lease }

func (c renewer) Extend(_ context.Context, ds ...model.Delivery) error {
	return c.settle(c.turns(ds), func(e *entry) error {
		if !c.Clock.Now().Before(e.until) {
			return model.ErrStale
		}
		if e.until = c.Clock.Now().Add(c.Lease()); c.attempts.broken {
			e.failures = 0
		}
		return nil
	})
}
