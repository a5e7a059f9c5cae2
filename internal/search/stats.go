package search

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

// Stats count what a search ran.
type Stats struct {
	Schedules, Steps int
	// Fired counts each fault, and Situations the runs that reached each situation.
	Fired          Counts
	Situations     [64]int
	Offered        chaos.Faults
	Singles, Pairs Sweep
	// Doubt is the reason of the first inconclusive run.
	Doubt string
	// Declare holds, once each, the [Outcome.Declare] of every run that was inconclusive or fatal.
	Declare []string
	Leaked  bool
	// Needs is the budget that [Config.EverySingle] takes, if the budget was too small for it.
	Needs int
}

// Counts holds a number for each fault. The zero value has 0 for all.
type Counts []int

// Add adds n to the number of f.
func (c *Counts) Add(f chaos.Fault, n int) {
	if missing := int(f) + 1 - len(*c); missing > 0 {
		*c = append(*c, make([]int, missing)...)
	}
	(*c)[f] += n
}

// Of returns the number of f.
func (c Counts) Of(f chaos.Fault) int {
	if int(f) >= len(c) {
		return 0
	}
	return c[f]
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
		n += s.Fired.Of(f)
	}
	return n
}

// Merge adds the counts of other, but not its sweeps.
func (s *Stats) Merge(other Stats) {
	s.Schedules += other.Schedules
	s.Steps += other.Steps
	for f, n := range other.Fired {
		s.Fired.Add(chaos.Fault(f), n)
	}
	for i := range s.Situations {
		s.Situations[i] += other.Situations[i]
	}
	s.Offered = s.Offered.Union(other.Offered)
	s.Declare = addLines(s.Declare, other.Declare)
	s.Doubt = cmp.Or(s.Doubt, other.Doubt)
	s.Leaked, s.Needs = s.Leaked || other.Leaked, max(s.Needs, other.Needs)
}

// addLines appends to list the lines that it lacks.
func addLines(list, lines []string) []string {
	for _, line := range lines {
		if !slices.Contains(list, line) {
			list = append(list, line)
		}
	}
	return list
}

// A tally is one run's share of the [Stats].
type tally struct {
	steps      int
	fired      []chaos.Fault
	offered    chaos.Faults
	situations uint64
	doubt      string
	declare    []string
	leaked     bool
}

func (t *tally) take(out Outcome) {
	*t = tally{steps: out.Steps, fired: t.fired[:0], offered: out.Offered, situations: out.Situations, leaked: out.Leaked}
	for _, m := range out.Moves {
		t.fired = append(t.fired, m.Fault)
	}
	if out.Result.Verdict == model.Inconclusive {
		t.doubt = cmp.Or(out.Result.Reason, "a run could not be judged")
		t.declare = addLines(nil, out.Declare)
	}
}

func (s *Stats) add(t *tally) {
	s.Schedules++
	s.Steps += t.steps
	for _, f := range t.fired {
		s.Fired.Add(f, 1)
	}
	for rest := t.situations; rest != 0; rest &= rest - 1 {
		s.Situations[bits.TrailingZeros64(rest)]++
	}
	s.Offered = s.Offered.Union(t.offered)
	s.Declare = addLines(s.Declare, t.declare)
	s.Doubt = cmp.Or(s.Doubt, t.doubt)
	s.Leaked = s.Leaked || t.leaked
}
