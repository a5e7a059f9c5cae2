package servicecheck

import (
	"maps"
	"regexp"
	"slices"
)

// A mask knows which fields hold generated values. Times are left out of a
// comparison. Ids are renamed, so that it still counts how many there are and
// where each is used.
type mask struct {
	fields map[fieldID]*generated
	// version changes with what the mask knows, and noted is the last that was reported.
	version, noted int
	// brief says that a run is far shorter than a day.
	brief bool
	// eve says that the shift crosses midnight, so that whatever it changes is a time.
	eve bool
	// lenient takes any value of a generated field for generated, however it looks.
	lenient bool
}

type fieldID struct {
	kind         recordKind
	record, name string
}

func (id fieldID) String() string {
	if id.kind == row {
		return id.record + "." + id.name
	}
	return id.name + " of " + id.record
}

type generated struct {
	clock bool
	// stamped marks a packed value in which only a time is generated. Two that
	// are equal were made at one moment, and are not one id.
	stamped bool
	// term marks a time that lies whole days from the run, such as an expiry. No
	// fault delays a run that much, so its days are compared.
	term bool
	// leads holds how far ahead of the clock the field's times were set. It is nil
	// if that is left to chance or to another clock.
	leads []lead
	look
	// domain is shared by the fields in which one id can appear.
	domain *domain
	// stable holds the values that are not generated after all, such as NULL.
	stable map[string]bool
}

type domain struct{ merged *domain }

func (d *domain) root() *domain {
	for d.merged != nil {
		d = d.merged
	}
	return d
}

func (r *record) id(f field) fieldID { return fieldID{r.kind, r.name, f.name} }

// unset holds what stands in a field that has no value yet.
var unset = map[string]bool{"NULL": true, "": true, "0": true, "-1": true, "0001-01-01T00:00:00Z": true, "00000000-0000-0000-0000-000000000000": true}

func (m *mask) mark(id fieldID) *generated {
	if m.fields[id] == nil {
		if m.fields == nil {
			m.fields = map[fieldID]*generated{}
		}
		m.fields[id] = &generated{domain: &domain{}, stable: maps.Clone(unset)}
	}
	m.version++
	return m.fields[id]
}

func valuesOf(o *outcome) map[fieldID][]string {
	values := map[fieldID][]string{}
	for i := range o.records {
		for _, f := range o.records[i].fields {
			id := o.records[i].id(f)
			values[id] = append(values[id], f.value)
		}
	}
	return values
}

// without returns those of values that others lacks.
func without(values, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Clone(values), func(v string) bool {
		_, found := slices.BinarySearch(others, v)
		return found
	})
}

// learn compares two runs of one order. If the second was shifted, what differs
// must look like a time or an id: anything else may be the service's own
// answer to the shift, which has to go on being compared.
func (m *mask) learn(first, second *outcome, shifted bool) {
	before, homes := valuesOf(first), map[string]*domain{}
	for id, values := range valuesOf(second) {
		fresh := without(values, before[id])
		if len(fresh) == 0 || len(before[id]) != len(values) {
			continue
		}
		clock := shifted && m.eve || !slices.ContainsFunc(fresh, func(v string) bool { return !looksLikeTime(v, second.began) })
		isNew := m.fields[id] == nil
		unclear := shifted && !clock && slices.ContainsFunc(fresh, func(v string) bool { return !looksLikeID.MatchString(v) && !rawByte.MatchString(v) })
		if unclear && isNew {
			continue
		}
		g := m.mark(id)
		gone := without(before[id], values)
		if g.learnLook(gone, fresh); unclear {
			continue
		}
		g.learnLeads(clock && shifted && !m.eve && (isNew || g.leads != nil), leadsOf(gone, first.period), leadsOf(fresh, second.period))
		mayBeTerm := clock && m.brief && (isNew || g.term)
		terms := g.terms(values, second.began)
		g.clock, g.term = clock, mayBeTerm && terms != nil && slices.Equal(terms, g.terms(before[id], first.began))
		if (!clock || m.eve) && slices.ContainsFunc(fresh, func(v string) bool { return !looksLikeID.MatchString(v) }) {
			g.stable["0"] = false // an hour or a small random number may be zero
		}
		for _, v := range values {
			if !slices.Contains(fresh, v) {
				// Unshifted, it may be chance. A fixed time, as from a message, must not come
				// to pass for one of the clock's just because a run takes longer.
				g.stable[v] = g.stable[v] || shifted && (!clock || !g.fits(v, first.period) || !g.fits(v, second.period))
			} else if home := homes[g.identity(v)]; home == nil {
				homes[g.identity(v)] = g.domain
			} else if home.root() != g.domain.root() {
				g.domain.root().merged = home.root()
			}
		}
	}
}

// learnPresets marks what a field held before the input as not generated, or a
// lost write would leave a value that passes for a new one. A small number may be
// generated again, and so may a reading of the database's clock.
func (m *mask) learnPresets(first, second *outcome) {
	others := valuesOf(second)
	for id, values := range valuesOf(first) {
		for _, v := range values {
			at, isTime := parseTime(v, first.began)
			if m.fields[id] != nil && slices.Contains(others[id], v) && looksLikeID.MatchString(v) && (!isTime || at.Sub(first.began).Abs() > day/2) && !m.eve {
				m.mark(id).stable[v] = true
			}
		}
	}
}

// hides returns how the mask treats a value: nil if it stands as it is.
func (m *mask) hides(r *record, f field) *generated {
	if g := m.fields[r.id(f)]; g != nil && !g.stable[f.value] && (m.lenient || g.resembles(f.value) && g.fits(f.value, r.period)) {
		return g
	}
	return nil
}

var looksLikeID = regexp.MustCompile(`\d{7}|[^ ]{8}`)

// rawByte is one that no text has: unlike [isBinary], it passes over tabs and line
// ends. A packed time may be short, and now and then holds a space.
var rawByte = regexp.MustCompile(`[\x00-\x08\x0e-\x1f\x{FFFD}]`)

// hidesMore reports whether more of v is left out than ids and times. Bytes that
// follow from the clock are no random id, even if they are as long as one.
func (g *generated) hidesMore(v string) bool {
	return !g.stable[v] && (g.veils(v) || g.stamped && g.layout == nil)
}

// names lists the generated fields, for the report.
func (m *mask) names() (ids, times []string) {
	for id, g := range m.fields {
		if id.kind == resource { // its calls have the same fields
			continue
		}
		name := id.String()
		if g.term {
			name += " (but for its day)"
		} else if slices.ContainsFunc(g.leads, lead.future) {
			name += " (but for how far ahead it lies)"
		}
		if g.clock {
			times = append(times, name)
		} else {
			ids = append(ids, name)
		}
	}
	return ids, times
}

// opaque lists the fields of o of which more is left out than what is generated.
func (m *mask) opaque(o *outcome) (names []string) {
	for id, values := range valuesOf(o) {
		g := m.fields[id]
		if g == nil || id.kind == resource {
			continue
		}
		if g.layout == nil && g.composite && g.unworded || slices.ContainsFunc(values, g.hidesMore) {
			names = append(names, id.String())
		}
	}
	slices.Sort(names)
	return names
}
