package search

import (
	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

// A mimic is the pilot that makes most of a failure's moves again, at the same
// sites but at other moments.
type mimic struct {
	dice
	model []cue
	// strict adds no move of its own.
	strict bool

	errand errand
	// A few moves by chance stand in for those left out.
	pauseRate, faultRate float64
	faults               chaos.Faults
}

func (m *mimic) Begin() {
	m.rewind()
	m.errand = errand{m.errand.recipe[:0], m.oneOf(0.3, 0.6, 0.9)}
	keep := m.oneOf(0.35, 0.6, 0.85, 1)
	m.faults = chaos.Faults{}
	for _, c := range m.model {
		a := c.act
		m.faults = m.faults.With(a.fault)
		if m.chance(keep) {
			m.errand.recipe = append(m.errand.recipe, a)
		}
		if a.fault == chaos.Pause && overlap(m.faults, chaos.AllFaults) && m.chance(0.3) { // a longer pause may do for a stall
			m.errand.recipe = append(m.errand.recipe, a)
		}
	}
	m.pauseRate, m.faultRate = m.oneOf(0, 0.05, 0.2), m.oneOf(0, 0.05, 0.2)
	if m.strict {
		m.pauseRate, m.faultRate = 0, 0
	} else if m.chance(0.25) {
		m.faults = chaos.AllFaults
	}
}

func (m *mimic) Pause(at engine.Step, _ func() int) bool {
	f, _ := m.errand.next(&m.dice, at.Site, pauses)
	return f != chaos.None || m.chance(m.pauseRate)
}

func (m *mimic) Fault(at engine.Step) (chaos.Fault, uint32) {
	if f, variant := m.errand.next(&m.dice, at.Site, at.Offer); f != chaos.None {
		return f, variant
	}
	f, variant := m.fault(at.Offer.Intersect(m.faults), m.faultRate)
	if f != chaos.None {
		m.faultRate /= 2
	}
	return f, variant
}

func (*mimic) Saw(engine.Step, chaos.Fault, uint32) {}
