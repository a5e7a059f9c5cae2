package servicecheck

import (
	"errors"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// maxProgress is more than any sound service does with one input and no fault.
const maxProgress = 5000

// stir notes that the service is not at rest. The caller holds mu.
func (w *world) stir() {
	w.lastProgress = time.Now()
	w.progress.Add(1)
}

// excuse notes a fault, which is reason enough for more work. The caller holds mu.
func (w *world) excuse() {
	w.stir()
	w.exits, w.atLastFault, w.lastWork = 0, w.progress.Load(), time.Now()
}

// expect keeps the world from resting until done is called.
func (w *world) expect() (done func()) {
	add := func(n int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.expected += n
		w.stir()
	}
	add(1)
	return func() { add(-1) }
}

// rest lets the service work until nothing has happened for window, or until
// enough holds, which it reports. enough may be nil, and is called with mu held.
func (w *world) rest(window time.Duration, enough func() bool) bool {
	w.mu.Lock()
	w.window = window
	w.stir()
	w.mu.Unlock()
	for !w.over.Load() && w.run.Err() == nil {
		w.mu.Lock()
		w.expire()
		until, satisfied := w.horizon(), enough != nil && enough()
		restless := w.progress.Load()-w.atLastFault > maxProgress
		w.mu.Unlock()
		if satisfied || !time.Now().Before(until) {
			return satisfied
		}
		if restless {
			w.find(model.Stuck, nil, "the service never comes to rest\n%s %s", neverIdle, w.lastEffect())
		}
		w.run.Until(time.Until(until), func() bool {
			w.mu.Lock()
			defer w.mu.Unlock()
			return w.over.Load() || w.horizon().Before(until) || enough != nil && enough()
		})
	}
	return false
}

// horizon is when rest must look again: the next end of a lease or back-off,
// or else the time at which the world will count as at rest.
func (w *world) horizon() time.Time {
	window := w.window
	if w.expected > 0 || slices.ContainsFunc(w.units, (*unit).running) {
		window = w.patience
	}
	// The extra quarter lets a poller that was held for the whole window look once more.
	at, pending := w.lastProgress.Add(window+window/4), false
	for _, u := range w.units {
		if !u.due.IsZero() && (!pending || u.due.Before(at)) {
			at, pending = u.due, true
		}
	}
	return at
}

func (w *world) lastEffect() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lastWrite
}

// play runs the input under the plan's faults and then in calm. It returns the
// outcomes at which the service paused; the last is final. It goes on past one
// only while known denies it.
func (w *world) play(known func(*outcome) bool) (outcomes []*outcome) {
	w.send()
	settled := func() bool {
		o, err := w.observe()
		if err != nil || w.unfinished() != nil {
			return false
		}
		outcomes = append(outcomes, o)
		return known(o)
	}
	done := false
	if w.feed != nil {
		done = w.drain(settled)
	} else if !w.run.Virtual() { // time is dear
		w.rest(w.quiet/10, nil)
		done = settled()
	}
	if !done {
		w.rest(w.quiet, nil)
		w.run.Calm()
		done = settled()
	}
	// What faults sent to the dead-letter queue gets another chance: at once,
	// and again when any mark that a dead worker left must have run out.
	if !done && w.revive() {
		w.rest(w.quiet, nil)
		done = settled()
	}
	if !done {
		if w.feed == nil { // drain has been patient already
			w.rest(w.patience, w.onlyBeats)
		}
		if w.revive() {
			w.rest(w.quiet, nil)
		}
		if last := w.conclude(); last != nil {
			outcomes = append(outcomes, last)
		}
	}
	w.checkCharges()
	w.checkFinally()
	return outcomes
}

// conclude returns the outcome of a world at rest, or records why it has none.
func (w *world) conclude() *outcome {
	if w.over.Load() || w.run.Err() != nil {
		return nil
	}
	if u := w.unfinished(); u != nil {
		w.find(model.Stuck, u, "%s", w.whyStuck(u))
		return nil
	}
	o, err := w.observe()
	if errors.Is(err, errOpenTransaction) {
		w.find(model.Stuck, nil, "%v", err)
	} else if err != nil {
		w.refuse(err)
	}
	return o
}
