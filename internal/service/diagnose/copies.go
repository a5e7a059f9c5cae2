package diagnose

import (
	"slices"

	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/oracle"
)

// A service may retry a message by publishing a copy of it. The work is then the copy's to do.

// isCopy reports whether u is a message that only faults have made the service publish.
func (d diagnosis) isCopy(u *host.Unit) bool {
	return u.Item == 0 && oracle.Counterpart(u, d.run, d.serial) == nil
}

// sameWork reports whether a and b are one unit or its repeats, or both nil, which is the background.
func sameWork(a, b *host.Unit) bool {
	return a == b || a != nil && b != nil && a.Identity() == b.Identity()
}

// original returns the unit that u is a copy of, through any number of others, or else u.
func (d diagnosis) original(u *host.Unit) *host.Unit {
	for _, s := range slices.Backward(d.run.Sent) {
		if u != nil && s.By != nil && s.Message.Topic == u.Topic && s.Message.ID == u.ID && d.isCopy(u) {
			u = s.By
		}
	}
	return u
}

// copies returns those of u, in order. One of an item may have its topic and id.
func (d diagnosis) copies(u *host.Unit) []*host.Unit {
	return slices.DeleteFunc(slices.Clone(d.run.Units), func(c *host.Unit) bool {
		return c == u || c.Item > 0 || u.Item == 0 && !d.isCopy(c) || !sameWork(d.original(c), u)
	})
}

// lastCopy returns the copy with which u's work has ended, or u if it has none.
func (d diagnosis) lastCopy(u *host.Unit) *host.Unit {
	if copies := d.copies(u); len(copies) > 0 {
		return copies[len(copies)-1]
	}
	return u
}

// applier returns the copy that took effect in u's place, or else u.
func (d diagnosis) applier(u *host.Unit) *host.Unit {
	if last := d.lastCopy(u); last.Acted() && (u.Wrote == 0 || d.wroteMore(u) < 0) {
		return last
	}
	return u
}

// appliedBeside reports whether u is a copy that has done more than make up for its original.
func (d diagnosis) appliedBeside(u *host.Unit) bool {
	if !d.isCopy(u) || u.Shown.Count == 0 {
		return false
	}
	original := d.original(u)
	left := -d.wroteMore(original)
	if left <= 0 || original.IsRequest() {
		return true
	}
	for _, c := range d.copies(original) {
		if d.isCopy(c) {
			left -= c.Wrote
		}
	}
	return left < 0 && u.Wrote > 0
}
