package brokercheck

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/serial"
	"github.com/ackward-dev/ackward/model"
)

// A consumer receives, applies and settles messages, one session after another.
type consumer struct {
	*world
	actor  *engine.Actor
	name   string
	number int // within its subscription
	subAt  int
	sub    *subState

	// These belong to the session.
	life    *life
	handle  model.Consumer
	inbox   []model.Delivery
	turns   []turn
	scratch []model.Delivery

	// These are guarded by the world's lock.
	present         *serial.Context // ends the session; nil between two
	dismissed, gone bool
}

// A turn is a delivery in a consumer's hands.
type turn struct {
	model.Delivery
	// message is its number, or -1 for what the workload did not publish.
	message int
	receipt uint64
	// verdict is OpAck or OpNack once it has been handled.
	verdict model.Op
	// sureUntil is how long its hold had left when it was settled.
	sureUntil time.Time
	// waited, for a delayed message, is the time from its first publish until the broker had handed it out.
	waited time.Duration
	trailMark
}

// An ending is why a session ends.
type ending uint8

const (
	goOn ending = iota
	reconnect
	leaves
	// vanishes is a crash that the broker is not told of.
	vanishes
	// vanishesForGood is one after which the consumer is never closed.
	vanishesForGood
)

// join starts one more consumer of a subscription, if there is room for it.
// The caller does not hold the lock.
func (w *world) join(subAt int) {
	w.mu.Lock()
	sub := &w.subs[subAt]
	n := len(sub.consumers)
	if n >= w.load.Consumers+maxJoins {
		w.mu.Unlock()
		return
	}
	sub.consumers = slices.Grow(sub.consumers, 1)[:n+1]
	c := sub.consumers[n] // the last run's, for its memory
	if c == nil {
		c = new(consumer)
		sub.consumers[n] = c
	}
	*c = consumer{
		world: w, name: names().consumers[subAt][n], number: n, subAt: subAt, sub: sub,
		inbox: resized(c.inbox, w.load.Prefetch), turns: c.turns[:0], scratch: c.scratch[:0],
	}
	clear(c.inbox)
	w.mu.Unlock()
	if n >= w.load.Consumers {
		w.tell(c.name, "joins", chaos.ConsumerJoin)
	}
	w.run.Go(c.name, c.work)
}

func (w *world) earlySubs() int {
	if w.load.LateJoin {
		return w.load.Subscriptions - 1
	}
	return w.load.Subscriptions
}

func (c *consumer) work(a *engine.Actor) {
	c.actor = a
	if c.subAt >= c.earlySubs() {
		a.Await(func() bool { return c.confirms.Load() > 0 || c.publishing.Load() == 0 })
	}
	for failures := 0; ; failures++ {
		if c.life = c.up(a); c.life == nil {
			return
		}
		ctx, cancel := c.callContext(c.life.ctx)
		handle, err := c.life.client(c.number).Subscribe(ctx, c.sub.topic, c.sub.name)
		c.guard.count("in Subscribe")
		if cancel(); err != nil {
			c.backOff(a, failures, "subscribe: ", err)
			continue
		}
		c.handle, failures = handle, 0
		if c.session() == leaves {
			if c.retire() {
				return
			}
			a.Sleep(c.Lease / 4)
		}
	}
}

func (c *consumer) session() (end ending) {
	ctx := serial.WithCancel(c.life.ctx)
	defer ctx.Cancel()
	c.joined(ctx)
	if c.piling.Load() {
		c.actor.Await(func() bool { return !c.piling.Load() || ctx.Err() != nil })
	}
	for failures := 0; end == goOn && ctx.Err() == nil; {
		var err error
		if end, err = c.round(ctx); err == nil {
			failures = 0
		} else if ctx.Err() == nil {
			// An adapter is expected to reconnect by itself.
			c.backOff(c.actor, failures, "receive: ", err)
			failures++
		}
	}
	if end == vanishesForGood && c.retire() {
		c.stayAway()
	} else if end >= vanishes {
		c.actor.Sleep(c.pastLease())
	}
	if c.leaving() && end == goOn {
		end = leaves
	}
	if end == leaves {
		c.tell(c.name, "leaves", chaos.ConsumerLeave)
	}
	_ = c.handle.Close() // whatever it held must come again either way
	return end
}

// joined records the subscription, if this is its first consumer.
func (c *consumer) joined(session *serial.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.present = session
	if c.sub.since != 0 || c.life.ctx.Err() != nil {
		return
	}
	c.sub.since = c.nextTick()
	c.subscribed.Add(1)
	c.progress++
	c.run.Record(model.Event{
		Op: model.OpSubscribe, Sub: c.sub.name, Topic: c.sub.topic, By: c.name,
		Terms: model.Terms{Unordered: !c.Guarantees.Has(model.Ordered), Effects: model.EffectsRecorded, Declared: c.Guarantees},
	})
}

// leaving ends the consumer's holds, and reports whether it was told to leave.
func (c *consumer) leaving() (dismissed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expire(c.sub, func(h *hold) bool { return h.by == c })
	c.sub.closes++
	dismissed, c.dismissed, c.present = c.dismissed, false, nil
	return dismissed
}

// retire lets the consumer stay away for good if another remains, since its
// return would hide that the others were not woken.
func (c *consumer) retire() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gone = c.run.Virtual() && slices.ContainsFunc(c.sub.consumers, func(other *consumer) bool { return other != c && !other.gone })
	return c.gone
}

// stayAway keeps the consumer open and silent while its broker lives, since
// its Close would hide that nobody watches the leases that it holds.
func (c *consumer) stayAway() {
	c.absent.Add(1)
	c.actor.Await(func() bool { return c.life.ctx.Err() != nil })
	c.absent.Add(-1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gone = false
}

// round receives one batch and sees it through.
func (c *consumer) round(ctx context.Context) (ending, error) {
	c.leavePoison()
	c.actor.Step(chaos.OpReceive, chaos.Faults{})
	asked := c.asking()
	n, err := c.handle.Receive(ctx, c.inbox)
	if err != nil {
		c.receiveFailed()
		return goOn, err
	}
	if n < 1 || n > len(c.inbox) {
		c.run.Abort(fmt.Errorf("the broker's Receive returned %d and no error, for a slice of %d", n, len(c.inbox)))
		return reconnect, nil
	}
	c.busy.Add(1)
	defer c.busy.Add(-1)
	c.sent(c.inbox[:n])
	if now := c.run.Now(); c.run.Virtual() && !c.run.Hurried() && now.UnixNano() > c.stalledUntil.Load() {
		asked.time = now // no time has passed since the broker let go of them
	}

	f, _ := c.actor.Step(chaos.OpDeliver, chaos.SetOf(chaos.DeliveryLost, chaos.DeliveryDelayed, chaos.DeliveryRepeated))
	if f == chaos.DeliveryDelayed {
		c.actor.Sleep(c.pastLease())
	}
	if f == chaos.DeliveryLost {
		c.missed()
		return c.afterLoss(), nil
	}
	c.received(asked, f)
	if end := c.handleAll(); end != goOn {
		return end, nil
	}
	return c.settleAll(f == chaos.DeliveryRepeated), nil
}

// afterLoss is what follows a lost delivery or ack. Without leases only a
// broken connection can lose one, and the broker learns of that.
func (c *consumer) afterLoss() ending {
	if c.Guarantees.Has(model.Leases) {
		return goOn
	}
	return reconnect
}
