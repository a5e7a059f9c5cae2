package outcome

import (
	"slices"
	"strconv"
	"strings"
)

// Ids are renamed and not left out, so that it still counts how many there are
// and where each is used. Two holes are one id if they are equal in every sample.
// The places that share ids form a domain. Only within one do equal values mean
// anything, since two tables may both count from 1.

// A place is a hole, in whichever record of its name.
type place struct {
	path  string
	piece int
}

// linked reports whether the entry's holes take part. It must be clear which record stands for it.
func (e *entry) linked() bool {
	return !e.Optional && !e.Superseded && (!e.Repeatable || len(e.alike) == 1)
}

// holes yields the entry, hole and slot of each value that takes part.
func (p *Pattern) holes(yield func(entry, hole int, s *slot)) {
	for i, e := range p.entries {
		for j, at := range e.slots {
			if s := p.slots[at]; s.source <= Clock && !s.minor && e.linked() {
				yield(i, j, s)
			}
		}
	}
}

// ids yields those of the holes that may be ids.
func (p *Pattern) ids(yield func(entry, hole int, s *slot)) {
	p.holes(func(i, j int, s *slot) {
		if s.source.isID() {
			yield(i, j, s)
		}
	})
}

func (p *Pattern) learnLinks(fills [][][]string) {
	parent, homes := map[place]place{}, map[string]place{}
	root := func(at place) place {
		for next, ok := parent[at]; ok; next, ok = parent[at] {
			at = next
		}
		return at
	}
	p.ids(func(i, j int, s *slot) {
		var identity strings.Builder
		for _, fill := range fills {
			identity.WriteString(fill[i][j] + "\x00")
		}
		if home, ok := homes[identity.String()]; !ok {
			homes[identity.String()] = s.place
		} else if a, b := root(home), root(s.place); a != b {
			parent[b] = a
		}
	})
	domains := map[place][]*slot{}
	p.ids(func(_, _ int, s *slot) { domains[root(s.place)] = append(domains[root(s.place)], s) })
	// Values that link the records otherwise in some sample are drawn from few, and are no ids.
	for _, first := range p.slots {
		members := domains[first.place]
		delete(domains, first.place)
		for _, s := range members {
			s.domain = hash(first.place)
		}
		if members != nil && varies(fills, func(fill [][]string) uint64 { sum, _ := p.linksOf(fill); return sum }) {
			for _, s := range members {
				s.domain = 0
			}
		}
	}
	p.links, p.distinct = p.linksOf(fills[0])
}

func varies(fills [][][]string, measure func([][]string) uint64) bool {
	first := measure(fills[0])
	return slices.ContainsFunc(fills[1:], func(fill [][]string) bool { return measure(fill) != first })
}

// learnTotals finds the paths at which the values vary and their sum does not, as where
// chance only picks the record that is changed. A second change then shows in the sum.
func (p *Pattern) learnTotals(fills [][][]string) {
	p.totals = map[string]uint64{}
	tried := map[string]bool{}
	p.holes(func(i, j int, s *slot) {
		if !tried[s.path] && varies(fills, func(fill [][]string) uint64 { return hash(fill[i][j]) }) {
			if tried[s.path] = true; !varies(fills, func(fill [][]string) uint64 { return p.total(s.path, fill) }) {
				p.totals[s.path] = p.total(s.path, fills[0])
			}
		}
	})
}

// total takes in holes of the clock too, since a choice may first change in one of its samples.
func (p *Pattern) total(path string, fills [][]string) (sum uint64) {
	p.holes(func(i, j int, s *slot) {
		if s.path == path {
			n, err := strconv.ParseInt(fills[i][j], 10, 64)
			if sum += uint64(n); err != nil {
				sum += hash(fills[i][j])
			}
		}
	})
	return sum
}

// A tie is a relation between the values of two slots that every sample has. It links an
// id to a form of it, such as a padded number or a link, and holds where values are too few for a domain.
type tie struct{ from, to, relation int }

var relations = [...]func(a, b string) bool{sameDigits, strings.Contains, func(a, b string) bool { return strings.Contains(b, a) }}

// sameDigits reports whether two texts have the same digits, apart from leading zeros.
func sameDigits(a, b string) bool {
	for digits := "123456789"; ; digits = "0123456789" {
		i, j := strings.IndexAny(a, digits), strings.IndexAny(b, digits)
		if i < 0 || j < 0 || a[i] != b[j] {
			return i < 0 && j < 0
		}
		a, b = a[i+1:], b[j+1:]
	}
}

func (p *Pattern) learnTies(fills [][][]string) {
	p.ties = map[tie]int{}
	var slots []int
	var columns [][]string // by hole: its value in each sample
	p.ids(func(i, j int, _ *slot) {
		column := make([]string, len(fills))
		for n, fill := range fills {
			column[n] = fill[i][j]
		}
		slots, columns = append(slots, p.entries[i].slots[j]), append(columns, column)
	})
	for i, a := range columns {
		own := map[tie]bool{}
		for j, b := range columns {
			from, to := p.slots[slots[i]], p.slots[slots[j]]
			if i == j || from.domain != 0 && from.domain == to.domain && slices.Equal(a, b) {
				continue
			}
			for relation, holds := range relations {
				// Serial numbers vary in one sample only, where 11000001 holds 1000001 as 1 holds 1. What is around a real part keeps its length.
				serial := relation > 0 && from.source == Sequences && to.source == Sequences
				always := slices.EqualFunc(a, b, func(x, y string) bool { return holds(x, y) && (!serial || len(x)-len(y) == len(a[0])-len(b[0])) })
				if t := (tie{slots[i], slots[j], relation}); always && !own[t] && !byChance(a, b, holds) {
					own[t], p.ties[t] = true, p.ties[t]+1
				}
			}
		}
	}
}

// byChance reports whether values of different samples are mostly related too, as a digit is to a long token.
func byChance(a, b []string, holds func(a, b string) bool) bool {
	lead := 0
	for n := 1; n < len(a); n++ {
		if m := n - 1; !holds(a[m], b[n]) && !holds(a[n], b[m]) {
			lead++
		} else if a[m] != a[n] && b[m] != b[n] {
			lead--
		}
	}
	return lead <= 0
}

// keepsTies reports whether each tie binds as many values as in the pattern's own run.
func (p *Pattern) keepsTies(fills [][]string) bool {
	values := p.bySlot(fills)
	for t, want := range p.ties {
		for i, a := range values[t.from] {
			for j, b := range values[t.to] {
				if (i != j || t.from != t.to) && relations[t.relation](a, b) {
					want--
					break
				}
			}
		}
		if want > 0 {
			return false
		}
	}
	return true
}

// linksOf returns a digest that stays the same when ids are renamed, and how many
// there are. An id is known by the records that it appears in, and a record by its ids.
func (p *Pattern) linksOf(fills [][]string) (sum uint64, distinct int) {
	type id struct {
		domain uint64
		text   string
	}
	type use struct {
		id
		entry, hole int
	}
	var uses []use
	colours := make([]uint64, len(p.entries))
	p.ids(func(i, j int, s *slot) {
		if s.domain != 0 {
			uses, colours[i] = append(uses, use{id{s.domain, fills[i][j]}, i, j}), p.entries[i].shape
		}
	})
	for round := 0; round < 3 && len(uses) > 0; round++ {
		ids := make(map[id]uint64, len(uses))
		for _, u := range uses {
			ids[u.id] += combine(colours[u.entry], uint64(u.hole))
		}
		for _, u := range uses {
			colours[u.entry] = combine(colours[u.entry], ids[u.id])
		}
		distinct = len(ids)
	}
	for _, colour := range colours {
		sum += colour
	}
	return sum, distinct
}

// IDPaths lists where the ids stand. Unless stored is set, it leaves out those that tie some state to another path.
func (p *Pattern) IDPaths(stored bool) (paths []string) {
	for _, s := range p.slots {
		inState := slices.ContainsFunc(p.slots, func(other *slot) bool { return other.domain == s.domain && other.kind == State })
		elsewhere := slices.ContainsFunc(p.slots, func(other *slot) bool { return other.domain == s.domain && other.path != s.path })
		if s.domain != 0 && (stored || !inState || !elsewhere) {
			paths = append(paths, s.path)
		}
	}
	for t := range p.ties {
		if from := p.slots[t.from]; stored || from.kind != State && p.slots[t.to].kind != State {
			paths = append(paths, from.path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
