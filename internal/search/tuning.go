package search

import (
	"sync"
	"testing"
)

// Tuning replaces parts of the search, so that the zoo can measure what each
// is worth. The zero value is the search that users get.
type Tuning struct {
	// UniformRate, if set, replaces the search by uniform random scheduling
	// with this chance of a fault at each step.
	UniformRate float64
	// Lanes, if set, is the mix of schedules, a letter for each in turn: s for
	// the next of the sweeps, and r for a random one.
	Lanes string
	// KeepAsFound leaves a failure unshrunk.
	KeepAsFound bool
	// SimulatedOnly leaves out the live runs, whose findings depend on chance.
	SimulatedOnly bool
}

var tunings sync.Map // by testing.TB

// Tune makes the checks in t use tuning. It keeps a knob that only the zoo
// needs out of the public API, through which the zoo runs.
func Tune(t testing.TB, tuning Tuning) {
	tunings.Store(t, tuning)
	t.Cleanup(func() { tunings.Delete(t) })
}

// TuningOf returns what [Tune] set for t.
func TuningOf(t testing.TB) Tuning {
	tuning, _ := tunings.Load(t)
	set, _ := tuning.(Tuning)
	return set
}
