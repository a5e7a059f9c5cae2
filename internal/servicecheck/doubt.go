package servicecheck

import (
	"maps"
	"slices"
)

// Two runs show which fields are generated, but not all that chance can put in
// them: a shorter token, or a jitter of whole hours. So a reference is repeated
// before a run is blamed for a value's look alone. Only runs without faults
// teach the mask, so no bug is excused by this.

// leadTrials is for every time that lies ahead, and the others for a run that is
// about to be blamed. On real time each takes seconds.
const leadTrials, lookTrials, realLookTrials = 16, 100, 3

// doubtLeads repeats the first reference, until jitter shows or is unlikely.
func (o *oracle) doubtLeads(r *reference) {
	if !r.world.run.Virtual() {
		for _, g := range o.mask.fields {
			g.leads = nil
		}
		o.mask.version++
	}
	ahead := func(g *generated) bool { return slices.ContainsFunc(g.leads, lead.future) }
	for i := 0; i < leadTrials && len(o.references) == 0 && slices.ContainsFunc(slices.Collect(maps.Values(o.mask.fields)), ahead); i++ {
		o.repeat(r)
	}
}

// doubtIDs repeats the first reference on the same clock. A packed value that
// then stays as it is holds a time, and no id.
func (o *oracle) doubtIDs(r *reference) {
	if len(o.references) > 0 || !r.world.run.Virtual() {
		return
	}
	packed := valuesOf(r.outcome)
	maps.DeleteFunc(packed, func(id fieldID, values []string) bool {
		g := o.mask.fields[id]
		return g == nil || g.layout == nil && !slices.ContainsFunc(values, rawByte.MatchString)
	})
	// Runs begin on the second, so one that begins in another second is no twin.
	for try := 0; try < 3 && len(packed) > 0; try++ {
		twin, _, _ := o.serial(r.allowed, again(r.choices), false)
		if twin == nil {
			return
		}
		if twin.began.Equal(r.began) {
			others := valuesOf(twin.outcome)
			for id, values := range packed {
				g := o.mask.mark(id)
				g.stamped = slices.EqualFunc(values, others[id], func(a, b string) bool { return g.identity(a) == g.identity(b) })
			}
			return
		}
		r = twin
		for id := range packed {
			packed[id] = valuesOf(twin.outcome)[id]
		}
	}
}

// doubtLooks repeats r for as long as out differs from it only in how generated values look.
func (o *oracle) doubtLooks(r *reference, out *outcome) {
	trials := lookTrials
	if !r.world.run.Virtual() {
		trials = realLookTrials
	}
	for r.repeats < trials && o.mask.onlyLooksDiffer(out, r.outcome) {
		o.repeat(r)
	}
}

func (o *oracle) repeat(r *reference) {
	r.repeats++
	if twin, _, _ := o.serial(r.allowed, again(r.choices), true); twin != nil && twin.world.outputs() == r.world.outputs() {
		o.mask.learn(r.outcome, twin.outcome, true)
	}
}

func (m *mask) onlyLooksDiffer(got, want *outcome) bool {
	lenient := mask{fields: m.fields, lenient: true}
	return len(m.fields) > 0 && m.digest(got) != m.digest(want) && lenient.digest(got) == lenient.digest(want)
}

// maxRedraws is how often a run is made again that chance may have spoilt.
const maxRedraws = 3

// mayBlameChance reports whether out differs from a reference only in which short
// generated values are equal, as two codes of four digits now and then are. Such a
// run is made again: a bug repeats itself, and chance does not.
func (o *oracle) mayBlameChance(out *outcome) bool {
	distinct := func(in *outcome) int {
		short := map[string]bool{}
		for i := range in.records {
			for _, f := range in.records[i].fields {
				if g := o.mask.hides(&in.records[i], f); g != nil && !g.clock && !looksLikeID.MatchString(f.value) {
					short[f.value] = true
				}
			}
		}
		return len(short)
	}
	return slices.ContainsFunc(o.references, func(r *reference) bool {
		d := o.mask.compare(out, r.outcome)
		return len(d.extra)+len(d.missing) == 0 && distinct(out) < distinct(r.outcome)
	})
}

// movedTime is for a row whose time lies otherwise ahead than without faults.
// Only the user knows whether that is an expiry or a retry.
const movedTime = "if faults rightly move that time, as with a back-off, leave its column out with props.Query"

func (d difference) movesATime() bool {
	return slices.ContainsFunc(d.extra, func(r *record) bool {
		return r.kind == row && slices.ContainsFunc(r.fields, func(f field) bool {
			g := d.mask.fields[r.id(f)]
			if g == nil || g.stable[f.value] {
				return false
			}
			l, fits := g.leadOf(f.value, r.period)
			return !fits && l.future()
		})
	})
}
