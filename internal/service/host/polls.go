package host

import (
	"time"

	"github.com/ackward-dev/ackward/model"
)

// polls tells when a goroutine only asks the same question again and again, as
// a relay with a ticker does. Such a service is never silent, yet it is at rest.
type polls struct {
	progress int64 // the world's, when seen was last emptied
	seen     map[string]poll
	heldTo   time.Time // the end of its last hold, however short
	// untold is the latest poll that found something and is left out of the story, and text its words.
	untold *model.Note
	text   string
}

type poll struct {
	first  time.Time
	answer uint64
	times  int
}

// A poller that does not wait between polls shows by their number.
const tightLoop = 50

func (p *polls) refresh(a *activity) {
	if now := a.progress.Load(); now != p.progress {
		p.progress = now
		clear(p.seen)
	}
}

// repeats reports whether the call was made before, with no progress since.
func (p *polls) repeats(a *activity, text string) bool {
	p.refresh(a)
	seen, ok := p.seen[text]
	return ok && (time.Now().After(seen.first) || seen.times > tightLoop)
}

// learn notes a call's answer, and reports whether it is the same as last time.
func (p *polls) learn(a *activity, text string, answer uint64) bool {
	p.refresh(a)
	seen, ok := p.seen[text]
	if !ok {
		seen.first = time.Now()
	}
	if p.seen == nil {
		p.seen = map[string]poll{}
	}
	p.seen[text] = poll{seen.first, answer, seen.times + 1}
	return ok && seen.answer == answer
}

// withhold leaves a poll out of the story, until it turns out to have found work.
func (p *polls) withhold(note *model.Note, found bool) {
	if p.untold = nil; found {
		p.untold, p.text = note, note.Text
	}
	note.Text = ""
}

// tellLast puts the last poll back into the story, since its goroutine has gone on to act.
func (p *polls) tellLast() {
	if p.untold != nil {
		p.untold.Text, p.untold = p.text, nil
	}
}

// closeEnough is how long before the end of a stall a poller's last look may be.
const closeEnough = 500 * time.Millisecond

// hold slows an idle poller down, the more the longer nothing has happened, so
// that a minute of quiet costs a few polls and not thousands. Any progress lets
// it go at once.
func (t *turn) hold() {
	w, a := t.in.world, &t.in.world.activity
	if !w.run.Virtual() || w.run.Live() && w.host.locksWhilePolling {
		return
	}
	w.mu.Lock()
	progress, idle, window := a.progress.Load(), time.Since(a.lastProgress), a.window
	// One hold for each time that it wakes, so that a poll of several calls gets through.
	tight := t.polls.seen[t.step.Text].times > tightLoop
	skip := !time.Now().After(t.polls.heldTo) && !tight
	pause, next := min(idle, time.Since(t.polls.heldTo)), a.untilNext(w.queue.NextDue(time.Now()))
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
		t.actor.Doze(d, func() bool { return a.progress.Load() != progress || t.in.state() == dead || t.ctx.Err() != nil })
	}
	t.polls.heldTo = time.Now()
}
