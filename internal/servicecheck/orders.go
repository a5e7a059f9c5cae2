package servicecheck

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
)

// first is the chooser of the plainest order.
func first(*world, []option) int { return 0 }

// again returns a chooser that repeats choices.
func again(choices []int) chooser {
	return func(_ *world, options []option) (at int) {
		if len(choices) > 0 {
			at, choices = choices[0], choices[1:]
		}
		return min(at, len(options)-1)
	}
}

// A hint is the order in which a run's units took effect.
type hint []hinted

type hinted struct {
	sub, id string
	derived bool // the service published it, perhaps under a generated id
	skip    bool
}

func (w *world) hint() (h hint) {
	units := slices.Clone(w.units)
	slices.SortStableFunc(units, func(a, b *unit) int { return cmp.Compare(a.at, b.at) })
	// A failed request most likely counts if it has written.
	wroteAny := slices.ContainsFunc(w.databases, func(db *sqlseam.Database) bool { return db != nil })
	for _, u := range units {
		made := u.state < failed || u.wrote > 0 || u.acted && !wroteAny
		next := hinted{u.subName(), u.ID, u.item == 0, u.sub == nil && !made}
		if !slices.Contains(h, next) {
			h = append(h, next)
		}
	}
	return h
}

func (h hint) key() string {
	var b strings.Builder
	for _, next := range h {
		fmt.Fprintf(&b, "%q%q%t", next.sub, next.id, next.skip)
	}
	return b.String()
}

// chooser follows the hint as far as the order of keys lets it.
func (h hint) chooser() chooser {
	h = slices.Clone(h)
	return func(_ *world, options []option) int {
		for i, next := range h {
			fits := func(o option) bool { return o.unit != nil && o.unit.subName() == next.sub && o.skip == next.skip }
			at := slices.IndexFunc(options, func(o option) bool { return fits(o) && o.unit.ID == next.id })
			if at < 0 && next.derived {
				at = slices.IndexFunc(options, func(o option) bool { return fits(o) && o.unit.item == 0 })
			}
			if at >= 0 {
				h = slices.Delete(h, i, i+1)
				return at
			}
			if last := len(options) - 1; next.derived && options[last].idles() {
				return last
			}
		}
		return 0
	}
}

// unhurried lets the background finish before each choice of choose.
func unhurried(choose chooser) chooser {
	return func(w *world, options []option) int {
		if last := len(options) - 1; options[last].idles() {
			return last
		}
		return choose(w, options)
	}
}

// An exploration goes through every serial order, depth first. Orders that
// reach one state with the same units done are followed only once, or four
// subscriptions to two messages would have forty thousand.
type exploration struct {
	todo   [][]int // beginnings not yet tried
	seen   map[uint64]bool
	budget int // runs left
}

// Few orders are all followed, in case they differ in state that is not observed.
const fewUnits = 4

func (e *exploration) next(m *mask) chooser {
	prefix := e.todo[len(e.todo)-1]
	e.todo = e.todo[:len(e.todo)-1]
	var path []int
	return func(w *world, options []option) int {
		at := 0
		if len(path) < len(prefix) {
			at = min(prefix[len(path)], len(options)-1)
		} else {
			if state, ok := w.fingerprint(m); ok && e.seen[state] {
				return -1
			} else if ok {
				e.seen[state] = true
			}
			for other := len(options) - 1; other > 0; other-- {
				e.todo = append(e.todo, append(slices.Clone(path), other))
			}
		}
		path = append(path, at)
		return at
	}
}

func (w *world) fingerprint(m *mask) (uint64, bool) {
	o, err := w.observe()
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil || len(w.units) <= fewUnits {
		return 0, false
	}
	sum := m.digest(o) + m.sequenceDigest(o) + maphash.Comparable(hashSeed, w.pastMidnight)
	for _, u := range w.units {
		r := messageRecord(publication, u.Topic, u.Message, true)
		sum += combine(m.shape(&r), combine(maphash.String(hashSeed, u.subName()), uint64(u.item)<<32|uint64(u.charged)<<8|uint64(u.state)))
	}
	return sum, true
}
