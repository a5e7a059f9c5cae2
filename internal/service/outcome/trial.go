package outcome

import (
	"cmp"
	"math"
	"slices"
	"strconv"
)

// A hole takes any text, and so may hide a random reward that was added twice, an
// expiry that was extended twice, or a placeholder that nothing overwrote. But such
// a value is not drawn as it is without faults: it is larger, longer, or always the same.

// A slot holds what is known of the values in one hole.
type slot struct {
	kind Kind
	place
	source Source
	// domain is shared by the slots in which one id can appear. It is 0 for no id.
	domain uint64

	numeric, opaque, minor bool
	seen                   map[string]bool
	// bounds holds the least and the greatest value by each of the measures.
	bounds [2][2]string
}

// maxSeen bounds the values that a slot remembers.
const maxSeen = 512

// measured reports whether the slot's values can be ranked. Faults rightly leave
// gaps in a sequence, and make what is timed take longer.
func (s *slot) measured() bool { return s.source == Entropy || s.source == Clock }

// compare ranks two values by one of two measures: their length, and their size.
func (s *slot) compare(measure int, a, b string) int {
	switch {
	case measure == 0 && !s.numeric:
		return cmp.Compare(len(a), len(b))
	case measure == 0:
		return 0
	case s.numeric:
		x, _ := strconv.ParseFloat(a, 64) // what is no number ranks as zero
		y, _ := strconv.ParseFloat(b, 64)
		return cmp.Compare(x, y)
	case s.source == Clock:
		return cmp.Compare(a, b)
	}
	return 0
}

func (s *slot) widen(value string) {
	for measure := range s.bounds {
		bounds := &s.bounds[measure]
		if len(s.seen) == 0 || s.compare(measure, value, bounds[0]) < 0 {
			bounds[0] = value
		}
		if len(s.seen) == 0 || s.compare(measure, value, bounds[1]) > 0 {
			bounds[1] = value
		}
	}
	if len(s.seen) < maxSeen {
		s.seen[value] = true
	}
}

func (s *slot) outside(value string) bool {
	for measure, bounds := range s.bounds {
		if s.compare(measure, value, bounds[0]) < 0 || s.compare(measure, value, bounds[1]) > 0 {
			return true
		}
	}
	return false
}

// bySlot returns the values that fills has in each slot.
func (p *Pattern) bySlot(fills [][]string) [][]string {
	values := make([][]string, len(p.slots))
	for i, fill := range fills {
		for j, value := range fill {
			at := p.entries[i].slots[j]
			values[at] = append(values[at], value)
		}
	}
	return values
}

func (p *Pattern) learnSpread(fills [][][]string) {
	all := make([][]string, len(p.slots))
	for _, fill := range fills {
		for at, values := range p.bySlot(fill) {
			all[at] = append(all[at], values...)
		}
	}
	for at, s := range p.slots {
		s.seen = map[string]bool{}
		s.numeric = !slices.ContainsFunc(all[at], func(v string) bool { return !isNumber(v) })
		for _, value := range all[at] {
			s.widen(value)
		}
		s.opaque = s.source == Entropy && !s.numeric && len(s.seen) == len(all[at]) && slices.ContainsFunc(all[at], isNoRandomUUID)
	}
}

// isNoRandomUUID is false for versions 4 and 7, which RFC 9562 defines as drawn afresh.
func isNoRandomUUID(v string) bool { return !wholeUUID.MatchString(v) || v[14] != '4' && v[14] != '7' }

// Widen takes the values of d, whose outcome is known to be right, as usual ones.
func (d *Diff) Widen() {
	for at, values := range d.pattern.bySlot(d.fills) {
		for _, value := range values {
			d.pattern.slots[at].widen(value)
		}
	}
}

// Unusual reports whether a hole has a value beyond all that it has had so far.
func (d *Diff) Unusual() bool {
	for at, values := range d.pattern.bySlot(d.fills) {
		if s := d.pattern.slots[at]; s.measured() && slices.ContainsFunc(values, s.outside) {
			return true
		}
	}
	return false
}

// Frozen reports whether a hole has a value that it has never had in the pattern's
// run, and has it again in twin, which is the same run with all sources changed.
func (d *Diff) Frozen(twin *Diff) bool {
	again := d.pattern.bySlot(twin.fills)
	for at, values := range d.pattern.bySlot(d.fills) {
		if len(d.pattern.slots[at].stay(values, again[at])) > 0 {
			return true
		}
	}
	return false
}

// stay returns those of values that again has too, and that the slot has never had.
func (s *slot) stay(values, again []string) []string {
	return slices.DeleteFunc(slices.Clone(values), func(v string) bool { return s.source > Clock || s.seen[v] || !slices.Contains(again, v) })
}

// A Trial tells whether a run fills the holes as the pattern's own run does. It is
// a sign test: it takes both runs again and again, each with all sources changed
// at random, and counts how often the suspect has the greater value.
type Trial struct {
	suspect *Diff
	rounds  int
	// By slot: the suspect's wins less its losses by each measure, whether that
	// is settled as even, and the values that it has had every time.
	lead   [][2]int
	even   [][2]bool
	frozen [][]string
	lacked []int // the rounds in which the pattern's run was without such a value
}

const (
	minRounds, maxRounds = 12, 256
	// A delay of up to an eighth of the range from which the starts are drawn gives
	// the suspect a lead of up to a quarter of the rounds, whatever is made of the time.
	allowedLead = 0.25
	// deviations beyond that come by chance less than once in a million trials.
	deviations = 5
	// So do that many rounds in which one run lacks a value, and none in which the other does.
	maxLacked = 24
)

// NewTrial begins the trial of an outcome that fits.
func (d *Diff) NewTrial() *Trial {
	n := len(d.pattern.slots)
	return &Trial{suspect: d, lead: make([][2]int, n), even: make([][2]bool, n), frozen: d.pattern.bySlot(d.fills), lacked: make([]int, n)}
}

// Add takes in one round, in which both outcomes fit. Once that settles the trial,
// it returns how the suspect differs, which may be not at all. Until then it returns nil.
func (t *Trial) Add(suspect, own *Diff) *Diff {
	p := t.suspect.pattern
	own.Widen()
	t.rounds++
	rounds, open := float64(t.rounds), t.rounds < minRounds
	got, want := p.bySlot(suspect.fills), p.bySlot(own.fills)
	for at, s := range p.slots {
		t.frozen[at] = slices.DeleteFunc(t.frozen[at], func(v string) bool { return !slices.Contains(got[at], v) })
		if never := s.stay(t.frozen[at], got[at]); len(never) > 0 && t.rounds >= minRounds {
			return t.suspect.convict(at, never)
		}
		if s.source == Entropy && slices.ContainsFunc(t.frozen[at], func(v string) bool { return !slices.Contains(want[at], v) }) {
			if t.lacked[at]++; t.lacked[at] == maxLacked {
				return t.suspect.convict(at, t.frozen[at])
			}
		}
		open = open || len(t.frozen[at]) > 0 && t.lacked[at]*maxRounds >= t.rounds*maxLacked/2 // it may yet get there
		for measure := range 2 {
			if !s.measured() || t.even[at][measure] || len(got[at]) == 0 || len(want[at]) == 0 {
				continue
			}
			rank := func(a, b string) int { return s.compare(measure, a, b) }
			// Of several records that are alike, one may be wrong either way.
			t.lead[at][measure] += cmp.Compare(rank(slices.MaxFunc(got[at], rank), slices.MaxFunc(want[at], rank))+
				rank(slices.MinFunc(got[at], rank), slices.MinFunc(want[at], rank)), 0)
			lead := math.Abs(float64(t.lead[at][measure]))
			if lead >= allowedLead*rounds+deviations*math.Sqrt(rounds) {
				return t.suspect.convict(at, nil)
			}
			t.even[at][measure] = t.rounds >= minRounds && lead <= allowedLead*rounds
			open = open || !t.even[at][measure]
		}
	}
	if open && t.rounds < maxRounds {
		return nil
	}
	return t.suspect
}

// Convict returns d with a change at path, whose hole an experiment has shown to be filled wrongly.
func (d *Diff) Convict(path string) *Diff {
	return d.convict(slices.IndexFunc(d.pattern.slots, func(s *slot) bool { return s.path == path }), nil)
}

// convict returns a copy of d, with the record that fills a slot most unusually as changed.
func (d *Diff) convict(at int, frozen []string) *Diff {
	s, culprit := d.pattern.slots[at], -1
	for i, e := range d.pattern.entries {
		if hole := slices.Index(e.slots, at); hole >= 0 && d.records[i] != nil && (culprit < 0 || slices.Contains(frozen, d.fills[i][hole]) || s.outside(d.fills[i][hole])) {
			culprit = i
		}
	}
	e, got := d.pattern.entries[culprit], d.records[culprit]
	pair := d.pattern.explain(e, got)
	leaves, all := d.pattern.rules.Leaves(got), slices.Collect(e.root.leaves)
	own := all[slices.IndexFunc(all, func(v *value) bool { return v.path == s.path && v.holes > 0 })]
	text, ok := find(leaves, s.path, 0)
	change := newChange(s.path, text, own.String())
	if !ok { // the hole is in the names of the value's parts
		change = newChange(s.path, d.fills[culprit][slices.Index(e.slots, at)], "other parts")
	} else if frozen == nil {
		change = newChange(s.path, text, own.text)
		change.Want = "about " + change.Want
	}
	pair.Changes = []Change{change}
	wrong := *d
	wrong.Extra, wrong.Missing, wrong.skewed = []*Record{got}, []*Record{e.Record}, []Pair{pair}
	return &wrong
}
