package servicecheck

import (
	"hash/maphash"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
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
	// term marks a time that lies whole days from the run, such as an expiry. No
	// fault delays a run that much, so its days are compared.
	term bool
	// leads holds how far ahead of the clock the field's times were set. It is nil
	// if that is left to chance or to another clock.
	leads []lead
	// shortest is the length of the shortest value seen, if each had a digit.
	shortest int
	// opaque says that some value is more than an id or a time, as one in protobuf is.
	opaque bool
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

func (m *mask) mark(id fieldID) *generated {
	if m.fields[id] == nil {
		if m.fields == nil {
			m.fields = map[fieldID]*generated{}
		}
		m.fields[id] = &generated{domain: &domain{}, stable: map[string]bool{
			"NULL": true, "": true, "0": true, "-1": true, "0001-01-01T00:00:00Z": true, "00000000-0000-0000-0000-000000000000": true,
		}}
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

// learn compares two runs of one order. If the second was shifted, what differs
// must look like a time or an id: anything else may be the service's own
// answer to the shift, which has to go on being compared.
func (m *mask) learn(first, second *outcome, shifted bool) {
	before, homes := valuesOf(first), map[string]*domain{}
	for id, values := range valuesOf(second) {
		slices.Sort(before[id])
		old := func(v string) bool {
			_, found := slices.BinarySearch(before[id], v)
			return found
		}
		fresh := slices.DeleteFunc(slices.Clone(values), old)
		if len(fresh) == 0 || len(before[id]) != len(values) {
			continue
		}
		clock := shifted && m.eve || !slices.ContainsFunc(fresh, func(v string) bool { return !looksLikeTime(v, second.began) })
		if shifted && !clock && slices.ContainsFunc(fresh, func(v string) bool { return !looksLikeID.MatchString(v) }) {
			continue
		}
		isNew := m.fields[id] == nil
		g := m.mark(id)
		g.learnLength(fresh, isNew)
		g.opaque = g.opaque || slices.ContainsFunc(fresh, isComposite)
		g.learnLeads(clock && shifted && !m.eve && (isNew || g.leads != nil), leadsOf(before[id], values, first.period), leadsOf(values, before[id], second.period))
		mayBeTerm := clock && m.brief && (isNew || g.term)
		terms := g.terms(values, second.began)
		g.clock, g.term = clock, mayBeTerm && terms != nil && slices.Equal(terms, g.terms(before[id], first.began))
		if (!clock || m.eve) && slices.ContainsFunc(fresh, func(v string) bool { return !looksLikeID.MatchString(v) }) {
			g.stable["0"] = false // an hour or a small random number may be zero
		}
		for _, v := range values {
			if old(v) {
				g.stable[v] = shifted && !clock || g.stable[v] // else it may be chance
			} else if home := homes[v]; home == nil {
				homes[v] = g.domain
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

// isComposite reports whether v is binary, or holds words or a list beside its time.
func isComposite(v string) bool {
	return !utf8.ValidString(v) || strings.ContainsFunc(v, unicode.IsControl) || len(v) > maxIDLength ||
		len(strings.FieldsFunc(timeInText.ReplaceAllString(v, ""), func(c rune) bool { return strings.ContainsRune(separators, c) })) > 1
}

// maxIDLength is that of a SHA-256 in hex.
const maxIDLength = 64

const digits = "0123456789"

func (g *generated) learnLength(values []string, isNew bool) {
	if isNew {
		g.shortest = len(values[0])
	}
	for _, v := range values {
		if g.shortest = min(g.shortest, len(v)); !strings.ContainsAny(v, digits) {
			g.shortest = 0
		}
	}
}

// resembles reports whether v could have been generated as the field's other
// values were. What a lost write leaves in place, such as "pending", could not.
func (g *generated) resembles(v string, p period) bool {
	if len(v) < g.shortest-1 && !strings.ContainsAny(v, digits) {
		return false
	}
	_, fits := g.leadOf(v, p)
	return fits
}

// hides returns how the mask treats a value: nil if it stands as it is.
func (m *mask) hides(r *record, f field) *generated {
	if g := m.fields[r.id(f)]; g != nil && !g.stable[f.value] && g.resembles(f.value, r.period) {
		return g
	}
	return nil
}

var looksLikeID = regexp.MustCompile(`\d{7}|[^ ]{8}`)

var hashSeed = maphash.MakeSeed()

func combine(a, b uint64) uint64 { return maphash.Comparable(hashSeed, [2]uint64{a, b}) }

// shape hashes a record without its generated values and its place.
func (m *mask) shape(r *record) uint64 {
	h := combine(uint64(r.kind), maphash.String(hashSeed, r.name))
	for _, f := range r.fields {
		if g := m.hides(r, f); g != nil && g.term {
			days, _ := daysAhead(f.value, r.began)
			f.value = "\x00" + strconv.Itoa(days)
		} else if g != nil {
			f.value = "\x00"
		}
		h = combine(h, maphash.Comparable(hashSeed, f))
	}
	return h
}

// shapes returns the records that count, with their shapes. Of repeatable ones
// that are alike, only the first does.
func (m *mask) shapes(o *outcome) (records []*record, shapes []uint64) {
	records, shapes = make([]*record, 0, len(o.records)), make([]uint64, 0, len(o.records))
	for i := range o.records {
		r := &o.records[i]
		if shape := m.shape(r); !r.repeatable || !slices.Contains(shapes, shape) {
			records, shapes = append(records, r), append(shapes, shape)
		}
	}
	return records, shapes
}

// digest is equal for outcomes that differ only in times and in the names of ids.
// An id is known by the records that it appears in, and a record by its ids.
func (m *mask) digest(o *outcome) (sum uint64) {
	type name struct {
		domain *domain
		value  string
	}
	type use struct {
		name
		record, field int
	}
	records, hashes := m.shapes(o)
	var uses []use
	for i, r := range records {
		hashes[i] = combine(hashes[i], uint64(r.place))
		for j, f := range r.fields {
			if g := m.hides(r, f); g != nil && !g.clock {
				uses = append(uses, use{name{g.domain.root(), f.value}, i, j})
			}
		}
	}
	for round := 0; round < 3 && len(uses) > 0; round++ {
		colours := make(map[name]uint64, len(uses))
		for _, u := range uses {
			colours[u.name] += combine(hashes[u.record], uint64(u.field))
		}
		for _, u := range uses {
			hashes[u.record] = combine(hashes[u.record], colours[u.name])
		}
	}
	for _, h := range hashes {
		sum += h
	}
	return sum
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

// opaque lists the fields of which more is left out than what is generated.
func (m *mask) opaque() (names []string) {
	for id, g := range m.fields {
		if g.opaque && id.kind != resource {
			names = append(names, id.String())
		}
	}
	slices.Sort(names)
	return names
}
