package search

import (
	"cmp"

	"github.com/ackward-dev/ackward/chaos"
)

// weather is how a storm draws its moves for a spell.
type weather struct {
	faults chaos.Faults
	rate   float64
	// heeded are the faults that are made where a hint names them.
	heeded chaos.Faults
	// stubborn faults strike again at their site, since that is what runs a retry loop out.
	stubborn bool
	// curious weather makes more faults at rare sites, to learn what lies behind them.
	curious bool
	// pauseRate is 0 to let any ready actor go next. Otherwise an actor runs on
	// until it pauses, and the fewer pauses there are, the longer each lasts.
	pauseRate float64
}

// drawWeather returns one of four kinds. Their shares were measured on the zoo.
func drawWeather(d *dice, a *atlas, afterPlot bool) weather {
	// A hint that is seldom given costs nothing to heed. One that every run has would crowd out all else.
	w := weather{faults: chaos.AllFaults, heeded: chaos.AllFaults &^ a.oftenRipe, pauseRate: d.oneOf(0, 0, 0, 0.15, 0.15, 0.35)}
	// Without hints quiet weather only interleaves, and runs soon repeat each other.
	quiet := 0.1
	if a.oftenRipe != 0 {
		quiet = 0.3
	}
	switch {
	case afterPlot: // Little that could undo it.
		w.rate, w.heeded = d.oneOf(0, 0.15), w.heeded|d.half(chaos.AllFaults)
	case d.chance(quiet): // Most faults make an actor wait, and so part those that would race.
		w.pauseRate, w.heeded = d.oneOf(0, 0, 0.35), w.heeded|d.half(chaos.AllFaults)|d.half(chaos.AllFaults)
	case d.chance(0.27): // For a chain of different faults, even chances for all are hard to beat.
		w.rate, w.curious = d.oneOf(0.1, 0.3), true
	default: // One fault often hides what another has done, as a crash does a leak in memory.
		w.faults = d.some(cmp.Or(a.offered, chaos.AllFaults), 2+d.below(6))
		w.rate, w.stubborn, w.heeded = d.oneOf(0.2, 0.45, 0.45), d.chance(0.75), w.heeded|w.faults
	}
	return w
}
