package search

import (
	"sync"
	"testing"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

// Tuning replaces parts of the search, so that the zoo can measure what each
// is worth. The zero value is the search that users get.
type Tuning struct {
	// UniformRate, if set, replaces the search by uniform random scheduling
	// with this chance of a fault at each step.
	UniformRate float64
	Lanes       Lanes
	// KeepAsFound leaves a failure unshrunk.
	KeepAsFound bool
	// Grow has [Config.Grow] apply to a budget that was set, for tests that want
	// the least search which gives a verdict.
	Grow bool
	// SimulatedOnly leaves out the live runs, whose findings depend on chance.
	SimulatedOnly bool
}

// uniform is the pilot of the baseline: at each step any ready actor, and any
// fault at one rate.
type uniform struct {
	dice
	rate float64
}

func (u *uniform) Begin()                                     { u.rewind() }
func (u *uniform) Pause(_ engine.Step, ready func() int) bool { return u.fairPause(ready) }
func (*uniform) Saw(engine.Step, chaos.Fault, uint32)         {}

func (u *uniform) Fault(at engine.Step) (chaos.Fault, uint32) {
	return u.fault(at.Offer, u.rate)
}

var tunings sync.Map // by testing.TB

// Tune makes the checks in t use tuning. It keeps a knob that only our own
// tests need out of the public API, through which they run.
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
