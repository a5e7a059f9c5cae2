package servicecheck

import (
	"context"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/seam"
	"github.com/ackward-dev/ackward/model"
)

// ended returns why the call cannot go on, or nil.
func (t *turn) ended() error {
	if t.in.state() == dead {
		return seam.ErrReset
	}
	err := t.ctx.Err()
	if err != nil && t.in.Context.Err() != nil {
		t.in.world.mu.Lock()
		t.in.cutShort = true
		t.in.world.mu.Unlock()
	}
	return err
}

// left cuts d down to what the call's deadlines leave, and reports whether it had to.
func (t *turn) left(d time.Duration) (time.Duration, bool) {
	deadline, _ := t.ctx.Deadline()
	cut := false
	for _, at := range [...]time.Time{deadline, t.step.Deadline} {
		if at.IsZero() {
			continue
		}
		if t.step.Pinned {
			at = at.Add(-time.Microsecond)
		}
		if until := time.Until(at); until < d {
			d, cut = until, true
		}
	}
	return d, cut
}

// stall makes the call slow.
func (t *turn) stall(d time.Duration) error {
	w := t.in.world
	defer w.expect()()
	d, cut := t.left(d)
	w.willWake(d)
	t.actor.AwaitFor(d, func() bool { return t.in.state() == dead || t.ctx.Err() != nil })
	if err := t.ended(); err != nil || !cut {
		return err
	}
	return context.DeadlineExceeded
}

// Fault implements [seam.Turn].
func (t *turn) Fault() chaos.Fault { return t.fault }

// Actor implements [seam.Turn].
func (t *turn) Actor() string { return t.actor.Name() }

// Handler implements [seam.Turn].
func (t *turn) Handler() string {
	if t.attempt == nil {
		return ""
	}
	return t.attempt.actor
}

// Wait implements [seam.Turn].
func (t *turn) Wait(wake <-chan struct{}, limit time.Duration) (err error) {
	limit, cut := t.left(limit)
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-wake:
	case <-t.in.killed:
	case <-t.ctx.Done():
	case <-timer.C:
		if err = seam.ErrWaitedOut; cut {
			err = context.DeadlineExceeded
		}
	}
	t.actor.Pass(chaos.OpWake)
	if ended := t.ended(); ended != nil {
		return ended
	}
	return err
}

// Tell implements [seam.Turn].
func (t *turn) Tell(text string) {
	if run := t.in.world.run; run.Narrating() && !t.idle {
		run.Record(t.about(model.Event{Op: model.OpStep, Note: &model.Note{Text: text}}))
	}
}

// Leave implements [seam.Turn].
func (t *turn) Leave(res seam.Result) {
	w := t.in.world
	t.unpin()
	w.mu.Lock()
	news := w.account(t.unit(), t.guessed, res) || t.fault != chaos.None
	if u := t.unit(); news {
		w.stir()
	} else if u != nil && !t.step.Opens && t.step.Op != chaos.OpCommit && (u.lastLook == "" || res.Empty || res.Repeat != nil || !t.step.Inside) {
		u.lastLook = t.step.Text
	}
	// A call that was made to fail has had no answer, so its retry is no poll.
	stale, booting := t.fault == chaos.None && t.polls.learn(w, t.step.Text, res.Digest), len(w.units) == 0
	if booting {
		w.atBoot[t.step.Text] = res.Digest
	}
	digest, seen := w.atBoot[t.step.Text]
	nothingNew := res.Empty || seen && digest == res.Digest
	w.mu.Unlock()

	if !t.boots && (news || !t.idle && !booting && t.in.state() != dead) {
		switch {
		case t.fault == chaos.None && res.Err != nil:
			t.note.Text += prefixed(" fails", w.aside(res.Err))
		case t.fault == chaos.None && (t.step.Opens || t.attempt == nil && !t.receives && !news && nothingNew):
			t.note.Text = "" // a story does without it
		}
		t.record(model.Event{Op: model.OpStep})
	}
	w.checkAlways()
	if stale && t.idle && !news && !res.Open && !t.step.Inside {
		t.hold()
	}
}

func (t *turn) unit() *unit {
	if t.attempt == nil {
		return nil
	}
	return t.attempt.unit
}

// about says whose event e is.
func (t *turn) about(e model.Event) model.Event {
	e.By = t.actor.Name()
	if u := t.unit(); u != nil && e.ID == "" {
		e.ID, e.Sub = u.label, u.subName()
	}
	return e
}

func (t *turn) record(e model.Event) {
	if e.Note == nil {
		e.Note = &t.note
	}
	t.in.world.run.Record(t.about(e))
}

// interlude records a fault that comes before the call.
func (t *turn) interlude(op model.Op, fault chaos.Fault) {
	t.record(model.Event{Op: op, Note: &model.Note{Text: "before " + t.step.Text, At: t.note.At, Fault: fault.Phrase()}})
}
