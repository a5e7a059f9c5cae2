package host

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/queue"
)

const (
	// maxProgress is more than any sound service does with one input and no fault.
	maxProgress = 5000
	// longRetry is more than most do.
	longRetry = 200
)

// activity tells whether the service is at rest. The world's lock guards it, but for progress.
type activity struct {
	// progress counts what shows that the service is not at rest.
	progress     atomic.Int64
	lastProgress time.Time
	// lastWork is as lastProgress, but for what cannot have changed the outcome.
	lastWork time.Time
	window   time.Duration // of the present rest
	expected int           // stalls and restarts under way
	wakings  []time.Time   // when each stall ends
	// exits counts those since the last fault, and atLastFault is the progress by then.
	exits       int
	atLastFault int64
	revived     bool // the dead letters were sent back before any rest
}

// stir notes that the service is not at rest.
func (a *activity) stir() {
	a.lastProgress = time.Now()
	a.progress.Add(1)
}

// excuse notes a fault, which is reason enough for more work.
func (a *activity) excuse() {
	a.stir()
	a.exits, a.atLastFault, a.lastWork = 0, a.progress.Load(), time.Now()
}

// untilNext returns the time to due or to the next end of a stall, or 0 if neither lies ahead.
func (a *activity) untilNext(due time.Time) (next time.Duration) {
	for _, at := range append(slices.Clip(a.wakings), due) {
		if d := time.Until(at); d > 0 && (next == 0 || d < next) {
			next = d
		}
	}
	return next
}

// expect keeps the world from resting until done is called.
func (w *world) expect() (done func()) { return w.postponeRest(1) }

// postponeRest is expect, whose start and end each count as that much progress.
func (w *world) postponeRest(progress int64) (done func()) {
	add := func(n int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.activity.expected, w.activity.lastProgress = w.activity.expected+n, time.Now()
		w.activity.progress.Add(progress)
	}
	add(1)
	return func() { add(-1) }
}

// expectIn is expect for something that a fault holds back for d.
func (w *world) expectIn(d time.Duration) (done func()) {
	w.mu.Lock()
	w.activity.wakings = append(w.activity.wakings, time.Now().Add(d))
	w.mu.Unlock()
	return w.expect()
}

// rest lets the service work until nothing has happened for window, or until
// enough holds, which it reports. enough may be nil, and is called with mu held.
func (w *world) rest(window time.Duration, enough func() bool) bool {
	a := &w.activity
	w.mu.Lock()
	a.window = window
	a.stir()
	w.mu.Unlock()
	for w.goesOn() {
		w.mu.Lock()
		w.queue.Expire()
		until, satisfied := w.horizon(), enough != nil && enough()
		progress, last := a.progress.Load()-a.atLastFault, w.ledger.LastEffect
		w.mu.Unlock()
		if satisfied || !time.Now().Before(until) {
			return satisfied
		}
		if progress > longRetry && !w.reviveEarly() && progress > maxProgress {
			w.find(finding.New(finding.NeverRests, "the service never comes to rest\nits last effect was %s", last))
		}
		w.run.Until(time.Until(until), func() bool {
			w.mu.Lock()
			defer w.mu.Unlock()
			return w.over.Load() || w.horizon().Before(until) || enough != nil && enough()
		})
	}
	return false
}

// horizon is when rest must look again: the next end of a lease, back-off or
// delay, or else the time at which the world will count as at rest.
func (w *world) horizon() time.Time {
	a := &w.activity
	window := a.window
	if a.expected > 0 || slices.ContainsFunc(w.units, (*Unit).running) {
		window = w.patience
	}
	// The extra quarter lets a poller that was held for the whole window look once more.
	at, pending := a.lastProgress.Add(window+window/4), false
	for _, u := range w.units {
		// A serial run waits for a delayed message only once it has chosen it.
		if !u.Due.IsZero() && (!pending || u.Due.Before(at)) && (w.serial == nil || !u.Delayed || u.Chosen) {
			at, pending = u.Due, true
		}
	}
	return at
}

// play runs the input under the plan's faults and then in calm. It goes on past
// a rest only while enough denies it.
func (w *world) play(enough func(*Snapshot) bool) {
	w.send()
	settled := func() bool {
		s, err := w.snapshot()
		if err != nil || w.unfinished() != nil {
			return false
		}
		w.keep(s)
		return enough(s)
	}
	done, patient := w.transport.drain(settled)
	// What faults sent to the dead-letter queue gets another chance, once the last of them is over.
	w.mu.Lock()
	clear(w.failures.outages)
	w.mu.Unlock()
	if !done && w.revive() != nil {
		w.rest(w.quiet, nil)
		done = settled()
	}
	if !done {
		if !patient {
			w.rest(w.patience, nil)
		}
		// One that gets through only now had to wait for a mark of a dead worker to run out.
		late := w.revive()
		if late != nil {
			w.rest(w.quiet, nil)
		}
		if s := w.conclude(); s != nil {
			if at := slices.IndexFunc(late, func(u *Unit) bool { return u.State == queue.Done }); at >= 0 {
				s.Overdue = late[at]
			}
			w.keep(s)
		}
	}
	w.checkCharges()
	w.checkFinally()
}

func (w *world) keep(s *Snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.result.Rests = append(w.result.Rests, s)
}

// revive sends the dead letters back, and returns them.
func (w *world) revive() (dead []*Unit) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.over.Load() {
		return nil
	}
	for _, e := range w.queue.Revive() {
		dead = append(dead, unitOf(e))
	}
	return dead
}

// reviveEarly ends the faults and revives the dead letters once, for a service that
// may be retrying until one of those is handled. It reports whether there were any.
func (w *world) reviveEarly() bool {
	if w.serial != nil || w.activity.revived || w.revive() == nil {
		return false
	}
	w.run.Calm()
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.failures.outages)
	w.activity.revived = true
	w.activity.excuse()
	return true
}

// conclude returns the snapshot of a world at rest, or records why it has none.
func (w *world) conclude() *Snapshot {
	if !w.goesOn() {
		return nil
	}
	if u := w.unfinished(); u != nil {
		w.find(w.whyStuck(u))
		return nil
	}
	s, err := w.snapshot()
	if errors.Is(err, seam.ErrUncommitted) {
		w.find(finding.New(finding.TransactionLeftOpen, "%v", seam.ErrUncommitted))
	} else if err != nil {
		w.refuse(err)
	}
	return s
}

// checkCharges finds a healthy message that was dead-lettered for no fault of its own.
func (w *world) checkCharges() {
	var f *finding.Finding
	w.mu.Lock()
	if at := slices.IndexFunc(w.units, func(u *Unit) bool { return u.wronged && u.State == queue.Done }); at >= 0 {
		u := w.units[at]
		f = u.Finding(u.unfair.Cause, "%s was dead-lettered though it is healthy\n%s", u, u.unfair.Text)
	}
	if w.mu.Unlock(); f != nil {
		w.find(f)
	}
}
