package zoo

import (
	"context"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

const maxDeadTimers = 10

// A timekeeper ends leases from a list of timers. A nack or a renewal leaves the
// old timer there, and notes that the message's next one is to be skipped. When
// too many are dead it purges them. The mistake is to keep the notes, which then
// swallow a live timer.
type timekeeper struct {
	*queue
	broken bool

	// timers are in the order in which they are due, since all leases are as long.
	timers []leaseTimer
	skips  map[*entry]int
	dead   int
}

type leaseTimer struct {
	entry *entry
	due   time.Time
}

func openTimekeeper(s props.Setup, broken bool) (model.Broker, error) {
	return &timekeeper{queue: newQueue(s, design{}), broken: broken, skips: map[*entry]int{}}, nil
}

func (k *timekeeper) start(e *entry) {
	k.timers = append(k.timers, leaseTimer{e, k.Clock.Now().Add(k.Lease)})
	k.wake()
}

// cancel kills the timer of e, which must be the last that was started for it.
func (k *timekeeper) cancel(e *entry) {
	k.skips[e]++
	if k.dead++; k.dead < maxDeadTimers {
		return
	}
	dropped := map[*entry]int{}
	k.timers = slices.DeleteFunc(k.timers, func(t leaseTimer) bool {
		dropped[t.entry]++
		return dropped[t.entry] <= k.skips[t.entry]
	})
	if k.dead = 0; !k.broken {
		clear(k.skips)
	}
}

// fire ends the leases that are due, and returns when the next one is.
func (k *timekeeper) fire() (next time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for ; len(k.timers) > 0; k.timers = k.timers[1:] {
		switch t := k.timers[0]; {
		case k.Clock.Now().Before(t.due):
			return t.due
		case k.skips[t.entry] > 0:
			k.skips[t.entry]--
			k.dead = max(0, k.dead-1)
		default:
			t.entry.holder.release(t.entry, false)
		}
	}
	return time.Time{}
}

func (k *timekeeper) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	return k.join(topic, name, func(m *member) model.Consumer { return tenant{m, k} })
}

type tenant struct {
	*member
	keeper *timekeeper
}

func (c tenant) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	for ctx.Err() == nil {
		c.mu.Lock()
		wake := c.changed
		c.mu.Unlock()
		due := c.keeper.fire()
		if n, _, _ := c.take(into); n > 0 {
			return n, c.settle(into[:n], func(e *entry) error {
				c.keeper.start(e)
				return nil
			})
		}
		if err := c.Clock.Wait(ctx, wake, due); err != nil {
			return 0, err
		}
	}
	return 0, ctx.Err()
}

func (c tenant) Ack(_ context.Context, ds ...model.Delivery) error {
	return c.settle(ds, func(e *entry) error {
		c.keeper.timers = slices.DeleteFunc(c.keeper.timers, func(t leaseTimer) bool { return t.entry == e })
		c.keeper.dead = max(0, c.keeper.dead-c.keeper.skips[e])
		delete(c.keeper.skips, e)
		return c.commit(record{Line: c.line.name, Acked: e.ID})
	})
}

func (c tenant) Nack(_ context.Context, ds ...model.Delivery) error {
	return c.settle(ds, func(e *entry) error {
		c.keeper.cancel(e)
		c.release(e, false)
		return nil
	})
}

func (c tenant) Lease() time.Duration { return c.keeper.Lease }

func (c tenant) Extend(_ context.Context, ds ...model.Delivery) error {
	return c.settle(ds, func(e *entry) error {
		c.keeper.cancel(e)
		c.keeper.start(e)
		return nil
	})
}
