package servicecheck

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/story"
)

// A System is a service as the search sees it. It is safe for concurrent use.
type System struct {
	t    *testing.T
	spec Spec
	// observed holds the words in what is observed, among them the tables.
	observed string
	sweeps   []Input
	// eves are the inputs of [System.AtMidnight].
	eves []Input
	// hourLength is the time between two turns of the hour: in UTC, in the local
	// zone, or in one that the service goes by. Only the preflight changes it.
	hourLength time.Duration
	// heartbeats are left out of every outcome.
	heartbeats heartbeats
	// err is a mistake in the set-up. Every run returns it.
	err error

	mu         sync.Mutex
	runners    []*runner
	idle       []*runner
	ids, times map[string]bool // the fields found to be generated
	swaps      map[string]bool // the calls whose order changed, and was not required
	notes      []string
}

// A Mode is a way to run a service.
type Mode uint8

// The modes.
const (
	Simulated Mode = iota
	Live           // free goroutines on virtual time
	RealTime       // free goroutines on real time
)

// New prepares the check of spec, and tries the service without faults.
func New(t *testing.T, spec Spec) *System {
	s := &System{t: t, spec: spec, ids: map[string]bool{}, times: map[string]bool{}, swaps: map[string]bool{}}
	s.hourLength = time.Hour
	s.heed(time.Now())
	for _, part := range spec.Parts {
		for _, what := range part.Observe {
			s.observed += wordsOf(what.Table + " " + what.Query)
		}
	}
	if s.err = s.spec.complete(); s.err == nil {
		s.err = s.preflight()
	}
	if len(s.sweeps) == 0 {
		s.sweeps = []Input{s.spec.Input}
	}
	return s
}

// Close removes the databases.
func (s *System) Close() {
	for _, r := range s.runners {
		if err := r.close(); err != nil {
			s.t.Errorf("ackward: cleaning up: %v", err)
		}
	}
}

// Sweeps implements [search.System].
func (s *System) Sweeps() []Input { return s.sweeps }

// Draw implements [search.System].
func (s *System) Draw(seed uint64) Input {
	if s.spec.Generate == nil {
		return s.spec.Input
	}
	// An empty input tests nothing, and most generators favour it.
	for try := range 20 {
		if in := s.spec.Generate(int(seed>>34) + try); len(in) > 0 {
			if whole, err := in.complete(); err == nil {
				return whole
			}
			return in // its run says what is wrong with it
		}
	}
	return s.spec.Input
}

// Smaller implements [search.System]. It leaves items out.
func (s *System) Smaller(in Input) (smaller []Input) {
	for size := len(in) / 2; size > 0; size /= 2 {
		for from := len(in) - size; from >= 0; from -= size {
			smaller = append(smaller, slices.Delete(slices.Clone(in), from, from+size))
		}
	}
	return smaller
}

// Slow implements [search.Slow]: a database server makes it so.
func (s *System) Slow() bool {
	return slices.ContainsFunc(s.spec.Parts, func(p Part) bool { return p.Database.URL != "" })
}

// NewRunner implements [search.System].
func (s *System) NewRunner() search.Runner[Input] { return s.borrow(Simulated) }

// In returns the system with its runs made in the given mode.
func (s *System) In(mode Mode) search.System[Input] { return inMode{s, mode} }

type inMode struct {
	*System
	mode Mode
}

func (s inMode) NewRunner() search.Runner[Input] { return s.borrow(s.mode) }

// borrow returns a runner in the given mode. It takes over the databases and
// the references of one that has been closed.
func (s *System) borrow(mode Mode) *runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		r := &runner{System: s, oracles: map[string]*oracle{}}
		s.runners, s.idle = append(s.runners, r), append(s.idle, r)
	}
	r := s.idle[len(s.idle)-1]
	s.idle, r.mode = s.idle[:len(s.idle)-1], mode
	return r
}

// Notes returns what the report should say beside its verdict.
func (s *System) Notes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	notes := slices.Clone(s.notes)
	if len(s.swaps) > 0 {
		swaps := slices.Sorted(maps.Keys(s.swaps))
		notes = append(notes, "the calls for one key change places in some runs, which is taken as right; set Ordered if their receiver minds, or Receiver.Unordered if not: "+
			strings.Join(swaps[:min(len(swaps), maxLines)], ", "))
	}
	if len(s.ids) > 0 {
		notes = append(notes, "compared as generated ids, under any name: "+strings.Join(slices.Sorted(maps.Keys(s.ids)), ", "))
	}
	if len(s.times) > 0 {
		notes = append(notes, "left out as times: "+strings.Join(slices.Sorted(maps.Keys(s.times)), ", "))
	}
	for i, note := range notes {
		notes[i] = story.Escape(note)
	}
	return notes
}
