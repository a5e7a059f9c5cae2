package search

import (
	"math"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

const (
	// maxStormFaults lets a storm blow over, so that its run can finish.
	maxStormFaults = 200
	// ripeRate is the chance of a fault where a hint that is heeded names one.
	ripeRate = 0.7
	// A fault strikes again up to shortEcho times or, at a plot's goal, longEcho.
	shortEcho, longEcho = 4, 32
	// After doubtRuns runs the mix of storms is half-way to its last.
	doubtRuns = 600
)

// A storm is the pilot of a random schedule. No one rate or mix of faults suits
// every bug, so it goes through spells of a few dozen steps, each with its own
// weather and pace. The first often opens with a plot.
type storm struct {
	logbook
	dice
	atlas *atlas
	// spared holds faults that it never makes.
	spared chaos.Faults

	// The spell lasts until the run has had so many steps.
	untilStep int
	weather   weather
	pacer     pacer
	plot      plot
	echoes    []echo
	// laggard is the actor that is stalled, or 0.
	laggard int32
	// After restartsLeft more, restarts become rare, or a run would do little but recover.
	restartsLeft int
}

// An echo is a fault that will strike again.
type echo struct {
	act
	left int
}

// NewStorm returns the pilot of one random schedule, which knows no other run.
func NewStorm(seed uint64) engine.Pilot { return &storm{dice: dice{start: seed}, atlas: &atlas{}} }

func (s *storm) Begin() {
	s.logbook.Begin()
	s.rewind()
	s.pacer.begin()
	s.echoes, s.laggard, s.restartsLeft = s.echoes[:0], 0, int(s.oneOf(4, 4, 6, 6, 8, 8, 12, maxStormFaults))
	s.plot.end()
	// What plots and hard weather suit, they find early. So the longer a search
	// has found nothing, the less it leans on them.
	doubt := float64(s.atlas.runs) / float64(s.atlas.runs+doubtRuns)
	if s.chance(0.4 * doubt) {
		s.pacer.change(&s.dice)
		s.untilStep, s.weather, s.pacer.pauseRate = math.MaxInt, gentleWeather(&s.dice, s.atlas), 0
		return
	}
	if s.chance(0.9 - 0.7*doubt) {
		s.plot.draw(&s.dice, s.atlas)
	}
	// Some bugs need one weather for long, or are hidden by the next.
	if s.change(); !s.plot.running() && s.chance(0.25) {
		s.untilStep = math.MaxInt
	}
}

// quietByScenes is the chance of quiet weather: the more a plot has set up, the more there is to undo.
var quietByScenes = [...]float64{0.05, 0.2, 0.5}

func (s *storm) change() {
	s.untilStep = s.steps + 30 + s.below(60)
	s.weather = drawWeather(&s.dice, s.atlas, quietByScenes[len(s.plot.scenes)])
	s.pacer.change(&s.dice)
}

func (s *storm) Saw(at engine.Step, f chaos.Fault, variant uint32) {
	s.logbook.Saw(at, f, variant)
	if s.plot.running() {
		// Rare code is often a last resort, with a patient loop around it.
		if s.plot.saw(at.Site, f); !s.plot.running() && f > chaos.Pause && s.chance(0.6) {
			s.echo(act{at.Site, f, variant}, longEcho)
		}
	}
	if f == chaos.Pause {
		return
	}
	s.pacer.stepped(at.Actor)
	if restarts.Has(f) {
		s.restartsLeft--
	}
	if s.laggard == 0 || s.laggard == at.Actor {
		if s.laggard = 0; f == chaos.Stall {
			s.laggard = at.Actor
		}
	}
	if s.steps >= s.untilStep {
		s.plot.end()
		s.change()
	}
}

func (s *storm) Pause(at engine.Step, ready func() int) bool {
	if s.plot.running() {
		if f, _ := s.plot.move(&s.dice, at.Site, pauses); f != chaos.None || !s.plot.paced {
			return f != chaos.None
		}
	}
	return s.pacer.pause(&s.dice, at, s.steps, ready)
}

func (s *storm) Fault(at engine.Step) (chaos.Fault, uint32) {
	w := &s.weather
	if s.faults >= maxStormFaults {
		return chaos.None, 0
	}
	at.Offer = at.Offer.Minus(s.spared)
	if s.restartsLeft <= 0 && overlap(at.Offer, restarts) && !s.chance(0.02) {
		at.Offer = at.Offer.Minus(restarts)
	}
	if f, variant := s.fault(at.Ripe.Intersect(w.heeded), ripeRate); f != chaos.None {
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
	switch {
	case w.sluggish && at.Offer.Has(chaos.Stall) && (s.laggard == 0 || s.laggard == at.Actor):
		return s.fault(chaos.SetOf(chaos.Stall), 0.55)
	case w.curious && s.atlas.isRare(at.Site):
		return s.fault(at.Offer, 0.5)
	}
	f, variant := s.fault(at.Offer.Intersect(w.faults), w.rate)
	if f != chaos.None && w.stubborn && s.chance(0.7) {
		s.echo(act{at.Site, f, variant}, shortEcho)
	}
	return f, variant
}

func (s *storm) echo(a act, most int) { s.echoes = append(s.echoes, echo{a, 1 + s.below(most)}) }
