package servicecheck

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

// A System is a service as the search sees it. It is safe for concurrent use.
type System struct {
	t    *testing.T
	spec Spec
	// observed holds the words in what is observed, among them the tables.
	observed string
	sweeps   []Input
	// err is a mistake in the set-up. Every run returns it.
	err error

	mu         sync.Mutex
	runners    []*runner
	idle       []*runner
	ids, times map[string]bool // the fields found to be generated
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
	s := &System{t: t, spec: spec, ids: map[string]bool{}, times: map[string]bool{}}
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

// NewRunner implements [search.System].
func (s *System) NewRunner() search.Runner[Input] { return s.RunnerFor(Simulated) }

// RunnerFor returns a runner in the given mode. It takes over the databases and
// the references of one that has been closed.
func (s *System) RunnerFor(mode Mode) search.Runner[Input] { return s.borrow(mode) }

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

// The remedies for a service, where a broker's would differ.
var remedies = map[model.Kind]string{
	model.Lost:            "Ack or answer only once the work is committed, and commit with it the event's id (impl/inbox)\nand what it publishes (impl/outbox).",
	model.Phantom:         "Publish only what has been committed: write the event in the same transaction (impl/outbox).",
	model.Stuck:           "Bound every wait, and let a mark that a dead worker left run out.",
	model.WrongDeadLetter: "Renew the leases of messages that wait, and on a stop close the consumer instead of nacking.",
}

// Retell fits the remedy to the service.
func (s *System) Retell(st *story.Story, f *search.Failure[Input]) {
	v := f.Result.Violations[0]
	if at := slices.IndexFunc(st.Steps, func(s story.Step) bool { return s.Text == "dead-letters "+story.Name(v.ID) }); at >= 0 && v.Kind == model.WrongDeadLetter {
		st.Steps = st.Steps[:at+1] // sending it back is the check's own doing
	}
	switch remedy, ok := remedies[v.Kind]; {
	case ok:
		st.Remedy = remedy
	case v.Kind == model.WrongState && len(f.Moves) > 0 && !slices.ContainsFunc(f.Moves, func(m chaos.Move) bool { return m.Fault != chaos.Pause }):
		st.Remedy = "Two handlers overlapped. Read and write in one statement, or lock what is read (SELECT … FOR UPDATE)."
	case strings.Contains(v.Detail, needsKey):
		st.Remedy = "Send a key that follows from the event's id, to a receiver that honours it."
	case strings.Contains(v.Detail, underTwoIDs):
		st.Remedy = "Give an event its id once, and repeat that id on every attempt (impl/outbox)."
	}
}

// preflight makes the runs without faults, and refuses a check that could not fail.
func (s *System) preflight() error {
	r := s.borrow(Simulated)
	defer r.Close()
	if err := r.open(); err != nil {
		return err
	}
	samples := []Input{s.spec.Input}
	if len(s.spec.Input) == 0 {
		samples = nil
		for seed := range uint64(12) {
			samples = append(samples, s.Draw(seed<<44))
		}
		// Sweeps are for short inputs, but one item shows no race.
		slices.SortStableFunc(samples, func(a, b Input) int { return max(len(a)-2, 3-len(a)-1) - max(len(b)-2, 3-len(b)-1) })
	}
	if len(samples[0]) == 0 {
		return errors.New("the generator draws only empty inputs")
	}
	s.sweeps = samples[:1]
	var runs []*reference
	for _, in := range samples {
		o, err := r.oracleFor(in)
		if err != nil {
			return err
		}
		if o.broken {
			s.sweeps = []Input{in}
			return nil
		}
		runs = append(runs, o.references[0])
	}
	// Most bugs show on one item, where they are found sooner and told shorter.
	if w := runs[0].world; len(s.sweeps[0]) > 1 && len(w.units) > fewUnits && !s.spec.Scripted {
		s.sweeps = []Input{s.sweeps[0][:1], s.sweeps[0]}
	}
	return s.vet(runs)
}

// vet looks in the runs without faults for signs that nothing is being tested.
func (s *System) vet(runs []*reference) error {
	succeeded, failure := map[string]bool{}, map[string]*unit{}
	changed := false
	for _, r := range runs {
		w := r.world
		for _, u := range w.units {
			handler := fmt.Sprintf("message of subscription %q", u.subName())
			if u.sub == nil {
				handler = fmt.Sprintf("request for %q", u.Topic)
			}
			if succeeded[handler] = succeeded[handler] || u.state == done; u.state == failed && failure[handler] == nil {
				failure[handler] = u
			}
		}
		var plain mask
		d := plain.compare(r.outcome, w.initial)
		changed = changed || len(d.missing) > 0 || firstOf(d.extra, row, publication, call) != nil
	}
	for _, handler := range slices.Sorted(maps.Keys(failure)) {
		u, cause := failure[handler], ""
		if u.lastErr != nil {
			cause = ": " + u.lastErr.Error()
		}
		if !succeeded[handler] {
			return fmt.Errorf("every %s fails though nothing was made to fail%s", handler, cause)
		}
		s.notes = append(s.notes, fmt.Sprintf("%s fails even without faults%s", u, cause))
	}
	w := runs[0].world
	for _, sub := range w.subs {
		if sub.topic == "" {
			return fmt.Errorf("env.Track names subscription %q, which nothing joins", sub.name)
		}
		if _, used := succeeded[fmt.Sprintf("message of subscription %q", sub.name)]; !used {
			s.notes = append(s.notes, fmt.Sprintf("subscription %q was not tested: no message reached its topic %q", sub.name, sub.topic))
		}
	}
	if s.observed == "" && len(w.wrote) > 0 && !slices.ContainsFunc(s.spec.Parts, func(p Part) bool { return len(p.Observe) > 0 }) {
		return fmt.Errorf("the service writes to its database, and Observe is empty: name the tables that matter with props.Tables%s", w.tablesOf(0))
	}
	if !changed && s.spec.Always == nil && s.spec.Finally == nil {
		return fmt.Errorf("the input changes nothing that is observed, publishes nothing and calls nobody, so no run could fail%s", prefixed("; the service's last write was ", lastStatement(w)))
	}
	return nil
}

func lastStatement(w *world) string {
	if len(w.wrote) == 0 {
		return ""
	}
	return w.lastWrite
}

// tablesOf lists a part's tables, for an error.
func (w *world) tablesOf(part int) string {
	if w.databases[part] == nil {
		part = 0
	}
	return prefixed("; the schema has ", strings.Join(w.tables[part], ", "))
}
