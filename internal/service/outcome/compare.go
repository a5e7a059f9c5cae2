package outcome

import "slices"

// A Diff is how an outcome differs from a pattern.
type Diff struct {
	// Extra holds the outcome's records that nothing in the pattern stands for,
	// and Missing the pattern's records that the outcome lacks.
	Extra, Missing []*Record
	// Repeated holds those of Extra that the pattern has too, but less often.
	Repeated []*Record
	// Stale is one of Extra: a state that the pattern's run only passes through.
	Stale *Record
	// Early is a record of the outcome that has gone ahead of Overtaken.
	Early, Overtaken *Record
	// Unlinked says that the records fit, but their ids do not link them alike, or their random values have another total.
	Unlinked bool
	// IDs counts the different ids in an outcome whose records fit.
	IDs int

	pattern *Pattern
	// By entry: the record that stands for it, if any, and what that has in its holes.
	records []*Record
	fills   [][]string
	// uneven is a path whose values have another total.
	uneven string
	// skewed is set by a trial.
	skewed []Pair
}

// OK reports whether the outcome fits.
func (d *Diff) OK() bool { return len(d.Extra)+len(d.Missing) == 0 && d.Early == nil && !d.Unlinked }

// Size is 0 for an outcome that fits, and grows with the difference.
func (d *Diff) Size() int {
	if d.OK() {
		return 0
	}
	return 1 + len(d.Extra) + len(d.Missing)
}

// Skewed reports whether it took a trial to show the difference.
func (d *Diff) Skewed() bool { return d.skewed != nil }

// Pattern returns the one that was compared with.
func (d *Diff) Pattern() *Pattern { return d.pattern }

// IsUnique reports whether no other record of the pattern looks like want.
func (d *Diff) IsUnique(want *Record) bool { return len(d.pattern.entryOf(want).alike) == 1 }

// Compare fits got to the pattern.
func (p *Pattern) Compare(got Outcome) *Diff {
	m := matching{Pattern: p, got: got, byEntry: slices.Repeat([]int{-1}, len(p.entries)), byRecord: slices.Repeat([]int{-1}, len(got))}
	m.pairEquals()
	for _, optional := range [...]bool{false, true} {
		for i, e := range p.entries {
			if m.byEntry[i] < 0 && !e.Superseded && e.Optional == optional {
				m.pair(i, make([]bool, len(got)))
			}
		}
	}
	m.sortAlike()

	d := &Diff{pattern: p, records: make([]*Record, len(p.entries)), fills: make([][]string, len(p.entries))}
	for i, e := range p.entries {
		j := m.byEntry[i]
		for other := 0; j < 0 && e.Repeatable && !e.Superseded && other < len(got); other++ {
			if m.fits(i, other) {
				j = other
			}
		}
		if j < 0 && !e.Optional && !e.Superseded {
			d.Missing = append(d.Missing, e.Record)
		} else if j >= 0 {
			d.records[i], d.fills[i] = &got[j], m.tried[[2]int{i, j}].fill
		}
	}
	for j := range got {
		if m.byRecord[j] < 0 && !got[j].Superseded {
			d.leaveOver(&got[j])
		}
	}
	for _, pair := range p.order {
		if first, then := m.byEntry[pair[0]], m.byEntry[pair[1]]; then >= 0 && then < first && !got[first].Late && d.Early == nil {
			d.Early, d.Overtaken = &got[then], &got[first]
		}
	}
	if len(d.Extra)+len(d.Missing) == 0 {
		var links uint64
		links, d.IDs = p.linksOf(d.fills)
		for path, want := range p.totals {
			if p.total(path, d.fills) != want {
				d.uneven = max(d.uneven, path)
			}
		}
		d.Unlinked = links != p.links || d.uneven != "" || !p.keepsTies(d.fills)
	}
	return d
}

// leaveOver deals with a record that has no entry to itself.
func (d *Diff) leaveOver(r *Record) {
	spare, repeated, stale := r.Spare, false, false
	for _, e := range d.pattern.entries {
		if e.set() != r.set() {
			continue
		}
		_, fits := d.pattern.fit(e, r)
		if fits && e.Repeatable && !e.Superseded {
			return
		}
		spare, repeated, stale = spare && e.Spare, repeated || fits && !e.Superseded, stale || fits && e.Superseded
	}
	// A record that stands where one is missing is a changed form of that, and no extra.
	if spare && !slices.ContainsFunc(d.Missing, func(want *Record) bool { return want.set() == r.set() }) {
		return
	}
	if d.Extra = append(d.Extra, r); repeated {
		d.Repeated = append(d.Repeated, r)
	} else if stale {
		d.Stale = r
	}
}

// A matching pairs as many entries as it can with a record each.
type matching struct {
	*Pattern
	got               Outcome
	byEntry, byRecord []int
	settled           []bool // by record: it is equal to its entry, and stays with it
	tried             map[[2]int]attempt
}

type attempt struct {
	fill []string
	fits bool
}

func (m *matching) fits(i, j int) bool {
	e, r := m.entries[i], &m.got[j]
	if r.Superseded || e.set() != r.set() {
		return false
	}
	a, ok := m.tried[[2]int{i, j}]
	if !ok {
		if a.fill, a.fits = m.fit(e, r); m.tried == nil {
			m.tried = map[[2]int]attempt{}
		}
		m.tried[[2]int{i, j}] = a
	}
	return a.fits
}

// pairEquals takes the records that need no reading out of the way.
func (m *matching) pairEquals() {
	m.settled = make([]bool, len(m.got))
	equal := make(map[uint64][]int, len(m.entries))
	for i, e := range m.entries {
		if len(e.slots) == 0 && !e.Superseded && !e.Optional {
			equal[e.digest] = append(equal[e.digest], i)
		}
	}
	for j := range m.got {
		if digest := m.got[j].digest(); len(equal[digest]) > 0 && !m.got[j].Superseded {
			i := equal[digest][0]
			m.byEntry[i], m.byRecord[j], m.settled[j], equal[digest] = j, i, true, equal[digest][1:]
		}
	}
}

// pair finds entry i a record, if need be by moving another entry to a second choice.
func (m *matching) pair(i int, visited []bool) bool {
	for _, taken := range [...]bool{false, true} {
		// Most records stand where their entries do.
		for n := range m.got {
			j := (i + n) % len(m.got)
			if m.entries[i].Kind != State {
				j = n // of two calls that fit, the first is meant
			}
			if m.settled[j] || visited[j] || m.byRecord[j] >= 0 != taken || !m.fits(i, j) {
				continue
			}
			if visited[j] = true; !taken || m.pair(m.byRecord[j], visited) {
				m.byEntry[i], m.byRecord[j] = j, i
				return true
			}
		}
	}
	return false
}

// sortAlike gives the entries of one shape their records in order, which is the kindest reading.
func (m *matching) sortAlike() {
	for i, e := range m.entries {
		if len(e.alike) < 2 || e.alike[0] != i || e.Stream == "" {
			continue
		}
		var records []int
		for _, other := range e.alike {
			if j := m.byEntry[other]; j >= 0 {
				records, m.byEntry[other] = append(records, j), -1
			}
		}
		for n, j := range slices.Sorted(slices.Values(records)) {
			m.byEntry[e.alike[n]], m.byRecord[j] = j, e.alike[n]
			m.fits(e.alike[n], j) // for its fill
		}
	}
}
