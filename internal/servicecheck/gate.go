package servicecheck

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/seam"
	"github.com/ackward-dev/ackward/model"
)

const (
	// maxAfterlife is how many calls a dead instance may make before the
	// goroutines that make them are taken for loops that ignore their context.
	maxAfterlife = 100
	// outageCalls ends an outage for a caller that retries without waiting.
	outageCalls = 12
)

// A caller is a goroutine of the service.
type caller struct {
	actor    *engine.Actor
	boots    bool // it runs Start
	receives bool // it runs a consumer loop
	// attempt is what it is handling. The world's lock guards it.
	attempt *attempt
	polls   polls
}

type outage struct {
	until time.Time
	calls int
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

// A turn is one call of the service's, from the gate to its return.
type turn struct {
	*caller
	in      *Instance
	ctx     context.Context
	step    seam.Step
	attempt *attempt
	guessed bool // that it is made for attempt
	fault   chaos.Fault
	variant uint32
	note    model.Note
	// idle marks a poll that has found nothing before. It meets no faults and
	// is not told, or there would be no end of either.
	idle bool
	// routine marks a step that only keeps order, or whose faults are all in its offer.
	routine bool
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
		if in.afterlife.Add(1) > maxAfterlife && !step.Pinned {
			runtime.Goexit()
		}
		return nil, seam.ErrReset
	}
	t := &turn{in: in, ctx: ctx, step: step, routine: routine}
	owner := in.name
	if t.attempt, _ = ctx.Value(attemptKey{}).(*attempt); t.attempt != nil {
		owner = t.attempt.actor + " " + t.attempt.unit.label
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
		t.note.At = callSite()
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
	if w.slow > 0 && !t.idle && !t.boots && !t.routine && !t.step.Sealed {
		return t.drag()
	}
	if t.faultOrOutage(fault) {
		return nil
	}
	switch fault {
	case chaos.Crash:
		t.interlude(model.OpCrash, fault)
		t.unpin()
		in.crash()
	case chaos.GracefulStop:
		t.interlude(model.OpStep, fault)
		pinned := t.step.Pinned
		t.unpin()
		if in.stop(); pinned && t.ctx.Err() == nil {
			t.step.Pinned = true
			in.pinned.Add(1)
		}
	case chaos.NetCut, chaos.NetStall, chaos.RepliesLost:
		t.interlude(model.OpStep, fault)
		w.disturb(fault, func() { time.Sleep(w.outage) })
	case chaos.Stall:
		t.interlude(model.OpStep, fault)
		w.stopRenewing(in, t.attempt)
		return t.stall(w.lease + w.backoff)
	case chaos.CallSlow:
		// The service's own time-outs pass, and no redelivery comes to mend what that does.
		t.interlude(model.OpStep, fault)
		return t.stall(w.lease / 2)
	case chaos.ContextEnded:
		t.note.Fault = fault.Phrase()
		t.record(model.Event{Op: model.OpStep})
		if t.attempt != nil && t.attempt.cancel != nil {
			t.attempt.cancel()
		}
		if t.ctx.Err() == nil {
			return context.DeadlineExceeded
		}
	}
	return t.ended()
}

// offer returns the faults that can make a difference here.
func (t *turn) offer() chaos.Faults {
	in, w, step := t.in, t.in.world, t.step
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.attempt == nil {
		t.attempt = t.caller.attempt
	}
	// In a serial run, a worker that is not given the handler's context can only be busy for it.
	if at := slices.IndexFunc(w.units, (*unit).running); w.serial && t.attempt == nil && at >= 0 && w.units[at].attempts[0].instance == in && !t.polls.repeats(w, step.Text) {
		t.attempt, t.guessed, w.background = w.units[at].attempts[0], true, true
	}
	t.idle = !t.routine && t.polls.repeats(w, step.Text)
	if t.idle || t.boots || w.serial || t.attempt == nil && !t.routine && w.chores > choresWithFaults {
		return chaos.Faults{}
	}
	offer := step.Offer
	// Between two effects, one crash is like another. So is one outage.
	fresh := func(what string) bool { return in.offeredAt[what] != w.effects || w.run.Live() }
	if in.state() != starting && fresh("") {
		offer = offer.With(chaos.Crash)
	}
	if in.graceful && in.state() == up && (fresh("") || step.Op == chaos.OpHandle || step.Op == chaos.OpAck) {
		offer = offer.With(chaos.GracefulStop)
	}
	if w.feed != nil {
		offer = offer.Union(w.spec.Own.Server.Faults().Intersect(networkFaults))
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
	if !step.Inside && fresh(step.Resource) {
		offer = offer.With(chaos.Outage)
	}
	return offer
}

// take is the step itself.
func (t *turn) take(offer chaos.Faults) (fault chaos.Fault) {
	verb, _, _ := strings.Cut(t.step.Text, " ")
	t.actor.Hint(engine.Hint{Verb: verb})
	switch a := t.actor; {
	case t.step.Sealed:
		fault, _ = a.Ask(t.step.Op, offer)
	case offer.Empty() && t.step.Op != chaos.OpHandle:
		a.Pass(t.step.Op)
	default:
		if t.in.world.run.Narrating() {
			a.IfPaused(&model.Note{Text: "pauses before " + t.step.Text, At: t.note.At})
		}
		fault, t.variant = a.Step(t.step.Op, offer)
	}
	w := t.in.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if offer.Has(chaos.Crash) {
		t.in.offeredAt[""] = w.effects
	}
	if offer.Has(chaos.Outage) {
		t.in.offeredAt[t.step.Resource] = w.effects
	}
	if fault != chaos.None {
		w.excuse()
	}
	return fault
}

// faultOrOutage hands the seam its fault, if it has one to carry out.
func (t *turn) faultOrOutage(fault chaos.Fault) bool {
	w, step := t.in.world, t.step
	w.mu.Lock()
	defer w.mu.Unlock()
	if fault == chaos.Outage {
		if w.outages == nil {
			w.outages = map[string]*outage{}
		}
		w.outages[step.Resource] = &outage{until: time.Now().Add(w.outage)}
	}
	o := w.outages[step.Resource]
	switch {
	case step.Offer.Has(fault):
		t.fault, t.note.Fault = fault, fault.Phrase()
	case fault != chaos.None && fault != chaos.Outage:
		return false
	case o != nil && !t.boots && o.calls < outageCalls && time.Now().Before(o.until):
		t.fault, t.note.Fault = step.Down, "the outage goes on"
		w.excuse()
		if o.calls++; fault == chaos.Outage {
			t.note.Fault = fault.Phrase()
		}
	}
	return true
}
