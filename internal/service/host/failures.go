package host

import (
	"cmp"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/chaos"
)

// refusedForGood is on offer at the steps that the user says may fail for good.
var refusedForGood = chaos.NewFault("refused-for-good", "it is refused for good", chaos.Refused)

const (
	// outageCalls ends an outage for a caller that retries without waiting.
	outageCalls = 12
	// refusalCalls ends a refusal for a caller that never gives up.
	refusalCalls = 32
)

// failures are the faults that outlast one call. The world's lock guards them.
type failures struct {
	outages map[string]*outage // by receiver
	// background is the step that fails for good when it is taken for no unit.
	background *refusal
}

type outage struct {
	until time.Time
	calls int
}

// A Refusal is one way in which a step fails for good. The zero value is none.
type Refusal struct {
	// Step is a name in [Spec.MayFail].
	Step string
	// Fault is what each call meets. [chaos.None] stands for the one of a receiver that is down.
	Fault chaos.Fault
}

type refusal struct {
	Refusal
	calls int
}

// mayFail returns the name under which the turn's step is declared to fail for good, or "".
func (t *turn) mayFail() string {
	for _, name := range t.in.world.spec.MayFail {
		if t.step.Down != chaos.None && (name == t.step.Text || name == t.step.Receiver) {
			return name
		}
	}
	return ""
}

// strike hands the seam its fault, if it has one to carry out. It reports false
// for a fault that is the gate's own.
func (f *failures) strike(t *turn, fault chaos.Fault) bool {
	w, step := t.in.world, t.step
	w.mu.Lock()
	defer w.mu.Unlock()
	name, refused := t.mayFail(), &f.background
	if u := t.unit(); u != nil {
		refused = &u.refusal
	}
	if step.Receiver != "" && !t.boots {
		w.ledger.reach(t, name, fault)
	}
	t.failed = t.failed || fault != chaos.None
	switch {
	case fault == chaos.Outage:
		if f.outages == nil {
			f.outages = map[string]*outage{}
		}
		f.outages[step.Receiver] = &outage{until: time.Now().Add(w.outage)}
	case fault == refusedForGood:
		*refused = &refusal{Refusal: Refusal{Step: name}}
	case fault == chaos.None:
	case fault == chaos.HandlerPanic || !step.Offer.Has(fault):
		return false
	default:
		t.fault, t.note.Fault = fault, fault.Phrase()
		return true
	}
	if r := *refused; r != nil && r.Step == name && r.calls < refusalCalls {
		r.calls++
		t.fault, t.note.Fault, t.forGood = cmp.Or(r.Fault, step.Down), "it is refused again", true
		w.ledger.reach(t, name, t.fault)
	} else if o := f.outages[step.Receiver]; o != nil && !t.boots && o.calls < outageCalls && time.Now().Before(o.until) {
		o.calls++
		t.fault, t.note.Fault = step.Down, "the outage goes on"
		w.ledger.reach(t, name, t.fault)
	} else {
		return true
	}
	if w.activity.excuse(); fault != chaos.None {
		t.note.Fault = fault.Phrase()
	}
	t.failed = true
	return true
}

// reach notes that a call is on its way to its receiver, and what befalls it.
// name is that of [turn.mayFail].
func (l *ledger) reach(t *turn, name string, fault chaos.Fault) {
	step := &t.step
	l.Receivers = appendNew(l.Receivers, step.Receiver)
	if fault != chaos.None && fault != chaos.Crash && step.Op == chaos.OpCall {
		l.FailedSteps = appendNew(l.FailedSteps, step.Text)
	}
	if name == "" {
		return
	}
	var refused Refusal
	if l.MayFailSteps = appendNew(l.MayFailSteps, name); fault != chaos.None {
		refused.Step = name
	}
	// The service may store the error, or treat a lost reply otherwise than a refusal.
	if class := fault.Class(); step.Offer.Has(fault) && fault != step.Down && (class == chaos.Refused || class == chaos.Unknown) {
		refused.Fault = fault
		l.refusals = appendNew(l.refusals, refused)
	}
	// A crash too can leave a call made, and the service without its answer.
	if step.Offer.Has(chaos.CallReplyLost) {
		l.refusals = appendNew(l.refusals, Refusal{name, chaos.CallReplyLost})
	}
	if u := t.unit(); u != nil && (refused.Step != "" || u.Refused.Step == name) {
		u.Refused = refused
	}
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
