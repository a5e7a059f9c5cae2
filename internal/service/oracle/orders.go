package oracle

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/queue"
)

// look is the second argument of a [host.Chooser].
type look = func() (*host.Snapshot, []*host.Unit)

// First is the chooser of the plainest order.
func First([]host.Option, look) host.Choice { return host.Choice{} }

// repeat returns a chooser that makes these choices again.
func repeat(choices []host.Choice) host.Chooser {
	return func(options []host.Option, _ look) (next host.Choice) {
		if len(choices) > 0 {
			next, choices = choices[0], choices[1:]
		}
		next.Option = min(next.Option, len(options)-1)
		return next
	}
}

// idle returns the index of the option that lets the background work, or -1.
func idle(options []host.Option) int {
	if last := len(options) - 1; options[last].Unit == nil {
		return last
	}
	return -1
}

// unhurried lets the background finish before each choice of choose.
func unhurried(choose host.Chooser) host.Chooser {
	return func(options []host.Option, l look) host.Choice {
		if at := idle(options); at >= 0 {
			return host.Choice{Option: at}
		}
		return choose(options, l)
	}
}

// A hint is the order in which a run's units took effect.
type hint []hinted

type hinted struct {
	sub, id string
	derived bool // the service published it, perhaps under a generated id
	skip    bool
	refusal host.Refusal
	// at is when it took effect, if that is to be followed too.
	at time.Duration
}

// The moments by which a unit may have taken its place among the others.
var moments = []func(*host.Unit) host.Moment{
	(*host.Unit).At,
	func(u *host.Unit) host.Moment { return cmp.Or(u.Shown, u.At()) },
	func(u *host.Unit) host.Moment { return cmp.Or(u.Last, u.At()) },
}

// hintOf orders the units of a run by a moment of each. If refused is set, a step
// that failed for a unit fails for good.
func (o *Oracle) hintOf(run *host.Run, moment func(*host.Unit) host.Moment, refused bool) (h hint) {
	units := slices.Clone(run.Units)
	slices.SortStableFunc(units, func(a, b *host.Unit) int { return cmp.Compare(moment(a).Count, moment(b).Count) })
	wrote := func(u *host.Unit) bool { return u.Wrote > 0 }
	writes := slices.ContainsFunc(units, wrote) || o.Plain != nil && slices.ContainsFunc(o.Plain.Units, wrote)
	for _, u := range units {
		// A failed request most likely counts if it has written.
		made := u.State < queue.Failed || u.Wrote > 0 || u.Acted() && !writes
		next := hinted{sub: u.SubName(), id: u.ID, derived: u.Item == 0, skip: u.IsRequest() && !made}
		if refused && !next.skip {
			next.refusal = u.Refused
		}
		if u.IsRequest() || !slices.ContainsFunc(h, next.sameUnit) {
			h = append(h, next)
		}
	}
	return h
}

func (h hinted) sameUnit(other hinted) bool { return h.sub == other.sub && h.id == other.id }

// timed returns the hint with each unit at the time at which it took effect in run.
// A repeat comes at once, or the serial run would bless a key that is forgotten too soon.
func (h hint) timed(run *host.Run) (timed hint) {
	for _, next := range h {
		if at := slices.IndexFunc(timed, next.sameUnit); at >= 0 {
			timed = slices.Insert(timed, at+1, next)
			continue
		}
		u := run.Units[slices.IndexFunc(run.Units, func(u *host.Unit) bool { return u.SubName() == next.sub && u.ID == next.id })]
		next.at = cmp.Or(u.Shown, u.At()).Time
		timed = append(timed, next)
	}
	return timed
}

// key is equal for hints that lead to one serial run.
func (h hint) key() string { return fmt.Sprint([]hinted(h)) }

// chooser follows the hint as far as the order of keys lets it.
func (h hint) chooser() host.Chooser {
	h = slices.Clone(h)
	return func(options []host.Option, _ look) host.Choice {
		for i, next := range h {
			find := func(fits func(*host.Unit) bool, refusal host.Refusal) int {
				return slices.IndexFunc(options, func(o host.Option) bool {
					return o.Unit != nil && o.Unit.SubName() == next.sub && o.Skip == next.skip && o.Refusal == refusal && fits(o.Unit)
				})
			}
			fits := func(u *host.Unit) bool { return u.ID == next.id }
			if next.derived && find(fits, host.Refusal{}) < 0 {
				fits = func(u *host.Unit) bool { return u.Item == 0 }
			}
			if at := max(find(fits, next.refusal), find(fits, host.Refusal{})); at >= 0 {
				h = slices.Delete(h, i, i+1)
				return host.Choice{Option: at, NotBefore: next.at}
			}
			if at := idle(options); next.derived && at >= 0 {
				return host.Choice{Option: at}
			}
		}
		return host.Choice{}
	}
}

// An exploration goes through every serial order, depth first. Orders that
// reach one state with the same units done are followed only once, or four
// subscriptions to two messages would have forty thousand.
type exploration struct {
	todo   [][]int // beginnings not yet tried
	seen   map[uint64]bool
	budget int // runs left
	// shuffled holds the references of random orders.
	shuffled []*Reference
}

const (
	// FewUnits have all their orders followed, in case those differ in state that is not observed.
	FewUnits = 4
	// maxOrders bounds the serial runs for one allowance, and maxUnitRuns their length in all.
	maxOrders, maxUnitRuns = 4000, 40_000
	// maxRealOrders is for real time, where each takes seconds.
	maxRealOrders = 12
)

func (o *Oracle) exploration(allowed host.Allowance) *exploration {
	key := allowed.Key()
	if o.explored[key] == nil {
		budget := min(maxOrders, maxUnitRuns/max(len(o.Plain.Units), 1))
		if !o.host.Virtual() {
			budget = maxRealOrders
		}
		o.explored[key] = &exploration{todo: [][]int{nil}, seen: map[uint64]bool{}, budget: budget}
	}
	return o.explored[key]
}

// next returns the chooser of an order that has not been tried.
func (e *exploration) next(o *Oracle) host.Chooser {
	prefix := e.todo[len(e.todo)-1]
	e.todo, e.budget = e.todo[:len(e.todo)-1], e.budget-1
	var path []int
	return func(options []host.Option, l look) host.Choice {
		at := 0
		if len(path) < len(prefix) {
			at = min(prefix[len(path)], len(options)-1)
		} else {
			if state, ok := o.fingerprint(l); ok && e.seen[state] {
				return host.Choice{Option: -1}
			} else if ok {
				e.seen[state] = true
			}
			for other := len(options) - 1; other > 0; other-- {
				e.todo = append(e.todo, append(slices.Clone(path), other))
			}
		}
		path = append(path, at)
		return host.Choice{Option: at}
	}
}

var seed = maphash.MakeSeed()

func (o *Oracle) fingerprint(l look) (uint64, bool) {
	s, units := l()
	if s == nil || len(units) <= FewUnits {
		return 0, false
	}
	// What the service has published is in the outcome, with its generated values masked.
	type state struct {
		sub           string
		item, charged int
		state         queue.State
		refused       host.Refusal
	}
	sum, published := o.mask.Digest(s.Outcome, &o.host.Rules, true), map[string]uint64{}
	for _, u := range units {
		h := maphash.Comparable(seed, state{u.SubName(), u.Item, u.Charged, u.State, u.Refused})
		if u.Item == 0 {
			h ^= maphash.Comparable(seed, [2]uint64{published[u.SubName()], maphash.String(seed, u.Key)})
			published[u.SubName()]++
		}
		sum += h
	}
	return sum, true
}

// shuffle is the chooser of a random order.
func (o *Oracle) shuffle(options []host.Option, _ look) host.Choice {
	return host.Choice{Option: o.rng.IntN(len(options))}
}
