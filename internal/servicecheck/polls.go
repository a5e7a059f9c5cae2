package servicecheck

import "time"

// polls tells when a goroutine only asks the same question again and again, as
// a relay with a ticker does. Such a service is never silent, yet it is at rest.
type polls struct {
	progress int64 // the world's, when seen was last emptied
	seen     map[string]poll
	heldTo   time.Time // the end of its last hold, however short
}

type poll struct {
	first  time.Time
	digest uint64
	times  int
}

// A poller that does not wait between polls shows by their number.
const tightLoop = 50

func (p *polls) refresh(w *world) {
	if now := w.progress.Load(); now != p.progress {
		p.progress = now
		clear(p.seen)
	}
}

// repeats reports whether the call was made before, with no progress since.
func (p *polls) repeats(w *world, text string) bool {
	p.refresh(w)
	seen, ok := p.seen[text]
	return ok && (time.Now().After(seen.first) || seen.times > tightLoop)
}

// learn notes a call's answer, and reports whether it is the same as last time.
func (p *polls) learn(w *world, text string, digest uint64) bool {
	p.refresh(w)
	seen, ok := p.seen[text]
	if !ok {
		seen.first = time.Now()
	}
	same := ok && seen.digest == digest
	if p.seen == nil {
		p.seen = map[string]poll{}
	}
	p.seen[text] = poll{seen.first, digest, seen.times + 1}
	return same
}

// hold slows an idle poller down, the more the longer nothing has happened, so
// that a minute of quiet costs a few polls and not thousands. Any progress lets
// it go at once.
func (t *turn) hold() {
	w := t.in.world
	if !w.run.Virtual() || w.run.Live() && w.locksWhilePolling {
		return
	}
	w.mu.Lock()
	progress, idle, window := w.progress.Load(), time.Since(w.lastProgress), w.window
	// One hold for each time that it wakes, so that a poll of several calls gets through.
	tight := t.polls.seen[t.step.Text].times > tightLoop
	skip := !time.Now().After(t.polls.heldTo) && !tight
	pause, next := min(idle, time.Since(t.polls.heldTo)), w.untilNextEvent()
	w.mu.Unlock()
	d := max(7*idle, time.Millisecond)
	if idle < window {
		d = min(d, window-idle)
	}
	// Its answer may change with time alone, as when a claim runs out. So it closes in
	// on the end of a stall or lease, and has its look before that, as it really would.
	if next > closeEnough {
		d = min(d, next/2-pause)
	}
	if left, cut := t.left(d); cut {
		d = left / 2
	}
	if !skip && d > 0 {
		t.actor.Doze(d, func() bool { return w.progress.Load() != progress || t.in.state() == dead || t.ctx.Err() != nil })
	}
	t.polls.heldTo = time.Now()
}

// closeEnough is how long before the end of a stall a poller's last look may be.
const closeEnough = 500 * time.Millisecond

// willWake notes that something which a fault holds back goes on after d.
func (w *world) willWake(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wakings = append(w.wakings, time.Now().Add(d))
}

// untilNextEvent returns the time to the next end of a stall, lease or back-off,
// or 0 if none is due. The caller holds mu.
func (w *world) untilNextEvent() (next time.Duration) {
	consider := func(at time.Time) {
		if d := time.Until(at); d > 0 && (next == 0 || d < next) {
			next = d
		}
	}
	for _, at := range w.wakings {
		consider(at)
	}
	for _, u := range w.units {
		consider(u.due)
	}
	return next
}
