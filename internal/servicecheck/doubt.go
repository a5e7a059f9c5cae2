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
