package servicecheck

import (
	"maps"
	"regexp"
	"slices"
	"time"
)

// In a serial run calls take no time, and the shift is about a minute. So the
// time that something took, or the number of a ten-minute window, may be the same
// in all of them, though any delay changes it. Before a run is blamed, its
// reference is therefore repeated with slow calls, and at another time of the hour.

// A pace makes a serial run differ from the usual ones in its timing alone.
type pace struct {
	start time.Time
	// slow is by how many units each call is delayed.
	slow int
}

// unitsPerLease makes the unit of delay about a second by default, and no round time.
const unitsPerLease = 29

// drag delays a call of a slow run, but never up to its deadline.
func (t *turn) drag() error {
	const margin = 16
	d, _ := t.left(margin * t.in.world.lease / unitsPerLease)
	return t.stall(d / margin * time.Duration(t.in.world.slow))
}

// measure is a number, the bits of one in protobuf, or a duration.
var measure = regexp.MustCompile(`^(-?\d[\d.hmnµse+-]*|0x[\da-f]+)$`)

// doubtPace learns which of r's values follow from its timing.
func (o *oracle) doubtPace(r *reference) {
	if r.doubtedPace || !r.world.run.Virtual() {
		return
	}
	r.doubtedPace = true
	// A race may go wrong in a slow run too, but no more so in a slower one.
	o.learnTimely(r, measure.MatchString, pace{r.began, 1}, pace{r.began, 2})
	if !o.mask.eve { // there the shift turns every window
		// Half an hour may rightly change a fee or a status, which must go on being compared.
		hour := o.runner.hourLength
		o.learnTimely(r, func(v string) bool { return looksLikeTime(v, r.began) }, pace{start: o.hour.Add((r.began.Sub(o.hour) + hour/2) % hour)})
	}
}

// turns counts the deliveries.
func (w *world) turns() (n int) {
	for _, u := range w.units {
		n += u.turns
	}
	return n
}

// learnTimely repeats r at each pace, and marks as times the fields that change
// from each run to the next, and only by timely values.
func (o *oracle) learnTimely(r *reference, timely func(string) bool, paces ...pace) {
	runs := []map[fieldID][]string{valuesOf(r.outcome)}
	for _, p := range paces {
		other := *o
		other.pace = p
		twin, _, _ := other.serial(r.allowed, again(r.choices), false)
		// If the service did anything else, a number that differs may be a count of that.
		if twin == nil || twin.world.outputs() != r.world.outputs() || twin.world.turns() != r.world.turns() || !maps.Equal(twin.writes, r.writes) {
			return
		}
		runs = append(runs, valuesOf(twin.outcome))
	}
	follows := func(id fieldID, part func([]string) []string) bool {
		for i, next := range runs[1:] {
			a, b := part(runs[i][id]), part(next[id])
			changed := append(without(a, b), without(b, a)...)
			if len(runs[i][id]) != len(next[id]) || len(changed) == 0 || slices.ContainsFunc(changed, func(v string) bool { return !timely(v) }) {
				return false
			}
		}
		return true
	}
	for id, values := range runs[0] {
		switch g := o.mask.fields[id]; {
		case g == nil && follows(id, slices.Clone):
			g = o.mask.mark(id)
			g.clock = true
			for _, v := range values {
				g.stable[v] = slices.Contains(runs[1][id], v)
			}
		case g != nil && g.layout != nil:
			for path := range g.layout.byPath(values) {
				if follows(id, func(messages []string) []string { return g.layout.byPath(messages)[path] }) {
					o.mask.mark(id).layout[path] = true
				}
			}
		}
	}
}
