package outcome

import (
	"slices"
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

// ids yields the entry, hole and slot of each id.
func (p *Pattern) ids(yield func(entry, hole int, s *slot)) {
	for i, e := range p.entries {
		for j, at := range e.slots {
			if s := p.slots[at]; s.source.isID() && !s.minor && e.linked() {
				yield(i, j, s)
			}
		}
	}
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
	// Values that are equal in some samples and not in others are drawn from few, and are no ids.
	distinct := map[place][]map[string]bool{}
	p.ids(func(i, j int, s *slot) {
		domain := root(s.place)
		for n, fill := range fills {
			if len(distinct[domain]) == n {
				distinct[domain] = append(distinct[domain], map[string]bool{})
			}
			distinct[domain][n][fill[i][j]] = true
		}
	})
	p.ids(func(_, _ int, s *slot) {
		domain := root(s.place)
		if sets := distinct[domain]; !slices.ContainsFunc(sets, func(set map[string]bool) bool { return len(set) != len(sets[0]) }) {
			s.domain = hash(domain)
		}
	})
	p.links, p.distinct = p.linksOf(fills[0])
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
	slices.Sort(paths)
	return slices.Compact(paths)
}
