package oracle

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/outcome"
)

// A change is one value that a write has put at a path.
type change struct {
	value string
	// by is nil for work in the background.
	by *host.Unit
	// over is the change whose value it has replaced, if any.
	over *change
}

// changesAt lists what a traced run has put at a path, beginning with what it found there.
func (o *Oracle) changesAt(path string, run *host.Run) (changes []*change) {
	var standing []*change
	for i, state := range run.States {
		var kept, gone []*change
		var fresh []string
		for value := range o.leavesAt(path, state) {
			fresh = append(fresh, value)
		}
		for _, c := range standing {
			if at := slices.Index(fresh, c.value); at >= 0 {
				kept, fresh = append(kept, c), slices.Delete(fresh, at, at+1)
			} else {
				gone = append(gone, c)
			}
		}
		for n, value := range fresh {
			c := &change{value: value, by: run.Writers[i]}
			if n < len(gone) {
				c.over = gone[n]
			}
			kept, changes = append(kept, c), append(changes, c)
		}
		standing = kept
	}
	return changes
}

// lastRewrite returns the last change that replaces a value. It prefers one that replaces the run's own.
func lastRewrite(changes []*change) (last *change) {
	for _, c := range changes {
		if c.over != nil && (last == nil || c.over.over != nil || last.over.over == nil) {
			last = c
		}
	}
	return last
}

// overtaken reports whether u comes before v in the order of their key.
func overtaken(run *host.Run, u, v *host.Unit) bool {
	return u != nil && v != nil && u.Identity() != v.Identity() && v.Follows(u) && place(run, u) < place(run, v)
}

// place returns the index of u among the run's units, or that of its original if it is a copy.
func place(run *host.Run, u *host.Unit) int {
	return slices.IndexFunc(run.Units, func(first *host.Unit) bool { return first.Identity() == u.Identity() })
}

// outOfTurn reports whether a unit has had an effect after a later one of its key did.
func outOfTurn(run *host.Run) bool {
	return slices.ContainsFunc(run.Units, func(u *host.Unit) bool {
		return u.Shown.Count > 0 && slices.ContainsFunc(run.Units, func(v *host.Unit) bool {
			return v.Shown.Count > 0 && v.Shown.Count < u.Last.Count && overtaken(run, u, v)
		})
	})
}

// stale reports whether c replaces what a later unit of its key has written, and stays.
func (c *change) stale(run *host.Run, all []*change) bool {
	if slices.ContainsFunc(all, func(next *change) bool { return next.over == c }) {
		return false
	}
	for old := c.over; old != nil; old = old.over {
		if overtaken(run, c.by, old.by) {
			return true
		}
	}
	return false
}

// leavesAt yields the values that a state has at a path, each with the field in which it stands.
func (o *Oracle) leavesAt(path string, state outcome.Outcome) iter.Seq2[string, outcome.Field] {
	return func(yield func(string, outcome.Field) bool) {
		for _, r := range state {
			for _, f := range r.Fields {
				if !strings.HasPrefix(path, r.Name+"."+f.Name) {
					continue
				}
				for _, leaf := range o.host.Leaves(&outcome.Record{Name: r.Name, Fields: []outcome.Field{f}}) {
					if leaf.Name == path && !yield(leaf.Value, f) {
						return
					}
				}
			}
		}
	}
}

// valuesAt returns the values that the states have at a path, each with the field in which it stands.
func (o *Oracle) valuesAt(path string, states ...outcome.Outcome) map[string]outcome.Field {
	return maps.Collect(o.leavesAt(path, slices.Concat(states...)))
}
