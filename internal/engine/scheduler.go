package engine

import (
	"slices"
	"time"

	"github.com/ackward-dev/ackward/chaos"
)

const (
	// An actor that polls without ever blocking must not starve the others,
	// stop the clock, or keep the run going for ever.
	maxStreak = 200
	spinSteps = 2_000
	maxSteps  = 500_000
)

// A scheduler runs one actor at a time. Both simulating engines share it.
type scheduler struct {
	run     *Run
	driver  driver
	line    []*Actor // by priority
	current *Actor
	streak  int           // steps in a row by current
	skipped int           // pauses since the last step
	rivals  int           // how many were ready before those pauses, or 0 if not counted
	now     time.Duration // since the run began
	// moment grows whenever anything may have run. Until then no wait ends.
	moment int
	// guarded says that an actor may be running, and use the run under its lock.
	guarded bool

	countReady func() int // the method ready, bound once
}

// A driver carries out what a scheduler decides.
type driver interface {
	// settle returns once every actor is parked or blocked.
	settle()
	resume(a *Actor)
	// advance lets time pass until an actor may have work, or until to.
	advance(to time.Duration)
}

func (s *scheduler) reset(r *Run, d driver) {
	*s = scheduler{run: r, driver: d, line: s.line[:0], countReady: s.ready}
}

// admit puts a new actor behind the others, but ahead of the paused ones,
// since a pause means that everyone else goes first.
func (s *scheduler) admit(a *Actor) {
	at := len(s.line)
	for at > 0 && s.line[at-1].demoted {
		at--
	}
	s.line = slices.Insert(s.line, at, a)
}

func (s *scheduler) demote(a *Actor) {
	at := slices.Index(s.line, a)
	s.line[at+copy(s.line[at:], s.line[at+1:])] = a
	a.demoted, s.current = true, nil
}

func (s *scheduler) runnable(a *Actor) bool {
	return a.state == stepping || a.state == blocked && s.poll(a)
}

// poll reports whether what a, which is blocked, waits for has come.
func (s *scheduler) poll(a *Actor) bool {
	if a.polledAt == s.moment {
		return a.woken
	}
	a.polledAt = s.moment
	switch {
	case a.wakeAt != 0 && a.wakeAt <= s.now:
		a.woken = true
	case a.ready != nil:
		a.woken = a.ready()
	default:
		a.woken = a.lazyCtx.Ended() || a.ctx != nil && a.ctx.Err() != nil || a.wake != nil && signals(a.wake)
	}
	return a.woken
}

// signals reports whether a receive from wake would succeed, and takes nothing from it.
func signals(wake <-chan struct{}) bool {
	if len(wake) > 0 {
		return true
	}
	select {
	case <-wake: // it was empty, so it is closed
		return true
	default:
		return false
	}
}

// first returns the runnable actor that is first in line, but for except.
func (s *scheduler) first(except *Actor) *Actor {
	for _, a := range s.line {
		if a != except && s.runnable(a) {
			return a
		}
	}
	return nil
}

func (s *scheduler) otherThan(a *Actor) bool { return s != nil && (s.rivals > 1 || s.first(a) != nil) }

// ready counts the actors that could take the pending step and have not passed it up.
func (s *scheduler) ready() int {
	if s.rivals == 0 {
		for _, a := range s.line {
			if a == s.current || s.runnable(a) {
				s.rivals++
			}
		}
	}
	return max(s.rivals-s.skipped, 1)
}

// grant reports whether a, which is runnable, goes on now.
func (s *scheduler) grant(a *Actor) bool {
	if a != s.current {
		s.current, s.streak = a, 0
	}
	if s.streak++; s.streak > maxStreak {
		s.demote(a)
		return false
	}
	if s.decide(a); a.fault == chaos.Pause {
		s.demote(a)
		s.skipped++
		return false
	}
	a.state, s.skipped, s.rivals = away, 0, 0
	s.moment++
	return true
}

func (s *scheduler) decide(a *Actor) {
	if s.guarded {
		s.decideLocked(a)
	} else {
		s.run.decide(a, s)
	}
}

func (s *scheduler) decideLocked(a *Actor) {
	// Conditions may take the lock, so they are asked first.
	for _, b := range s.line {
		s.runnable(b)
	}
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	s.run.decide(a, s)
}

// progress returns the steps so far, and why the run was cut short.
func (s *scheduler) progress() (int, error) {
	if s.guarded {
		s.run.mu.Lock()
		defer s.run.mu.Unlock()
	}
	return s.run.trace.Steps, s.run.err()
}

// pick returns the actor that goes on now, or nil if none can.
func (s *scheduler) pick() *Actor {
	for {
		a := s.current
		if a == nil || a.state != stepping {
			if a = s.first(nil); a == nil {
				return nil
			}
		}
		if s.grant(a) {
			return a
		}
	}
}

// nextSleeper returns the blocked actor with the earliest time to wake, or nil.
func (s *scheduler) nextSleeper() *Actor {
	var next *Actor
	for _, a := range s.line {
		if a.state == blocked && a.wakeAt > s.now && (next == nil || a.wakeAt < next.wakeAt) {
			next = a
		}
	}
	return next
}

func (s *scheduler) until(limit time.Duration, done func() bool) bool {
	deadline := s.now + limit
	s.moment++
	rested, _ := s.progress()
	nudge := time.Millisecond
	for {
		s.driver.settle()
		steps, err := s.progress()
		if steps > maxSteps {
			s.run.Abort(ErrRunaway)
		}
		if err != nil || steps > maxSteps {
			return false
		}
		to := deadline
		if steps-rested > spinSteps {
			s.run.hurried.Store(true)
			// Work may be long and yet end, so no one nudge uses the limit up.
			to, nudge = min(to, s.now+nudge), min(nudge*8, max(limit/64, time.Millisecond))
		} else if a := s.pick(); a != nil {
			s.driver.resume(a)
			continue
		}
		rested = steps
		if done() {
			return true
		}
		if s.now >= deadline {
			return false
		}
		if a := s.nextSleeper(); a != nil {
			to = min(to, a.wakeAt)
		}
		s.driver.advance(to)
		s.moment++
	}
}

// blockOn marks a as waiting. Going on from there is a step.
func (s *scheduler) blockOn(a *Actor, wakeAt time.Duration, ready func() bool) {
	a.announce(chaos.OpWake, chaos.Faults{})
	a.wakeAt, a.ready, a.wake, a.ctx, a.lazyCtx = wakeAt, ready, nil, nil, nil
}
