package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/queue"
	"github.com/ackward-dev/ackward/model"
)

// A Unit is one message for one subscription, or one try of a request: what a
// serial run does at a time. During its run, the world's lock guards it.
type Unit struct {
	// A request has no subscription, and is never in the queue.
	queue.Entry
	// Label is its name in the history.
	Label string
	// Item is its place in the input, from 1, or 0 if the service published it.
	Item int

	// LastErr ended its last failed attempt, and Panicked says that a run-time error has ended one.
	LastErr  error
	Panicked bool
	// Handled counts the attempts that succeeded, and Wrote the writes that it committed.
	Handled, Wrote int
	// First, Shown and Last are its first effect, the first that is observed, and its last.
	First, Shown, Last Moment
	// Ended is when it reached its final state.
	Ended Moment
	// LastLook is its latest call that had no effect.
	LastLook string
	// Refused is the failure of a step that may fail for good, if no later call of it succeeded.
	Refused Refusal

	attempts []*attempt // those still running
	reached  bool       // the present turn has reached a handler
	cut      bool       // and the handler gave up because the instance was stopping
	// unfair says why an attempt should not have counted, and wronged that the
	// message was dead-lettered after one.
	unfair  *finding.Finding
	wronged bool
	// refusal is the step that fails for good when it is taken for this unit.
	refusal *refusal
	// round counts the times in a row that its subscription has put the work off, by publishing to itself.
	round int
}

// A Moment is a point in a run. The zero value is never.
type Moment struct {
	// Count orders moments, and Time is how long after the run's start it came.
	Count int
	Time  time.Duration
}

func unitOf(e *queue.Entry) *Unit { return e.Owner.(*Unit) }

// add makes a unit of the run. The caller holds mu.
func (w *world) add(m model.Message, sub *queue.Subscription, label string, item int) *Unit {
	u := &Unit{Entry: queue.Entry{Message: m, Sub: sub}, Label: label, Item: item}
	u.Owner, w.units = u, append(w.units, u)
	return u
}

// IsRequest reports whether u is a request, and no message.
func (u *Unit) IsRequest() bool { return u.Sub == nil }

// SubName returns the name of u's subscription, or "".
func (u *Unit) SubName() string {
	if u.IsRequest() {
		return ""
	}
	return u.Sub.Name
}

func (u *Unit) String() string {
	if u.IsRequest() {
		return "request " + strings.TrimPrefix(u.Label, "request-")
	}
	return u.Label + " in " + u.Sub.Name
}

// Identity is the same for a unit in every run of one input, unless its id is generated.
func (u *Unit) Identity() string { return u.SubName() + "\x00" + u.ID }

// Acted reports whether u has had an effect.
func (u *Unit) Acted() bool { return u.Last.Count > 0 }

// At is when u took effect, or ended without any.
func (u *Unit) At() Moment { return cmp.Or(u.First, u.Ended) }

// Follows reports whether u comes after earlier, if that was there first: they
// share a key, or are tries of one request.
func (u *Unit) Follows(earlier *Unit) bool {
	return u.Entry.Follows(&earlier.Entry) || u.IsRequest() && u.Item == earlier.Item
}

// Finding returns a finding that is about u, which may be nil.
func (u *Unit) Finding(cause finding.Cause, format string, args ...any) *finding.Finding {
	f := finding.New(cause, format, args...)
	if u != nil {
		f.ID, f.Sub = u.Label, u.SubName()
	}
	return f
}

func (u *Unit) running() bool {
	return slices.ContainsFunc(u.attempts, func(a *attempt) bool { return a.instance.state() != dead })
}

func (u *Unit) event(op model.Op, by string) model.Event {
	return model.Event{Op: op, ID: u.Label, Sub: u.SubName(), By: by}
}

// An attempt is one call of a handler.
type attempt struct {
	unit      *Unit
	instance  *Instance
	actor     string
	goroutine int64
	receipt   uint64
	// cancel is nil for a handler in the service's own loop, whose context is not ours to end.
	cancel context.CancelFunc
}

type attemptKey struct{}

var errHandlerExited = errors.New("the handler's goroutine exited")

// injectedPanic is the value of a panic that a fault makes.
type injectedPanic struct{}

func (injectedPanic) Error() string { return "injected panic" }

// handle calls h for the attempt's unit, and turns a panic into an error.
func (in *Instance) handle(ctx context.Context, c *caller, at *attempt, h model.Handler, m model.Message) (err error) {
	w, u := in.world, at.unit
	at.instance, at.actor, at.goroutine = in, c.actor.Name(), engine.GoroutineID()
	w.mu.Lock()
	outer := c.attempt
	c.attempt, at.receipt, u.reached, u.attempts = at, u.Receipt, true, append(u.attempts, at)
	w.ledger.attempts++
	w.mu.Unlock()

	err = errHandlerExited
	defer func() {
		var fault bool
		if at.cancel != nil { // a loop of the service's own sees its handler's panic
			if p := recover(); p == (injectedPanic{}) {
				// The service's own code may never panic, so it need not outlive one that it does not recover.
				w.run.Record(model.Event{Op: model.OpCrash, By: at.actor, Note: &model.Note{Text: "dies of the panic"}})
				w.transport.crash(in)
			} else if p != nil {
				_, fault = p.(runtime.Error)
				err = fmt.Errorf("panic: %v%s", p, prefixed(" at ", callSite("")))
			}
			at.cancel()
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		c.attempt, u.attempts = outer, slices.DeleteFunc(u.attempts, func(other *attempt) bool { return other == at })
		if in.state() == dead {
			return
		}
		if w.activity.stir(); err == nil {
			u.Handled++
		} else {
			u.LastErr, u.Panicked, u.cut = err, fault, endedByStop(ctx) && errors.Is(err, context.Canceled)
		}
	}()
	return h(context.WithValue(ctx, attemptKey{}, at), m)
}

// changed hears from the queue. The caller holds mu.
func (w *world) changed(e *queue.Entry, change queue.Change) {
	if w.over.Load() {
		return
	}
	switch u := unitOf(e); change {
	case queue.Delivered:
		u.reached, u.cut, w.ledger.chores = false, false, 0
		w.ledger.effects++
	case queue.Lapsed:
		if w.tracked[e.Sub] && !u.reached && !e.Holder.Renews {
			u.unfair = u.Finding(finding.ChargedWhileWaiting, "an attempt was charged for a lease that ran out before the message reached the handler")
		}
	case queue.Acked:
		w.ledger.end(u)
	case queue.Buried:
		w.ledger.end(u)
		u.wronged = u.wronged || u.unfair != nil
		w.run.Record(u.event(model.OpDead, ""))
	case queue.Revived:
		if u.refusal, u.Ended = nil, (Moment{}); u.Wrote == 0 {
			u.First = Moment{}
		}
		w.run.Record(u.event(model.OpRevive, ""))
	}
	w.activity.stir()
}

// unfinished returns a unit that is being handled, or else one that is still to be, or nil.
func (w *world) unfinished() *Unit {
	w.mu.Lock()
	defer w.mu.Unlock()
	at := slices.IndexFunc(w.units, (*Unit).running)
	if at < 0 {
		at = slices.IndexFunc(w.units, func(u *Unit) bool { return !u.Finished() })
	}
	if at < 0 {
		return nil
	}
	return w.units[at]
}

func (w *world) whyStuck(u *Unit) *finding.Finding {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case u.running():
		var place string
		if w.run.Narrating() {
			place = waitSite(u.attempts[len(u.attempts)-1].goroutine)
		}
		return u.Finding(finding.Blocked, "the handler of %s does not return\nit has been blocked for %v%s", u, w.patience, prefixed(" at ", place))
	case u.State == queue.Held:
		return u.Finding(finding.Blocked, "%s is received and never acked", u)
	case u.IsRequest():
		return u.Finding(finding.KeepsExiting, "%s finds no instance that is up", u)
	}
	return u.Finding(finding.NeverReceived, "%s waits, and no consumer receives it", u)
}
