package search

import (
	"math"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
)

const (
	// maxStormFaults lets a storm blow over, so that its run can finish.
	maxStormFaults = 200
	// A fault that has used up its free strikes rests for restSteps, and then
	// for longer each time. Most steps of a broker offer a crash, and so do those
	// of its recovery, so a run would otherwise do little else.
	restSteps = 64
)

// A storm is the pilot of a random schedule. No one rate or mix of faults suits
// every bug, so its weather changes every few dozen steps.
type storm struct {
	logbook
	dice
	start uint64
	atlas *atlas

	// climate holds the faults of the whole run. One fault often hides what
	// another has done, as a crash does a leak in memory.
	climate chaos.Faults
	weather weather
	// errand is what is left of the recipe for the weather's goal.
	errand errand
	echoes []echo
	// strikes counts each fault, and restsUntil is the step before which it is not drawn.
	strikes, restsUntil [64]int
	freeStrikes         int
}

// weather is how moves are drawn for a spell.
type weather struct {
	// It lasts until the run has had so many steps, and makes no fault once it has had so many.
	untilStep, untilFault int

	faults chaos.Faults
	rate   float64
	// stubborn faults strike again at their site, since that is what runs a retry loop out.
	stubborn bool
	// goal, if set, is a rare site to get to and make a fault at.
	goal *landmark

	// fair lets any ready actor go next. Otherwise an actor runs on but for so
	// many pauses at this rate, and the fewer they are, the longer each lasts.
	fair      bool
	pauseRate float64
	pauses    int
}

// An echo is a fault that will strike again.
type echo struct {
	act
	left int
}

// NewStorm returns the pilot of one random schedule, which knows no other run.
func NewStorm(seed uint64) chaos.Pilot { return &storm{start: seed, atlas: &atlas{}} }

func (s *storm) Begin() {
	s.logbook.Begin()
	s.seed(s.start)
	s.echoes, s.strikes, s.restsUntil = s.echoes[:0], [64]int{}, [64]int{}
	s.freeStrikes = [...]int{1, 8, maxStormFaults}[s.IntN(3)]
	switch s.IntN(8) {
	case 0:
		s.climate = 0 // a race needs none
	case 1, 2, 3:
		s.climate = s.half(chaos.AllFaults)
	default:
		s.climate = chaos.AllFaults
	}
	s.change()
}

func (s *storm) change() {
	s.errand.recipe = s.errand.recipe[:0]
	w := &s.weather
	*w = weather{
		untilStep: s.steps + 15 + s.IntN(60), untilFault: maxStormFaults,
		faults: s.climate, pauseRate: s.oneOf(0.1, 0.3, 0.5), pauses: math.MaxInt,
	}
	switch s.IntN(4) {
	case 0:
		w.fair = true
	case 1:
		w.pauseRate, w.pauses = 0.2, 1+s.IntN(3)
	}
	kind := s.IntN(3)
	if kind == 0 && s.climate != 0 {
		w.goal = s.atlas.goal(&s.dice)
	}
	switch {
	case w.goal != nil:
		way := w.goal.recipes[s.IntN(len(w.goal.recipes))]
		s.errand = errand{append(s.errand.recipe, way...), s.oneOf(0.4, 0.8)}
		// Few other faults, or one would lead away from the goal or undo what happened there.
		w.faults, w.rate = chaos.AllFaults, s.oneOf(0, 0.05, 0.15)
		w.untilStep, w.untilFault = w.untilStep+15, min(w.untilFault, s.faults+len(way)+1+s.IntN(3))
	case kind == 1:
		// For a chain of different faults, even chances for all are hard to beat.
		w.rate, w.fair = s.oneOf(0.05, 0.3, 0.3), w.fair || s.chance(0.5)
	default:
		if w.faults = s.half(w.faults); s.chance(0.4) {
			w.faults = s.half(w.faults)
		}
		w.rate, w.stubborn = s.oneOf(0.1, 0.3, 0.6, 0.85), s.chance(0.6)
	}
}

func (s *storm) Saw(site chaos.Site, f chaos.Fault, variant uint32) {
	if s.logbook.Saw(site, f, variant); f == chaos.Pause {
		s.weather.pauses--
	} else if f != chaos.None {
		s.strikes[f]++
		s.restsUntil[f] = s.steps + restSteps*(s.strikes[f]-s.freeStrikes)
	}
	if s.steps >= s.weather.untilStep {
		s.change()
	}
}

func (s *storm) Pause(site chaos.Site, ready func() int) bool {
	if f, _ := s.errand.next(&s.dice, site, 1<<chaos.Pause); f != chaos.None {
		return true
	}
	w := &s.weather
	if w.fair {
		return s.fairPause(ready)
	}
	return w.pauses > 0 && s.chance(w.pauseRate)
}

func (s *storm) Fault(site chaos.Site, offer chaos.Faults) (chaos.Fault, uint32) {
	w := &s.weather
	if s.faults >= w.untilFault {
		return chaos.None, 0
	}
	if f, variant := s.errand.next(&s.dice, site, offer); f != chaos.None {
		return f, variant
	}
	for i, e := range s.echoes {
		if e.site == site && offer.Has(e.fault) {
			if s.echoes[i].left--; e.left == 1 {
				s.echoes = slices.Delete(s.echoes, i, i+1)
			}
			return e.fault, e.variant
		}
	}
	if w.goal != nil && w.goal.site == site {
		return s.fault(offer, 0.8)
	}
	f, variant := s.fault(offer&w.faults, w.rate)
	if s.steps < s.restsUntil[f] {
		return chaos.None, 0
	}
	if f != chaos.None && w.stubborn && s.chance(0.8) {
		s.echoes = append(s.echoes, echo{act{site, f, variant}, 1 + s.IntN(5)})
	}
	return f, variant
}

// An errand makes the moves of a recipe, each once. It may let a chance at
// one go by, since another actor or message may be the one that matters.
type errand struct {
	recipe recipe
	eager  float64
}

func (e *errand) next(d *dice, site chaos.Site, offer chaos.Faults) (chaos.Fault, uint32) {
	for i, a := range e.recipe {
		if a.site == site && offer.Has(a.fault) && d.chance(e.eager) {
			e.recipe = slices.Delete(e.recipe, i, i+1)
			return a.fault, a.variant
		}
	}
	return chaos.None, 0
}
