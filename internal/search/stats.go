package search

import (
	"cmp"
	"math/bits"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

// Stats count what a search ran.
type Stats struct {
	Schedules, Steps int
	// Fired counts each fault, and Situations the runs that reached each situation.
	Fired, Situations [64]int
	Offered           chaos.Faults
	Singles, Pairs    Sweep
	// Doubt is the reason of the first inconclusive run.
	Doubt  string
	Leaked bool
}

// A Sweep is how far the search got through a finite set of schedules.
type Sweep struct {
	Run int `json:"run"`
	// Of is the size of the set, as far as it is known.
	Of       int  `json:"of"`
	Complete bool `json:"complete"`
}

// FaultsFired returns the number of faults, pauses aside.
func (s *Stats) FaultsFired() (n int) {
	for f := range chaos.AllFaults.Each() {
		n += s.Fired[f]
	}
	return n
}

// Merge adds the counts of other, but not its sweeps.
func (s *Stats) Merge(other Stats) {
	s.Schedules += other.Schedules
	s.Steps += other.Steps
	for i := range s.Fired {
		s.Fired[i] += other.Fired[i]
		s.Situations[i] += other.Situations[i]
	}
	s.Offered |= other.Offered
	s.Doubt = cmp.Or(s.Doubt, other.Doubt)
	s.Leaked = s.Leaked || other.Leaked
}

// A tally is one run's share of the [Stats].
type tally struct {
	steps      int
	fired      []chaos.Fault
	offered    chaos.Faults
	situations uint64
	doubt      string
	leaked     bool
}

func (t *tally) take(out Outcome) {
	*t = tally{steps: out.Steps, fired: t.fired[:0], offered: out.Offered, situations: out.Situations, leaked: out.Leaked}
	for _, m := range out.Moves {
		t.fired = append(t.fired, m.Fault)
	}
	if out.Result.Verdict == model.Inconclusive {
		t.doubt = cmp.Or(out.Result.Reason, "a run could not be judged")
	}
}

func (s *Stats) add(t *tally) {
	s.Schedules++
	s.Steps += t.steps
	for _, f := range t.fired {
		s.Fired[f]++
	}
	for rest := t.situations; rest != 0; rest &= rest - 1 {
		s.Situations[bits.TrailingZeros64(rest)]++
	}
	s.Offered |= t.offered
	s.Doubt = cmp.Or(s.Doubt, t.doubt)
	s.Leaked = s.Leaked || t.leaked
}
