package servicecheck

import (
	"hash/maphash"
	"slices"
	"strconv"
)

var hashSeed = maphash.MakeSeed()

func combine(a, b uint64) uint64 { return maphash.Comparable(hashSeed, [2]uint64{a, b}) }

// shape hashes a record without its generated values and its place.
func (m *mask) shape(r *record) uint64 {
	h := combine(uint64(r.kind), maphash.String(hashSeed, r.name))
	for _, f := range r.fields {
		if g := m.hides(r, f); g != nil {
			kept := ""
			if !m.lenient {
				kept = g.words(f.value)
			}
			if g.term {
				days, _ := daysAhead(f.value, r.began)
				kept += strconv.Itoa(days)
			}
			f.value = "\x00" + kept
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
			if g := m.hides(r, f); g != nil && !g.clock && !g.stamped {
				uses = append(uses, use{name{g.domain.root(), g.identity(f.value)}, i, j})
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
