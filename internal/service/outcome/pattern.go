package outcome

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
)

// A Sample is the outcome of the same run, made again with one source changed.
type Sample struct {
	Outcome
	Source Source
}

// A Pattern is an outcome with holes for its generated values. It is not safe for concurrent use.
type Pattern struct {
	rules   *Rules
	entries []*entry
	// slots stand for the holes. Entries of one shape share theirs.
	slots []*slot
	// order lists the pairs of entries that must not change places.
	order [][2]int
	// links is the digest of how ids tie the entries together, and distinct counts those.
	links    uint64
	distinct int
	// ties holds how many values each binds, and totals, by path, the sums that all samples share.
	ties   map[tie]int
	totals map[string]uint64
}

// An entry is the pattern of one record.
type entry struct {
	*Record
	root   *value
	digest uint64
	// shape is equal for entries that differ only in their holes, and alike lists those.
	shape uint64
	alike []int
	slots []int
}

// ErrUnalike is the error of samples that do not have the same records.
var ErrUnalike = errors.New("the samples have different records")

// Alike reports whether two outcomes have as many records of each kind and name,
// which is what [Learn] needs of its samples.
func Alike(a, b Outcome) bool {
	count := map[set]int{}
	for i := range a {
		count[a[i].set()]++
	}
	for i := range b {
		count[b[i].set()]--
	}
	return !slices.ContainsFunc(slices.Collect(maps.Values(count)), func(n int) bool { return n != 0 })
}

// Learn returns the pattern of base. Without samples it has no holes.
func Learn(base Outcome, samples []Sample, rules *Rules) (*Pattern, error) {
	if slices.ContainsFunc(samples, func(s Sample) bool { return !Alike(base, s.Outcome) }) {
		return nil, ErrUnalike
	}
	p, l := &Pattern{rules: rules}, learner{Rules: rules}
	aligned := align(base, samples)
	others := make([]fieldSample, len(samples))
	for i := range base {
		for j, s := range samples {
			others[j] = fieldSample{aligned[j][i].Fields, s.Source}
		}
		e := &entry{Record: &base[i], root: &value{path: base[i].Name}, digest: base[i].digest()}
		l.split(e.root, e.Fields, others, false)
		p.entries = append(p.entries, e)
	}
	p.makeSlots()
	p.makeOrder()
	// What each sample has in the holes shows how those are filled, and which are one id.
	fills := [][][]string{p.fillsOf(func(i int) *Record { return &base[i] })}
	for j, s := range samples {
		if fill := p.fillsOf(func(i int) *Record { return aligned[j][i] }); s.Source < Pace && fill != nil {
			fills = append(fills, fill)
		}
	}
	p.learnSpread(fills)
	p.learnLinks(fills)
	p.learnTies(fills)
	p.learnTotals(fills)
	return p, l.err
}

// align returns, for each sample, its records in the order of their counterparts
// in base. A record is known by the words that its field has equally often in
// every sample, and else by its place.
func align(base Outcome, samples []Sample) [][]*Record {
	type word struct {
		set
		field, text string
	}
	all := []Outcome{base}
	for _, s := range samples {
		all = append(all, s.Outcome)
	}
	words, counts, cut := make([][][]word, len(all)), map[word][]int{}, map[string][]string{}
	for n, o := range all {
		words[n] = make([][]word, len(o))
		for i := range o {
			// Messages and calls come in the same order each time, but rows may be sorted by an id.
			for _, f := range o[i].Fields {
				if _, ok := cut[f.Value]; !ok && o[i].Kind == State {
					cut[f.Value] = slices.DeleteFunc(tokens(f.Value, false), func(t string) bool { return !wordStart.MatchString(t) })
				}
				for _, text := range cut[f.Value] {
					w := word{o[i].set(), f.Name, text}
					if counts[w] == nil {
						counts[w] = make([]int, len(all))
					}
					counts[w][n]++
					words[n][i] = append(words[n][i], w)
				}
			}
		}
	}
	sorted := func(n int) []int {
		o := all[n]
		keys, order := make([]string, len(o)), make([]int, len(o))
		for i := range o {
			var b strings.Builder
			for _, w := range words[n][i] {
				if o[i].Kind == State && slices.Min(counts[w]) == slices.Max(counts[w]) {
					b.WriteString(w.field + "=" + w.text + " ")
				}
			}
			keys[i], order[i] = b.String(), i
		}
		slices.SortStableFunc(order, func(i, j int) int {
			return cmp.Or(cmp.Compare(o[i].Kind, o[j].Kind), strings.Compare(o[i].Name, o[j].Name), strings.Compare(keys[i], keys[j]))
		})
		return order
	}
	own, aligned := sorted(0), make([][]*Record, len(samples))
	for j, s := range samples {
		aligned[j] = make([]*Record, len(base))
		for place, i := range sorted(j + 1) {
			aligned[j][own[place]] = &s.Outcome[i]
		}
	}
	return aligned
}

func (p *Pattern) makeSlots() {
	byShape := map[uint64][]int{}
	for i, e := range p.entries {
		e.shape = hash([2]bool{e.Optional, e.Superseded}) + hash(e.set())
		var slots []*slot
		for v := range e.root.leaves {
			e.shape = combine(e.shape, hash(v.path))
			for n, piece := range v.template {
				if piece.source != 0 {
					piece.text, slots = "", append(slots, &slot{kind: e.Kind, place: place{v.path, n}, source: piece.source, minor: piece.minor})
				}
				e.shape = combine(e.shape, hash(piece))
			}
		}
		if first := byShape[e.shape]; first != nil {
			e.slots = p.entries[first[0]].slots
		} else {
			for _, s := range slots {
				e.slots, p.slots = append(e.slots, len(p.slots)), append(p.slots, s)
			}
		}
		byShape[e.shape] = append(byShape[e.shape], i)
	}
	for _, e := range p.entries {
		e.alike = byShape[e.shape]
	}
}

func (p *Pattern) makeOrder() {
	// Of two streams' records that look alike, nobody can tell which is whose.
	known := func(e *entry) bool {
		return e.Stream != "" && !slices.ContainsFunc(e.alike, func(i int) bool { return p.entries[i].Stream != e.Stream })
	}
	for j, later := range p.entries {
		if !known(later) {
			continue
		}
		for i, e := range p.entries[:j] {
			if e.Stream == later.Stream && (e.Group == 0 || e.Group != later.Group) && known(e) {
				p.order = append(p.order, [2]int{i, j})
			}
		}
	}
}

// fit returns what r has in the holes of e, and whether it fits.
func (p *Pattern) fit(e *entry, r *Record) ([]string, bool) {
	if e.set() != r.set() {
		return nil, false
	}
	reading := reading{Rules: p.rules}
	ok := reading.fields(e.root, r.Fields)
	return reading.fill, ok
}

// fillsOf returns what each entry's record has in its holes, or nil if one does not fit.
func (p *Pattern) fillsOf(record func(entry int) *Record) [][]string {
	fills := make([][]string, len(p.entries))
	for i, e := range p.entries {
		if len(e.slots) > 0 {
			var ok bool
			if fills[i], ok = p.fit(e, record(i)); !ok {
				return nil
			}
		}
	}
	return fills
}

// Find returns the first of the pattern's own records that r fits, or nil.
func (p *Pattern) Find(r *Record) *Record {
	for _, e := range p.entries {
		if _, ok := p.fit(e, r); ok {
			return e.Record
		}
	}
	return nil
}

// IDs counts the different ids in the pattern's own run.
func (p *Pattern) IDs() int { return p.distinct }

// A Hole describes one place at which a value is generated.
type Hole struct {
	Kind   Kind
	Path   string
	Source Source
	// Opaque says that it is random, and neither a number, a random UUID nor one of a
	// few choices. It may be a mere token, or hold something that is encrypted.
	Opaque bool
	// Numeric says that it has only held numbers.
	Numeric bool
}

// Holes lists the pattern's holes, each once.
func (p *Pattern) Holes() (holes []Hole) {
	for _, s := range p.slots {
		if h := (Hole{s.kind, s.path, s.source, s.opaque, s.numeric}); !slices.Contains(holes, h) {
			holes = append(holes, h)
		}
	}
	return holes
}

// A Mask holds the paths at which some pattern has a hole. The zero value holds none.
type Mask map[string]bool

// Add adds the holes of p, and reports whether any was new.
func (m Mask) Add(p *Pattern) bool {
	before := len(m)
	for _, s := range p.slots {
		m[s.path] = true
	}
	return len(m) > before
}

// Digest is equal for an outcome and any pattern that it fits, if m has the
// pattern's holes. It is a quick way to rule most patterns out. With all set it
// also counts the records that a run may lack or repeat, and their order.
func (m Mask) Digest(o Outcome, rules *Rules, all bool) (sum uint64) {
	skip := func(path string) bool { return m[path] || rules.ignores(path) }
	streams := map[string]uint64{}
	for i := range o {
		r := &o[i]
		if !all && r.Kind != State {
			continue
		}
		h := hash(r.set())
		for _, f := range r.Fields {
			rules.walk(join(r.Name, f.Name), hash(f.Name), f.Value, false, skip, func(_ string, place uint64, text string) { h += combine(place, hash(text)) })
		}
		if r.Stream != "" {
			streams[r.Stream] = combine(streams[r.Stream], h)
			h = streams[r.Stream]
		}
		sum += hash(h)
	}
	return sum
}
