package broker

import (
	"context"
	"fmt"

	"github.com/ackward-dev/ackward/model"
)

// A shortage is a subscription that has no room for what is asked of it.
type shortage struct {
	sub   *subscription
	asked amount
}

// awaitRoom returns once every backlog has room for its share of msgs. It
// needs b.mu, and may release it meanwhile.
func (b *Broker) awaitRoom(ctx context.Context, msgs []model.Message, due dueTime) error {
	for {
		short, err := b.findShortage(msgs, due, false)
		if short.sub != nil && b.opts.DedupWindow > 0 {
			// A retry needs no room, and must not wait for its own first copy.
			short, err = b.findShortage(msgs, due, true)
		}
		if short.sub == nil || err != nil {
			return err
		}
		if b.opts.RefuseWhenFull {
			return fmt.Errorf("subscription %q: %w", short.sub.name, ErrFull)
		}
		t := short.sub.topic
		err = t.blocked.wait(ctx, &b.env, &b.mu, short.asked)
		b.offerRoom(t)
		if err != nil {
			return fmt.Errorf("subscription %q: %w: %w", short.sub.name, ErrFull, err)
		}
		if err := b.admits(ctx, b.closed); err != nil {
			return err
		}
	}
}

// offerRoom wakes one publisher that now fits, which will do the same in turn.
// To wake them all would cost each ack as much as there are publishers. It needs b.mu.
func (b *Broker) offerRoom(t *topic) {
	if t.blocked.any() {
		b.remeasure(t)
		t.blocked.wakeFirst(t.fits)
	}
}

func (t *topic) fits(a amount) bool { return t.stored.plus(a).within(t.allowed) }

func (b *Broker) limit() amount { return amount{int64(b.opts.MaxMessages), b.opts.MaxBytes} }

func (b *Broker) findShortage(msgs []model.Message, due dueTime, skipSeen bool) (short shortage, err error) {
	for i := range msgs {
		m := &msgs[i]
		t := b.topic(m.Topic)
		if t.tail == nil || skipSeen && b.seen.has(t.topicName, m.ID) {
			continue
		}
		if t.asked.n == 0 {
			b.asking = append(b.asking, t)
		}
		if t.asked = t.asked.plus(amount{1, plainSize(m)}); hasAnnex(m, due) {
			t.asked.bytes += annexSize(m.Headers)
		}
	}
	for _, t := range b.asking {
		if limit := b.limit(); !t.asked.within(limit) {
			err = fmt.Errorf("%w: %d messages of %d bytes for topic %q, where a backlog holds %d of %d bytes",
				ErrTooLarge, t.asked.n, t.asked.bytes, t.name, limit.n, limit.bytes)
		}
		if short.sub == nil && !t.fits(t.asked) {
			if longest, largest := b.remeasure(t); t.stored.n+t.asked.n > t.allowed.n {
				short = shortage{longest, t.asked}
			} else if !t.fits(t.asked) {
				short = shortage{largest, t.asked}
			}
		}
		t.asked = amount{}
	}
	clear(b.asking)
	b.asking = b.asking[:0]
	return short, err
}

// remeasure renews t.allowed, and returns the subscriptions that set its two
// parts. Only they can raise it, and each will offer the room when it does.
func (b *Broker) remeasure(t *topic) (longest, largest *subscription) {
	t.allowed = unlimited
	for _, s := range t.subscriptions() {
		s.mu.Lock()
		allowed := s.relieved().plus(b.limit())
		if allowed.n < t.allowed.n {
			longest, s.blocking = s, true
		}
		if allowed.bytes < t.allowed.bytes {
			largest, s.blocking = s, true
		}
		s.mu.Unlock()
		t.allowed = t.allowed.least(allowed)
	}
	return longest, largest
}
