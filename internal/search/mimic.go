package search

import "github.com/ackward-dev/ackward/chaos"

// A mimic is the pilot that makes most of a failure's moves again, at the same
// sites but at other moments. A move names its step by a count, so it seldom
// survives the loss of an earlier move or a smaller input. Its site does.
type mimic struct {
	dice
	start uint64
	model recipe

	errand errand
	// Some other fault at this site, and a few moves by chance, stand in for those left out.
	swap                 chaos.Site
	pauseRate, faultRate float64
	faults               chaos.Faults
}

func (m *mimic) Begin() {
	m.seed(m.start)
	m.errand = errand{m.errand.recipe[:0], m.oneOf(0.3, 0.6, 0.9)}
	keep := m.oneOf(0.6, 0.85, 1)
	m.faults, m.swap = 0, 0
	for _, a := range m.model {
		m.faults |= chaos.SetOf(a.fault)
		if m.chance(keep) {
			m.errand.recipe = append(m.errand.recipe, a)
		} else if m.chance(0.5) {
			m.swap = a.site
		}
	}
	m.pauseRate, m.faultRate = m.oneOf(0, 0.05, 0.2), m.oneOf(0, 0.05, 0.2)
	if m.chance(0.25) {
		m.faults = chaos.AllFaults
	}
}

func (m *mimic) Pause(site chaos.Site, _ func() int) bool {
	f, _ := m.errand.next(&m.dice, site, 1<<chaos.Pause)
	return f != chaos.None || m.chance(m.pauseRate)
}

func (m *mimic) Fault(site chaos.Site, offer chaos.Faults) (chaos.Fault, uint32) {
	if f, variant := m.errand.next(&m.dice, site, offer); f != chaos.None {
		return f, variant
	}
	if site == m.swap && m.chance(m.errand.eager) {
		m.swap = 0
		return m.fault(offer, 1)
	}
	f, variant := m.fault(offer&m.faults, m.faultRate)
	if f != chaos.None {
		m.faultRate /= 2
	}
	return f, variant
}

func (*mimic) Saw(chaos.Site, chaos.Fault, uint32) {}
