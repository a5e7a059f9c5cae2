package host

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/internal/service/outcome"
	"github.com/ackward-dev/ackward/internal/service/queue"
)

// An Allowance is what faults excuse in a run, and a serial run may therefore do too.
type Allowance struct {
	// Tries holds, by item, how often a request may count as made. One that is not listed counts once.
	Tries map[int]Range
	// Late holds the messages that may apply after later ones of their key:
	// their identities, or the subscription alone if the service published them.
	Late []string
	// Refusals lists the ways in which a step may fail for good.
	Refusals []Refusal
}

// A Range holds both of its ends.
type Range struct{ Least, Most int }

func (a Allowance) tries(item int) Range { return cmp.Or(a.Tries[item], Range{1, 1}) }

func lateName(u *Unit) string {
	if u.Item == 0 {
		return u.SubName()
	}
	return u.Identity()
}

// Key is equal for equal allowances.
func (a Allowance) Key() string {
	return fmt.Sprintf("%v%q%v", a.Tries, slices.Sorted(slices.Values(a.Late)), a.Refusals)
}

// Covers reports whether a excuses all that a serial run has done.
func (a Allowance) Covers(c Course) bool {
	for item, made := range c.made {
		if r := a.tries(item); made < r.Least || made > r.Most {
			return false
		}
	}
	return subset(c.late, a.Late) && subset(c.refusals, a.Refusals)
}

func subset[T comparable](few, many []T) bool {
	return !slices.ContainsFunc(few, func(v T) bool { return !slices.Contains(many, v) })
}

// allowance returns what the faults so far excuse. The caller holds mu.
func (w *world) allowance() (a Allowance) {
	tries := map[int]Range{}
	for _, u := range w.units {
		if r := tries[u.Item]; u.IsRequest() {
			if r.Most++; u.State == queue.Done || w.spec.CallersRetry {
				r.Least = 1
			}
			tries[u.Item] = r
		} else if u.Revived && u.State == queue.Done && u.Key != "" {
			a.Late = append(a.Late, lateName(u))
		}
	}
	maps.DeleteFunc(tries, func(_ int, r Range) bool { return r == Range{1, 1} })
	for _, name := range w.spec.MayFail {
		a.Refusals = append(a.Refusals, Refusal{Step: name})
	}
	a.Tries, a.Refusals = tries, append(a.Refusals, w.ledger.refusals...)
	return a
}

// An Order says how a serial run goes.
type Order struct {
	Allowed Allowance
	Choose  Chooser
	// Narrate asks for a story.
	Narrate bool
	// WaitOut adds a last snapshot, after the service's long timers have run.
	// Idle also leaves the input out.
	WaitOut, Idle bool
	// Twice has every message of the input delivered a second time, right after the first.
	Twice bool
}

// An Option is something that a serial run may do next. The zero value lets the
// background work until it has published or is quiet.
type Option struct {
	Unit *Unit
	// Skip leaves a try of a request unmade.
	Skip bool
	// Refusal fails for good while the unit, and the work that it causes, is done.
	Refusal Refusal
	// overtakes holds the late messages that it would go ahead of.
	overtakes []string
}

// A Choice is one step of a serial run.
type Choice struct {
	// Option is an index, or -1 to give the run up.
	Option int
	// NotBefore is how long after its start the run takes that option at the earliest.
	NotBefore time.Duration
}

// A Chooser picks one of the options. look returns the run so far, or nil, and its units.
type Chooser func(options []Option, look func() (*Snapshot, []*Unit)) Choice

// A Course is how a serial run went.
type Course struct {
	Choices []Choice
	// Void says that the run stands for no run without faults: it was given up, or
	// the service did not take a step's failure as final.
	Void     bool
	made     map[int]int // by item
	late     []string
	refusals []Refusal
}

// UsesAsMuchAs reports whether whatever excuses c excuses other too.
func (c Course) UsesAsMuchAs(other Course) bool {
	return maps.Equal(c.made, other.made) && subset(other.late, c.late) && subset(other.refusals, c.refusals)
}

// serial drives a run that handles one unit at a time.
type serial struct {
	*world
	Order
	course Course
	// keys holds those of the units since the background was last seen to be quiet.
	keys []string
}

// cause returns the key of all that the background may now be working for, or "". The caller holds mu.
func (s *serial) cause() string {
	if s == nil || len(s.keys) != 1 {
		return ""
	}
	return s.keys[0]
}

// freeRounds is how often work may be put off in a serial run while other work waits.
const freeRounds = 1

// options lists what may come next. Each key's messages come in the order of
// their publishing, whatever the broker promises, or an ordering bug would be
// repeated here and blessed.
func (s *serial) options() (options []Option) {
	s.mu.Lock()
	defer s.mu.Unlock()
	skipped := map[int]int{}
units:
	for i, u := range s.units {
		if u.State == queue.Skipped {
			skipped[u.Item]++
		}
		if u.State != queue.Waiting || u.Chosen {
			continue
		}
		o := Option{Unit: u}
		for _, earlier := range s.units[:i] {
			if earlier.State != queue.Waiting || !u.Follows(earlier) {
				continue
			}
			if o.overtakes = append(o.overtakes, lateName(earlier)); !subset(o.overtakes, s.Allowed.Late) {
				continue units
			}
		}
		options = append(options, o)
		if r := s.Allowed.tries(u.Item); u.IsRequest() && skipped[u.Item] < r.Most-r.Least {
			options = append(options, Option{Unit: u, Skip: true})
		}
		for _, o.Refusal = range s.Allowed.Refusals {
			if u.refusal == nil && u.Turns == 0 {
				options = append(options, o)
			}
		}
	}
	// Work that is put off again and again may wait for another unit, and would have orders without end.
	waits := func(o Option) bool { return o.Unit.round > freeRounds }
	if slices.ContainsFunc(options, func(o Option) bool { return !waits(o) }) {
		options = slices.DeleteFunc(options, waits)
	}
	// A message that has failed may be waiting for another to be handled, and a delayed one is meant to come last.
	due := func(u *Unit) time.Duration {
		if !u.Delayed || u.Turns > 0 || u.Due.IsZero() {
			return 0
		}
		return max(time.Until(u.Due), 0)
	}
	slices.SortStableFunc(options, func(a, b Option) int {
		return cmp.Or(cmp.Compare(due(a.Unit), due(b.Unit)), cmp.Compare(a.Unit.Charged, b.Unit.Charged))
	})
	return options
}

func (s *serial) look() (*Snapshot, []*Unit) {
	snapshot, _ := s.snapshot() // it is nil if the state cannot be read just now
	s.mu.Lock()
	defer s.mu.Unlock()
	return snapshot, s.units
}

func (s *serial) play() {
	initial, _ := s.look() // the service may yet create its tables
	s.mu.Lock()
	s.course.made, s.keys = map[int]int{}, []string{""} // the schema may have left work waiting
	s.mu.Unlock()
	if s.Idle {
		s.waitOut(s.quiet)
		s.waitOut(s.patience)
	} else if s.send(); s.handleAll() {
		if s.unfinished() != nil {
			s.rest(s.patience, func() bool { return !slices.ContainsFunc(s.units, func(u *Unit) bool { return !u.Finished() }) })
		}
		if last := s.conclude(); last != nil {
			s.keep(last)
		}
		if s.checkFinally(); s.WaitOut && s.goesOn() {
			s.waitOut(s.patience)
		}
	}
	var all outcome.Outcome
	if s.Everything {
		all = s.everything()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.course.Void = s.course.Void || len(s.course.refusals) > 0 && !s.tookRefusalsAsFinal()
	s.result.Initial, s.result.Course, s.result.Everything = cmp.Or(initial, &Snapshot{}), s.course, all
}

// handleAll reports false if the run was given up.
func (s *serial) handleAll() bool {
	for quiet := false; s.goesOn(); {
		options := s.options()
		if len(options) == 0 && quiet {
			break
		}
		var next Option
		if len(options) > 0 {
			if s.Paced && !quiet {
				options = append(options, Option{})
			}
			choice := s.Choose(options, s.look)
			if s.course.Void = choice.Option < 0; s.course.Void {
				return false
			}
			next, s.course.Choices = options[choice.Option], append(s.course.Choices, choice)
			if wait := choice.NotBefore - time.Since(s.began); wait > 0 {
				s.run.Until(wait, s.over.Load)
			}
		}
		if quiet = s.take(next); quiet {
			s.mu.Lock()
			s.keys = nil
			s.mu.Unlock()
		}
	}
	return true
}

// take carries out an option, and reports whether the service was seen to go quiet.
func (s *serial) take(next Option) (quiet bool) {
	u := next.Unit
	s.mu.Lock()
	units := len(s.units)
	s.course.late = append(s.course.late, next.overtakes...)
	if u != nil && u.IsRequest() {
		if s.course.made[u.Item]++; next.Skip {
			s.course.made[u.Item]--
			u.State = queue.Skipped
		}
	}
	if next.Refusal.Step != "" {
		s.course.refusals, u.refusal = append(s.course.refusals, next.Refusal), &refusal{Refusal: next.Refusal}
	}
	if u != nil {
		u.Chosen, s.failures.background, s.keys = true, u.refusal, appendNew(s.keys, u.Key)
		if s.Twice && u.Item > 0 && !u.IsRequest() && slices.IndexFunc(s.units, func(v *Unit) bool { return v.Identity() == u.Identity() }) == slices.Index(s.units, u) && u.Turns == 0 {
			s.queue.Add(&s.add(u.Message, u.Sub, u.Label, u.Item).Entry, 0)
		}
	}
	s.mu.Unlock()
	switch {
	case u == nil:
		return !s.rest(s.quiet, func() bool { return len(s.units) > units })
	case next.Skip:
		return false
	case u.IsRequest():
		s.startRequest(u)
		quiet = s.await(u)
	default:
		quiet = s.transport.serve(u)
	}
	if u.refusal != nil && s.Paced {
		// The background may take the step for this unit, and back off for long before it gives up.
		s.rest(s.patience, nil)
		quiet = true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures.background = nil
	return quiet
}

// await waits until the turn at u is over, and reports whether the service went quiet first.
func (s *serial) await(u *Unit) bool {
	return !s.rest(s.quiet, func() bool { return (u.Finished() || !u.Chosen) && !u.running() })
}

// tookRefusalsAsFinal reports whether the service ended its work in another way
// when a step failed for good. If it only retried, or the step had acted and it
// asked that receiver for nothing unusual afterwards, the run would bless a loss. The caller holds mu.
func (s *serial) tookRefusalsAsFinal() bool {
	for _, u := range s.units {
		if u.refusal != nil && (u.refusal.calls == refusalCalls || !u.IsRequest() && u.State == queue.Failed && !u.Parked) {
			return false
		}
	}
	for i, call := range s.ledger.Sent {
		next := slices.IndexFunc(s.ledger.Sent[i+1:], func(later *Sent) bool {
			usual := func(plain *Sent) bool {
				return plain.Record.Name == later.Record.Name && slices.Equal(plain.Record.Fields, later.Record.Fields)
			}
			return later.Effect.Receiver == call.Effect.Receiver && !slices.ContainsFunc(s.Usual, usual)
		})
		if call.Unanswered && (next < 0 || s.ledger.Sent[i+1+next].Unanswered) {
			return false
		}
	}
	return true
}

// maxLateEffects ends the wait for late work in a service that is never idle.
const maxLateEffects = 200

// waitOut lets the timers run for d, and takes a snapshot.
func (s *serial) waitOut(d time.Duration) {
	s.mu.Lock()
	effects, from := s.ledger.effects, time.Now()
	s.mu.Unlock()
	s.rest(d, func() bool { return time.Since(from) > d || s.ledger.effects > effects+maxLateEffects })
	if snapshot, _ := s.look(); snapshot != nil {
		s.keep(snapshot)
	}
}
