package host

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// maxLateCalls is how many calls a dead instance may make before the goroutines
// that make them are taken for loops that ignore their context.
const maxLateCalls = 100

// A caller is a goroutine of the service.
type caller struct {
	actor *engine.Actor
	// loop is its name, if it is a function of Go.
	loop     string
	boots    bool // it runs Start
	receives bool // it runs a consumer loop
	recovers bool // a panic in it does not end the test
	failed   bool // a call of its has met a fault
	// attempt is what it is handling. The world's lock guards it.
	attempt *attempt
	polls   polls
}

func (w *world) callerOf(a *engine.Actor) *caller {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.callers[a]
	if c == nil {
		c = &caller{actor: a}
		w.callers[a] = c
	}
	return c
}

// Enter implements [seam.Gate].
func (in *Instance) Enter(ctx context.Context, step seam.Step) (seam.Turn, error) {
	t, err := in.enter(ctx, step, false)
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (in *Instance) enter(ctx context.Context, step seam.Step, routine bool) (*turn, error) {
	if in.state() == dead {
		if in.lateCalls.Add(1) > maxLateCalls && !step.Pinned {
			runtime.Goexit()
		}
		return nil, seam.ErrReset
	}
	t := &turn{in: in, ctx: ctx, step: step, routine: routine}
	owner := in.name
	if t.attempt, _ = ctx.Value(attemptKey{}).(*attempt); t.attempt != nil {
		owner = t.attempt.actor + " " + t.attempt.unit.Label
	}
	t.caller = in.world.callerOf(in.world.run.Self(owner, step.Text))
	if step.Pinned {
		in.pinned.Add(1)
	}
	if err := t.begin(); err != nil {
		t.unpin()
		return nil, err
	}
	return t, nil
}

func (t *turn) unpin() {
	if t.step.Pinned {
		t.step.Pinned = false
		t.in.pinned.Add(-1)
		t.in.endContext()
	}
}

// begin takes the step, and carries out the faults that any call can meet.
func (t *turn) begin() error {
	in, w := t.in, t.in.world
	t.note.Text = t.step.Text
	if w.run.Narrating() {
		t.note.At = callSite(t.step.Library)
	}
	if err := t.ended(); err != nil {
		return err
	}
	offer := t.offer()
	if t.idle && t.step.Opens {
		t.hold()
		offer = t.offer()
	}
	fault := t.take(offer)
	if err := t.ended(); err != nil {
		return err
	}
	if w.failures.strike(t, fault) {
		if w.Pace > 0 && !t.idle && !t.boots && !t.routine && !t.step.Sealed {
			return t.drag()
		}
		return nil
	}
	if fault == chaos.ContextEnded {
		t.note.Fault = fault.Phrase()
		t.record(model.Event{Op: model.OpStep})
		if t.attempt != nil && t.attempt.cancel != nil {
			t.attempt.cancel()
		}
		if t.ctx.Err() == nil {
			return context.DeadlineExceeded
		}
		return t.ended()
	}
	op := model.OpStep
	if fault == chaos.Crash {
		op = model.OpCrash
	}
	t.record(model.Event{Op: op, Note: &model.Note{Text: "before " + t.step.Text, At: t.note.At, Fault: fault.Phrase()}})
	switch fault {
	case chaos.Crash:
		t.unpin()
		w.transport.crash(in)
	case chaos.HandlerPanic:
		t.unpin()
		panic(injectedPanic{})
	case chaos.GracefulStop:
		pinned := t.step.Pinned
		t.unpin()
		if in.stop(); pinned && t.ctx.Err() == nil {
			t.step.Pinned = true
			in.pinned.Add(1)
		}
	case chaos.Stall:
		t.stopRenewing()
		return t.stall(w.lease + w.backoff)
	case chaos.CallSlow:
		// The service's own time-outs pass, and no redelivery comes to mend what that does.
		return t.stall(w.lease / 2)
	default:
		w.transport.strike(fault)
	}
	return t.ended()
}

// offered names a fault that is the same at every step between two effects.
type offered struct {
	fault    chaos.Fault
	receiver string
}

// offer returns the faults that can make a difference here.
func (t *turn) offer() chaos.Faults {
	in, w, step := t.in, t.in.world, t.step
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.attempt == nil {
		t.attempt = t.caller.attempt
	}
	repeats := t.polls.repeats(&w.activity, step.Text)
	// In a serial run, a worker that is not given the handler's context can only be busy for it.
	if w.serial != nil && t.attempt == nil && !repeats {
		if at := slices.IndexFunc(w.units, (*Unit).running); at >= 0 && w.units[at].attempts[0].instance == in {
			t.attempt, w.ledger.Background = w.units[at].attempts[0], true
		}
	}
	t.idle = !t.routine && repeats
	w.ledger.traceTime(t)
	if t.idle || t.boots || w.serial != nil || t.attempt == nil && !t.routine && w.ledger.chores > choresWithFaults {
		return chaos.Faults{}
	}
	fresh := func(f chaos.Fault, receiver string) bool {
		// A shared value changes unseen, and outlives a crash.
		return in.offeredAt[offered{f, receiver}] != w.ledger.effects || w.run.Live() || f == chaos.Crash && w.ledger.HasShared
	}
	offer := step.Offer.Union(w.transport.faults())
	// A panic is injected only in a handler, and only where it is sure to be recovered.
	if !t.recovers || t.caller.attempt == nil || !fresh(chaos.HandlerPanic, "") && !t.routine {
		offer = offer.Minus(chaos.SetOf(chaos.HandlerPanic))
	}
	if in.state() != starting && fresh(chaos.Crash, "") {
		offer = offer.With(chaos.Crash)
	}
	if in.graceful && in.state() == up && (fresh(chaos.Crash, "") || step.Op == chaos.OpHandle || step.Op == chaos.OpAck) {
		offer = offer.With(chaos.GracefulStop)
	}
	if t.routine {
		return offer
	}
	if !step.Sealed {
		offer = offer.With(chaos.Stall, chaos.CallSlow)
	}
	if !step.Inside && t.ctx.Done() != nil {
		offer = offer.With(chaos.ContextEnded)
	}
	if !step.Inside && step.Down != chaos.None && fresh(chaos.Outage, step.Receiver) {
		offer = offer.With(chaos.Outage)
	}
	if t.mayFail() != "" {
		offer = offer.With(refusedForGood)
	}
	return offer
}

// take is the step itself.
func (t *turn) take(offer chaos.Faults) (fault chaos.Fault) {
	w := t.in.world
	verb, _, _ := strings.Cut(t.step.Text, " ")
	t.actor.Hint(engine.Hint{Verb: verb})
	switch a := t.actor; {
	case t.step.Sealed:
		fault, _ = a.Ask(t.step.Op, offer)
	case offer.Empty() && t.step.Op != chaos.OpHandle:
		a.Pass(t.step.Op)
	default:
		if w.run.Narrating() {
			a.IfPaused(&model.Note{Text: "pauses before " + t.step.Text, At: t.note.At})
		}
		fault, t.variant = a.Step(t.step.Op, offer)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, o := range [...]offered{{chaos.Crash, ""}, {chaos.HandlerPanic, ""}, {chaos.Outage, t.step.Receiver}} {
		if offer.Has(o.fault) {
			t.in.offeredAt[o] = w.ledger.effects
		}
	}
	if fault != chaos.None {
		w.activity.excuse()
	}
	return fault
}

// stopRenewing lets the lease of the turn's attempt run out. Without one it lets
// all of the instance's, since a worker may be busy for any.
func (t *turn) stopRenewing() {
	w, at := t.in.world, t.attempt
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, u := range w.units {
		if u.Holder != nil && u.Holder.Process == &t.in.process && u.Due.IsZero() && (at == nil || at.unit == u && at.receipt == u.Receipt) {
			w.queue.StartLease(&u.Entry)
		}
	}
}

// Paces is the number of ways in which a serial run can be slow.
const Paces = len(paceUnits)

// paceUnits holds how long a call takes at each pace, in units of about a second
// that make no round time. The last two show what is measured in minutes.
var paceUnits = [...]time.Duration{1, 2, 65, 135}

// drag delays a call of a slow run, but never up to its deadline.
func (t *turn) drag() error {
	w := t.in.world
	d := w.lease / 29 * paceUnits[w.Pace-1]
	if left, cut := t.left(w.lease * 1000); cut {
		d = min(d, left/16*time.Duration(w.Pace))
	}
	// That is no progress, or a poller would never be seen to repeat itself.
	defer w.postponeRest(0)()
	return t.delay(d)
}
