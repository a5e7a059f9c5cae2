package brokercheck

import (
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

// Most faults of a broker do harm only in a short window, which chance seldom
// hits. The workload can see some of those windows, whatever the broker.

// hintConfirm follows a publish that has succeeded.
func (p *publisher) hintConfirm() {
	var ripe chaos.Faults
	if p.crashes.Has(chaos.PowerLoss) {
		p.mu.Lock()
		if p.disk.Unsynced(p.batch[0].ID) {
			ripe = chaos.SetOf(chaos.PowerLoss)
		}
		p.mu.Unlock()
	}
	p.actor.Hint(engine.Hint{Ripe: ripe})
}

// hintHandling comes before the consumer handles t.
func (c *consumer) hintHandling(t *turn) {
	if c.run.Live() { // no pilot reads it, and a run on a server has thousands of fates
		return
	}
	var ripe chaos.Faults
	// With no traffic to come, nothing else will wake those whom a leaver leaves behind.
	if c.load.Consumers > 1 && (c.load.Lockstep || c.publishing.Load() == 0) && int(c.unsettled.Load()) <= len(c.subs)*len(c.turns) {
		ripe = ripe.With(chaos.ConsumerCrash, chaos.ConsumerLeave)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// Failures are counted, and something happens at a limit.
	if f := &c.sub.fates[t.message]; f.nacks > 0 || f.wasDead {
		ripe = ripe.With(chaos.HandlerError)
	}
	// A rebalance may hand a key's next message to another consumer.
	if t.Key != "" && len(c.sub.consumers) < c.load.Consumers+maxJoins && slices.ContainsFunc(c.sub.fates, func(f fate) bool { return f.open() && f.deliveries == 0 }) {
		ripe = ripe.With(chaos.ConsumerJoin)
	}
	c.actor.Hint(engine.Hint{Ripe: ripe})
}

// diskHint is for a call to the disk. Publishes that overlap may share a write,
// and each must then hear of its failure.
func (w *world) diskHint() engine.Hint {
	if w.inPublish.Load() < 2 {
		return engine.Hint{}
	}
	return engine.Hint{Ripe: chaos.SetOf(chaos.DiskFull, chaos.SyncFailed)}
}
