package search

import (
	"math"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
)

const (
	// maxStormFaults lets a storm blow over, so that its run can finish.
	maxStormFaults = 200
	// ripeRate is the chance of a fault where a hint that is heeded names one.
	ripeRate = 0.7
)

// A storm is the pilot of a random schedule. No one rate or mix of faults suits
// every bug, so it goes through spells of a few dozen steps, each with its own
// weather. A spell may open with a plot.
type storm struct {
	logbook
	dice
	atlas *atlas

	// The spell lasts until the run has had so many steps.
	untilStep int
	weather   weather
	plot      plot
	echoes    []echo
}

// An echo is a fault that will strike again.
type echo struct {
	act
	left int
}

// NewStorm returns the pilot of one random schedule, which knows no other run.
func NewStorm(seed uint64) chaos.Pilot { return &storm{dice: dice{start: seed}, atlas: &atlas{}} }

func (s *storm) Begin() {
	s.logbook.Begin()
	s.rewind()
	s.echoes = s.echoes[:0]
	// Some bugs need one weather for long, or are hidden by the next.
	if s.change(); !s.plot.running() && s.chance(0.4) {
		s.untilStep = math.MaxInt
	}
}

func (s *storm) change() {
	s.untilStep = s.steps + 30 + s.below(60)
	if s.plot.end(); s.chance(0.4) {
		s.plot.draw(&s.dice, s.atlas)
	}
	s.weather = drawWeather(&s.dice, s.atlas, s.plot.running())
}

func (s *storm) Saw(at chaos.Step, f chaos.Fault, variant uint32) {
	s.logbook.Saw(at, f, variant)
	if s.plot.running() {
		s.plot.saw(at.Site, f)
	}
	if s.steps >= s.untilStep {
		s.change()
	}
}

func (s *storm) Pause(at chaos.Step, ready func() int) bool {
	switch w := &s.weather; {
	case s.plot.running():
		f, _ := s.plot.move(&s.dice, at.Site, 1<<chaos.Pause)
		return f != chaos.None
	case w.pauseRate == 0:
		return s.fairPause(ready)
	default:
		return s.chance(w.pauseRate)
	}
}

func (s *storm) Fault(at chaos.Step) (chaos.Fault, uint32) {
	w := &s.weather
	if s.faults >= maxStormFaults {
		return chaos.None, 0
	}
	if f, variant := s.fault(at.Ripe&w.heeded, ripeRate); f != chaos.None {
		return f, variant
	}
	if s.plot.running() {
		return s.plot.move(&s.dice, at.Site, at.Offer)
	}
	for i, e := range s.echoes {
		if e.site == at.Site && at.Offer.Has(e.fault) {
			if s.echoes[i].left--; e.left == 1 {
				s.echoes = slices.Delete(s.echoes, i, i+1)
			}
			return e.fault, e.variant
		}
	}
	if w.curious && s.atlas.isRare(at.Site) {
		return s.fault(at.Offer, 0.5)
	}
	f, variant := s.fault(at.Offer&w.faults, w.rate)
	if f != chaos.None && w.stubborn && s.chance(0.7) {
		s.echoes = append(s.echoes, echo{act{at.Site, f, variant}, 1 + s.below(4)})
	}
	return f, variant
}
