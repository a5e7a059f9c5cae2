package bench

import (
	"runtime"
	"time"
)

// mark reads the counters. Counting allocations stops the world for a moment.
func (c *conductor) mark(allocations bool) mark {
	var stats runtime.MemStats
	if allocations {
		runtime.ReadMemStats(&stats)
	}
	m := mark{shut: c.window.shutFor(), mallocs: stats.Mallocs, at: c.now(), acked: c.acked(), confirmed: c.confirmed()}
	if c.journal != nil {
		m.waited = time.Duration(c.journal.waited.Load())
	}
	return m
}

// await watches the round until the deadline, or until done, if not nil, says so.
func (c *conductor) await(deadline time.Duration, done func() bool) error {
	for began := c.now(); ; {
		if err := c.watch(); err != nil {
			return err
		}
		now := c.now()
		if now >= deadline || done != nil && done() {
			return nil
		}
		// Look often at first, so that a short phase ends promptly.
		if err := pause(c.calls, min(deadline-now, max(tick, min((now-began)/50, slowTick)))); err != nil {
			return err
		}
	}
}

// watch tunes the window and the sampling, draws the timeline, and notices a stall.
func (c *conductor) watch() error {
	if c.broken.Load() {
		return errBroken
	}
	m := c.mark(false)
	c.tune(m)
	if c.first.at != 0 && c.last.at == 0 {
		c.deepestBehind = max(c.deepestBehind, m.confirmed-m.acked)
		c.plot(m)
	}

	// A long gap between two looks means that this process did not run, as when a
	// laptop sleeps. That is no silence of the broker's.
	c.silence += min(m.at-c.watchedAt, 2*slowTick)
	if c.watchedAt = m.at; c.moved() || c.crashing.Load() {
		c.silence = 0
	}
	if c.silence > c.patience() {
		return errStalled
	}
	return nil
}

// moved reports whether anything was confirmed or acked since it was last asked.
func (c *conductor) moved() bool {
	before := c.progress
	c.progress = c.confirmed()
	for _, s := range c.subs {
		c.progress += s.acked.Load()
	}
	return c.progress != before
}

func (c *conductor) patience() time.Duration {
	wait := c.load.Patience + c.lease + c.load.Work*time.Duration(c.load.Receive)
	if c.load.Rate > 0 && !c.stopped.Load() {
		wait += time.Duration(c.gap())
	}
	return wait
}

func (c *conductor) tune(m mark) {
	horizon := 250 * time.Millisecond
	if c.load.Rate > 0 {
		horizon = time.Second
	}
	acks, span := m.acked-c.horizon.acked, m.at-c.horizon.at
	if span > horizon {
		acks = int64(float64(acks) * float64(horizon) / float64(span))
	}
	_, most := c.windowBounds()
	c.window.widen(min(acks, most))
	// The stride stays as it is while measuring, so that every sample weighs the same.
	if c.load.Rate == 0 && c.from.load() == never && span >= tick {
		c.stride.Store(strideFor(float64(acks) / min(span, horizon).Seconds()))
	}
	if span >= horizon {
		c.horizon = m
	}
}

// plot adds a point to the timeline. When that is full, pairs of points become one.
func (c *conductor) plot(m mark) {
	if m.at-c.point.at < c.pointEvery {
		return
	}
	c.timeline = append(c.timeline, Point{
		Seconds:    (m.at - c.first.at).Seconds(),
		MsgsPerSec: float64(m.acked-c.point.acked) / (m.at - c.point.at).Seconds(),
		Backlog:    max(0, m.confirmed-m.acked),
	})
	c.point = m
	if len(c.timeline) == pointsAtMost {
		for i := range pointsAtMost / 2 {
			a, b := c.timeline[2*i], c.timeline[2*i+1]
			c.timeline[i] = Point{b.Seconds, (a.MsgsPerSec + b.MsgsPerSec) / 2, max(a.Backlog, b.Backlog)}
		}
		c.timeline, c.pointEvery = c.timeline[:pointsAtMost/2], 2*c.pointEvery
	}
}
