package service

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/outcome"
	"github.com/ackward-dev/ackward/internal/story"
)

// Options are what a check knows beside its service.
type Options struct {
	// Scripted says that only the whole input is to be run.
	Scripted bool
	// Server says that a database is on a server, so that a run may take milliseconds.
	Server bool
	// NoRetries leaves out the runs in which a request that has failed is sent again.
	NoRetries bool
	// Receivers lists the hosts that the user has described.
	Receivers []string
	// Mistake, if set, is one in the set-up that the caller has found.
	Mistake error
}

// A System is a service as the search sees it. It is safe for concurrent use.
type System struct {
	t    *testing.T
	ctx  context.Context
	spec host.Spec
	Options

	// The preflight sets these.
	start     time.Time
	heartbeat func(*outcome.Record) bool
	sweeps    []host.Case
	eves      []host.Case
	notes     []string
	// sound says that the whole input breaks nothing without faults.
	sound bool
	// doubt is why no run can be called right.
	doubt *unsettled
	// err is a mistake in the set-up. Every run returns it.
	err error

	mu            sync.Mutex
	runners, idle []*runner
}

// An unsettled is a reason for no verdict, with the lines of Go that would settle it.
type unsettled struct {
	reason  string
	declare []string
}

func (u *unsettled) Error() string { return u.reason }

// New prepares the check of spec, and tries the service without faults. ctx
// bounds the runs that no search asks for.
func New(ctx context.Context, t *testing.T, spec host.Spec, options Options) *System {
	s := &System{t: t, ctx: ctx, spec: spec, Options: options, err: options.Mistake}
	if s.err == nil {
		s.err = s.spec.Complete()
	}
	if s.err == nil {
		r := s.borrow(host.Simulated)
		s.err = r.preflight()
		r.Close()
	}
	if len(s.sweeps) == 0 {
		s.sweeps = s.cases(s.spec.Input)
	}
	return s
}

// Close frees the resources.
func (s *System) Close() {
	for _, r := range s.runners {
		if err := r.host.Close(); err != nil {
			s.t.Errorf("ackward: cleaning up: %v", err)
		}
	}
}

// cases returns the ways in which the inputs may arrive. A caller may send a failed request again, or not.
func (s *System) cases(inputs ...host.Input) (cases []host.Case) {
	for _, in := range inputs {
		if !s.spec.CallersRetry || !in.HasRequests() {
			cases = append(cases, host.Case{Items: in})
		}
		if in.HasRequests() && (s.spec.CallersRetry || !s.NoRetries) {
			cases = append(cases, host.Case{Items: in, Retries: true})
		}
	}
	return cases
}

// Sweeps implements [search.System].
func (s *System) Sweeps() []host.Case { return s.sweeps }

// Draw implements [search.System].
func (s *System) Draw(seed uint64) host.Case {
	cases := s.cases(s.drawInput(seed))
	return cases[(seed>>8)%uint64(len(cases))]
}

func (s *System) drawInput(seed uint64) host.Input {
	// An empty input tests nothing, and most generators favour it.
	for try := 0; s.spec.Generate != nil && try < 20; try++ {
		if in := s.spec.Generate(int(seed>>34) + try); len(in) > 0 {
			if whole, err := in.Complete(); err == nil {
				return whole
			}
			return in // its run says what is wrong with it
		}
	}
	return s.spec.Input
}

// Smaller implements [search.System]. It leaves items out, or the retries.
func (s *System) Smaller(c host.Case) (smaller []host.Case) {
	for size := len(c.Items) / 2; size > 0; size /= 2 {
		for from := len(c.Items) - size; from >= 0; from -= size {
			smaller = append(smaller, host.Case{Items: slices.Delete(slices.Clone(c.Items), from, from+size), Mode: c.Mode})
		}
	}
	if c.Retries && !s.spec.CallersRetry {
		c.Retries = false
		smaller = append(smaller, c)
	}
	return smaller
}

// Slow implements [search.Slow].
func (s *System) Slow() bool { return s.Server }

// NewRunner implements [search.System].
func (s *System) NewRunner() search.Runner[host.Case] { return s.borrow(host.Simulated) }

// On returns the system with its runs made on that engine.
func (s *System) On(engine host.Engine) search.System[host.Case] { return onEngine{s, engine} }

type onEngine struct {
	*System
	engine host.Engine
}

func (s onEngine) NewRunner() search.Runner[host.Case] { return s.borrow(s.engine) }

// OneAtATime returns the system with no two handlers running at once. Virtual
// time stands still while one waits for a mutex that another holds as it sleeps.
// This way none waits, and every fault can still be swept.
func (s *System) OneAtATime() search.System[host.Case] { return oneAtATime{s} }

type oneAtATime struct{ *System }

func (s oneAtATime) Draw(seed uint64) host.Case {
	c := s.System.Draw(seed)
	c.Alone = true
	return c
}

func (s oneAtATime) Sweeps() []host.Case {
	sweeps := slices.Clone(s.sweeps)
	for i := range sweeps {
		sweeps[i].Alone = true
	}
	return sweeps
}

// borrow returns a runner on that engine. It takes over the resources and the
// references of one that has been closed.
func (s *System) borrow(engine host.Engine) *runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		r := newRunner(s, host.New(s.t, &s.spec))
		s.runners, s.idle = append(s.runners, r), append(s.idle, r)
	}
	r := s.idle[len(s.idle)-1]
	s.idle, r.engine = s.idle[:len(s.idle)-1], engine
	r.host.SetContext(s.ctx)
	return r
}

// Notes returns what the report should say beside its verdict.
func (s *System) Notes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids, times := map[string]bool{}, map[string]bool{}
	for _, r := range s.runners {
		for _, j := range r.judges {
			for _, h := range j.Holes() {
				switch {
				case j.eve:
				case h.Source == outcome.Entropy || h.Source == outcome.Sequences:
					ids[h.Path] = true
				default:
					times[h.Path] = true
				}
			}
		}
	}
	notes := note(slices.Clone(s.notes), "random or numbered, and compared under any name: ", ids)
	notes = note(notes, "left out as far as they follow the clock: ", times)
	for i, text := range notes {
		notes[i] = story.Escape(text)
	}
	return notes
}

// note appends a list of names, if there are any.
func note(notes []string, text string, names map[string]bool) []string {
	if len(names) == 0 {
		return notes
	}
	return append(notes, text+strings.Join(slices.Sorted(maps.Keys(names)), ", "))
}
