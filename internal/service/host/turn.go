package host

import (
	"context"
	"hash/maphash"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/model"
)

// A turn is one call of the service's, from the gate to its return.
type turn struct {
	*caller
	in      *Instance
	ctx     context.Context
	step    seam.Step
	attempt *attempt
	fault   chaos.Fault
	variant uint32
	// forGood says that every call of this step meets the fault.
	forGood bool
	note    model.Note
	waited  bool
	// idle marks a poll that has found nothing before. It meets no faults and
	// is not told, or there would be no end of either.
	idle bool
	// routine marks a step that only keeps order, or whose faults are all in its offer.
	routine bool
}

// ended returns why the call cannot go on, or nil.
func (t *turn) ended() error {
	if t.in.state() == dead {
		return seam.ErrReset
	}
	err := t.ctx.Err()
	if err != nil && endedByStop(t.ctx) {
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
	until, _ := t.left(d)
	defer t.in.world.expectIn(until)()
	return t.delay(d)
}

// delay waits for d, and fails if the call's context or deadline ends first.
func (t *turn) delay(d time.Duration) error {
	d, cut := t.left(d)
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
func (t *turn) Wait(what string, wake <-chan struct{}, limit time.Duration) (err error) {
	// A transaction that only waits for its turn to begin has done nothing that others could see.
	if !t.waited && !t.step.Opens && t.in.world.run.Narrating() && !t.idle {
		t.waited = true
		t.record(model.Event{Op: model.OpStep, Note: &model.Note{Text: "waits for " + what, At: t.note.At}})
	}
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
		t.record(model.Event{Op: model.OpStep, Note: &model.Note{Text: text}})
	}
}

var answerSeed = maphash.MakeSeed()

// Leave implements [seam.Turn].
func (t *turn) Leave(res seam.Result) {
	w, answer := t.in.world, maphash.Bytes(answerSeed, res.Answer)
	t.unpin()
	w.mu.Lock()
	news := w.ledger.account(t, res) || t.fault != chaos.None
	if u := t.unit(); news {
		w.activity.stir()
		t.polls.tellLast()
	} else if u != nil && !t.step.Opens && t.step.Op != chaos.OpCommit && (u.LastLook == "" || res.Empty || len(res.Effects) > 0 || !t.step.Inside) {
		u.LastLook = t.step.Text
	}
	// A call that was made to fail has had no answer, so its retry is no poll.
	stale, booting := t.fault == chaos.None && t.polls.learn(&w.activity, t.step.Text, answer), len(w.units) == 0
	if booting {
		w.ledger.atBoot[t.step.Text] = answer
	}
	first, seen := w.ledger.atBoot[t.step.Text]
	told := !t.boots && (news || t.in.state() != dead && (!t.idle && !booting || !stale && !res.Empty))
	switch {
	case !told || t.fault != chaos.None:
	case res.Err != nil:
		t.note.Text += " fails" + w.aside(res.Err)
	case t.step.Opens:
		t.note.Text = "" // a story does without it
	case t.attempt == nil && !t.receives && !news && (res.Empty || t.idle || seen && first == answer):
		t.polls.withhold(&t.note, !res.Empty)
	}
	w.mu.Unlock()

	if told {
		t.record(model.Event{Op: model.OpStep})
	}
	w.inspect()
	if stale && t.idle && !news && !res.Open && !t.step.Inside {
		t.hold()
	}
}

func (t *turn) unit() *Unit {
	if t.attempt == nil {
		return nil
	}
	return t.attempt.unit
}

// record adds e to the history, in the name of the turn's actor and unit.
func (t *turn) record(e model.Event) {
	if e.By = t.actor.Name(); e.Note == nil {
		e.Note = &t.note
	}
	if u := t.unit(); u != nil && e.ID == "" {
		e.ID, e.Sub = u.Label, u.SubName()
	}
	t.in.world.run.Record(e)
}
