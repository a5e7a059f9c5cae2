package servicecheck

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

type unitState uint8

const (
	waiting unitState = iota
	held              // by a consumer, or by the handler of a request
	done              // acked, or answered
	failed            // dead-lettered, or answered with an error
	skipped           // a request that a serial run leaves out
)

// A unit is one message for one subscription, or one request: what a serial
// run does at a time. The world's lock guards it.
type unit struct {
	model.Message
	sub   *subscription // nil for a request
	label string        // its name in the history
	item  int           // its place in the input, from 1; 0 if the service published it
	state unitState
	// chosen lets it be handled in a serial run.
	chosen bool

	due     time.Time // when its lease or back-off ends
	holder  *consumer
	receipt uint64
	turns   int
	charged int
	reached bool // the present turn has reached a handler
	cut     bool // and the handler gave up because its context had ended
	parked  bool // the service has put it on its own dead-letter topic
	revived bool
	// unfair says why an attempt should not have counted, and wronged that the
	// message was dead-lettered after one.
	unfair  string
	wronged bool

	attempts []*attempt // those still running
	lastErr  error
	handled  int // attempts that succeeded
	wrote    int // statements that it committed
	acted    bool
	// showed says that one of its effects is observed. lastLook is its latest call that had none.
	showed   bool
	lastLook string
	// at orders units by their first effect, and endedAt by their end.
	at, endedAt int
}

// An attempt is one call of a handler.
type attempt struct {
	unit      *unit
	instance  *Instance
	actor     string
	goroutine int64
	receipt   uint64
	// cancel is nil for a handler in the service's own loop, whose context is not ours to end.
	cancel context.CancelFunc
}

type attemptKey struct{}

func (u *unit) subName() string {
	if u.sub == nil {
		return ""
	}
	return u.sub.name
}

func (u *unit) String() string {
	if u.sub == nil {
		return "request " + strings.TrimPrefix(u.label, "request-")
	}
	return u.label + " in " + u.sub.name
}

// identity is the same for a unit in every run of one input, unless its id is generated.
func (u *unit) identity() string { return u.subName() + "\x00" + u.ID }

func (u *unit) finished() bool { return u.state >= done }

func (u *unit) running() bool {
	return slices.ContainsFunc(u.attempts, func(a *attempt) bool { return a.instance.state() != dead })
}

// follows reports whether u comes after earlier in the order of a key.
func (u *unit) follows(earlier *unit) bool {
	return u.Key != "" && u.Key == earlier.Key && u.sub == earlier.sub
}

func (u *unit) event(op model.Op, by string) model.Event {
	return model.Event{Op: op, ID: u.label, Sub: u.subName(), By: by}
}

// handle calls h for u, and turns a panic into an error.
func (in *Instance) handle(ctx context.Context, c *caller, at *attempt, h model.Handler, m model.Message) (err error) {
	w, u := in.world, at.unit
	at.instance, at.actor, at.goroutine = in, c.actor.Name(), engine.GoroutineID()
	w.mu.Lock()
	outer := c.attempt
	c.attempt, at.receipt, u.reached, u.attempts = at, u.receipt, true, append(u.attempts, at)
	w.mu.Unlock()

	err = errHandlerExited
	defer func() {
		if at.cancel != nil { // a loop of the service's own sees its handler's panic
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v%s", p, prefixed(" at ", callSite()))
			}
			at.cancel()
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		c.attempt, u.attempts = outer, slices.DeleteFunc(u.attempts, func(other *attempt) bool { return other == at })
		if in.state() == dead {
			return
		}
		if w.stir(); err == nil {
			u.handled++
		} else {
			u.lastErr, u.cut = err, ctx.Err() != nil && isCancel(err)
		}
	}()
	return h(context.WithValue(ctx, attemptKey{}, at), m)
}

// touch notes an effect of u, which may be nil. One that is no work cannot have
// changed the outcome. The caller holds mu.
func (w *world) touch(u *unit, what string, work bool) {
	if work {
		w.lastWork = time.Now()
	}
	w.effects++
	w.clock++
	w.lastWrite, w.uninspected, w.chores = what, true, 0
	if now, n := time.Now(), len(w.effectTimes); n == 0 || now.After(w.effectTimes[n-1]) {
		w.effectTimes = append(w.effectTimes, now)
	}
	if u == nil {
		w.background = true
	} else {
		u.acted, u.at = true, cmp.Or(u.at, w.clock)
	}
}

// end gives u its final state, for now. The caller holds mu.
func (w *world) end(u *unit, state unitState) {
	w.clock++
	w.effects++
	u.state, u.due, u.holder, u.at, u.endedAt = state, time.Time{}, nil, cmp.Or(u.at, w.clock), w.clock
	w.lastWork = time.Now()
	w.stir()
}

func (w *world) unfinished() *unit {
	w.mu.Lock()
	defer w.mu.Unlock()
	at := slices.IndexFunc(w.units, (*unit).running)
	if at < 0 {
		at = slices.IndexFunc(w.units, func(u *unit) bool { return !u.finished() })
	}
	if at < 0 {
		return nil
	}
	return w.units[at]
}

func (w *world) whyStuck(u *unit) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case u.running():
		var place string
		if w.run.Narrating() {
			place = waitSite(u.attempts[len(u.attempts)-1].goroutine)
		}
		return fmt.Sprintf("the handler of %s does not return\nit has been blocked for %v%s", u, w.patience, prefixed(" at ", place))
	case u.state == held:
		return fmt.Sprintf("%s is received and never acked", u)
	case u.sub == nil:
		return fmt.Sprintf("%s finds no instance that is up", u)
	default:
		return fmt.Sprintf("%s waits, and no consumer receives it", u)
	}
}

// checkCharges finds a healthy message that was dead-lettered for no fault of its own.
func (w *world) checkCharges() {
	w.mu.Lock()
	at := slices.IndexFunc(w.units, func(u *unit) bool { return u.wronged && u.state == done })
	var u unit
	if at >= 0 {
		u = *w.units[at]
	}
	w.mu.Unlock()
	if at >= 0 {
		w.find(model.WrongDeadLetter, &u, "%s was dead-lettered though it is healthy\n%s", &u, u.unfair)
	}
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}
