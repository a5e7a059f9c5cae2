package search

import (
	"cmp"

	"github.com/ackward-dev/ackward/chaos"
)

// weather is how a storm draws its faults for a spell.
type weather struct {
	faults chaos.Faults
	rate   float64
	// heeded are the faults that are made where a hint names them.
	heeded chaos.Faults
	// stubborn faults strike again at their site, since that is what runs a retry loop out.
	stubborn bool
	// curious weather makes more faults at rare sites, to learn what lies behind them.
	curious bool
	// sluggish weather stalls actors often, but one at a time, so that the others get far ahead.
	sluggish bool
}

// drawWeather returns a quiet one with the given chance, or one of three other
// kinds. Their shares were measured on the zoo.
func drawWeather(d *dice, a *atlas, quiet float64) weather {
	offered := cmp.Or(a.offered, basic)
	// A hint that is seldom given costs nothing to heed. One that every run has would crowd out all else.
	w := weather{heeded: chaos.AllFaults.Minus(a.oftenRipe), curious: d.chance(0.25)}
	switch {
	case d.chance(quiet): // Most faults make an actor wait, and so part those that would race.
		w.curious, w.heeded = false, w.heeded.Union(d.half(a.oftenRipe)).Union(d.half(a.oftenRipe))
	case d.chance(0.14):
		w.sluggish, w.faults, w.rate = true, d.some(offered, 4), d.oneOf(0, 0.3)
	case d.chance(0.2): // For a chain of different faults, even chances for many are hard to beat.
		w.curious, w.faults, w.rate = true, d.some(offered, int(d.oneOf(8, 32))), 0.3
	default: // One fault often hides what another has done, as a crash does a leak in memory.
		if w.faults = d.some(offered, 2+d.below(5)); d.chance(0.4) {
			w.faults = drawKin(d, offered).Union(d.half(offered).Intersect(drawKin(d, offered)))
		}
		if d.chance(0.3) { // A slow call ends no attempt, so it adds to what the others do.
			w.faults = w.faults.Union(offered.Intersect(slowdowns))
		}
		w.rate, w.stubborn = d.oneOf(0.3, 0.55, 0.55), d.chance(0.75)
	}
	if a.offered.Empty() { // no run has shown which of the others there are to draw from
		w.faults = w.faults.Union(chaos.AllFaults.Minus(basic))
	}
	if w.heeded = w.heeded.Union(w.faults); d.chance(0.25) {
		w.heeded = chaos.AllFaults
	}
	return w
}

// gentleWeather has whole kins of faults, at a low rate. It is for the bugs that
// need a stretch of ordinary work, which the other kinds keep breaking into. So it
// heeds only hints at a restart: those at a failure would let no retry succeed.
func gentleWeather(d *dice, a *atlas) weather {
	w := weather{rate: d.oneOf(0.01, 0.04, 0.04, 0.1, 0.1, 0.2), heeded: restarts.Minus(a.oftenRipe)}
	for range int(d.oneOf(2, 4, 16)) {
		w.faults = w.faults.Union(drawKin(d, cmp.Or(a.offered, basic)))
	}
	return w
}
