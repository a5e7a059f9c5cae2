package brokercheck

import (
	"context"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// No clock says how soon a message must come, so the rules for delays need only
// one that says how soon it must not. That a delayed message is lost, or never
// wakes the broker, shows in the calm as for any other. That it holds up others
// shows there too, behind one that is not due before the run ends.

// nearDelays are in hundredths of a lease. A longer one goes before a shorter,
// which must move the broker's timer; equal ones can share a batch; none is
// round; and all are over before the faults are.
var nearDelays = [...]time.Duration{225, 40, 40, 330, 110, 110, 110}

// delayedCycle is the number of bits in [Workload.Delayed].
const delayedCycle = 8

// delayOf returns the delay of message n, or 0.
func (w *Workload) delayOf(n int, lease time.Duration) time.Duration {
	switch {
	case n+1 == w.Distant && n%2 == 0:
		return 800 * lease // which a broker with a low limit still takes
	case n+1 == w.Distant:
		return (1<<32 + 100) * time.Millisecond // 50 days, or next to nothing in 32 bits
	case w.Delayed>>(n%delayedCycle)&1 != 0:
		return lease * nearDelays[n%len(nearDelays)] / 100
	}
	return 0
}

func publishAfter(ctx context.Context, b model.Broker, delay time.Duration, msgs []model.Message) error {
	if delay > 0 {
		return b.(model.Delayer).PublishAfter(ctx, delay, msgs...)
	}
	return b.Publish(ctx, msgs...)
}

// auditDelay checks that the delivery t did not come early. The caller holds the lock.
func (c *consumer) auditDelay(t *turn, m *messageState) {
	if m.delay == 0 || m.sentTick == 0 {
		return
	}
	// A broker may count in milliseconds, and a server's clock may run a little fast.
	margin := time.Millisecond
	if !c.run.Virtual() {
		margin += min(m.delay/50, time.Second)
	}
	if t.waited >= m.delay-margin {
		c.situations |= delayWaited
		return
	}
	c.run.Record(finding(model.Early, t.ID, c.sub.name,
		"%s got %s after %v, though it was published with a delay of %v", c.sub.name, t.ID, t.waited.Round(time.Microsecond), m.delay))
}

// distant returns the message that is not due in this run, if the broker may have
// it. The caller holds the lock.
func (w *world) distant() *messageState {
	if n := w.load.Distant - 1; n >= 0 && n < len(w.messages) && w.messages[n].copies > 0 {
		return &w.messages[n]
	}
	return nil
}

// aboutDistant is a line for the report that message n is stuck, if the distant
// one may be in its way. The caller holds the lock.
func (w *world) aboutDistant(n int) string {
	m, d := &w.messages[n], w.distant()
	if d == nil || d.Topic != m.Topic {
		return ""
	}
	shared := "topic"
	if d.Key != "" && w.load.behindDistant(n) {
		shared = "key"
	}
	return fmt.Sprintf("\n%s, of the same %s, has a delay of %v, and must hold up nothing meanwhile", d.ID, shared, d.delay)
}

// behindDistant reports whether message n shares its key with the distant one.
func (w *Workload) behindDistant(n int) bool {
	return w.Distant > 0 && w.Distant <= w.Messages && w.message(w.Distant-1).Key == w.message(n).Key
}

// BlamesDelay reports whether v, which no crash explains, is the loss or the
// standstill of a delayed message, or a standstill behind one.
func (w Workload) BlamesDelay(v model.Violation) bool {
	n := indexOf(v.ID, w.Messages)
	if n < 0 || v.Kind != model.Lost && v.Kind != model.Stuck {
		return false
	}
	return w.delayOf(n, time.Second) > 0 || v.Kind == model.Stuck && w.behindDistant(n)
}
