package servicecheck

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/model"
)

// findSwallowed looks for work that is mistaken for a repeat. That needs no
// fault, so the serial runs would bless it.
func (o *oracle) findSwallowed(r *reference) *finding {
	if f := o.reusedKey(r); f != nil || o.runner.spec.Own != nil {
		return f
	}
	for _, u := range r.world.units {
		if !u.ignored() {
			continue
		}
		at := slices.IndexFunc(r.world.units, func(v *unit) bool {
			return v.acted && v.sub != nil && v.sub != u.sub && v.ID == u.ID && v.Topic == u.Topic
		})
		if at >= 0 && o.shutOut(r, u, r.world.units[at]) {
			return &finding{model.Lost, nil, fmt.Sprintf("%s acked %s and did nothing, because %s had handled it\n%s",
				who(u), u.label, who(r.world.units[at]), firstTakesAll)}
		}
	}
	return nil
}

// ignored reports whether u is a message that was acked without any effect.
func (u *unit) ignored() bool { return u.sub != nil && u.state == done && !u.acted }

// shutOut reports whether loser and winner change roles, and the outcome with
// them, if loser goes first.
func (o *oracle) shutOut(r *reference, loser, winner *unit) bool {
	h := r.world.hint()
	at := slices.IndexFunc(h, func(next hinted) bool { return next.sub == winner.subName() && next.id == winner.ID })
	if at < 0 {
		return false
	}
	h = slices.Insert(h, at, hinted{sub: loser.subName(), id: loser.ID, derived: loser.item == 0})
	// An order that fails is the search's to find.
	other, _, _ := o.serial(allowance{}, h.chooser(), false)
	if other == nil || o.digestOf(other) == o.digestOf(r) {
		return false
	}
	loser, winner = counterpart(loser, r.world, other.world), counterpart(winner, r.world, other.world)
	return loser != nil && loser.acted && winner != nil && winner.ignored()
}

// reusedKey finds a call or message that has the idempotency key or id of another with other content.
func (o *oracle) reusedKey(r *reference) *finding {
	for _, pair := range r.world.outward.dropped {
		second, deed, first := &pair[0], oneKeyForTwo, "in the first call"
		if second.kind == publication {
			if deed, first = oneIDForTwo, "in the first message"; slices.Contains(o.runner.spec.Repeatable, second.name) || second.by == pair[1].by {
				continue // a relay may send a row again, with a new count of attempts
			}
		}
		if !second.repeatable && o.mask.shape(second) != o.mask.shape(&pair[1]) {
			d := o.mask.compare(&outcome{records: pair[:1]}, &outcome{records: pair[1:]})
			return &finding{model.Lost, second.by, fmt.Sprintf("%s %s, so the second has no effect\n%s", who(second.by), deed, d.lines(first)[0])}
		}
	}
	return nil
}

// reach ranks what u did: nothing, only what nobody observes, or more.
func (u *unit) reach() int {
	switch {
	case u.showed:
		return 2
	case u.acted:
		return 1
	}
	return 0
}

// maxSuspects bounds the runs that takenForRepeats makes.
const maxSuspects = 8

// takenForRepeats returns a note for each message or request that did nothing in
// r, and names the item without which it does something.
//
// That is how a dedup key that is too coarse looks. It is no verdict, since a
// welcome bonus that is paid once for each customer takes the very same steps.
func (r *runner) takenForRepeats(whole *reference) (notes []string) {
	w := whole.world
	suspects := slices.DeleteFunc(slices.Clone(w.units), func(u *unit) bool { return u.state != done || u.showed })
	for i := min(len(w.input), maxSuspects) - 1; i >= 0 && len(w.input) > 1 && len(suspects) > 0; i-- {
		o := &oracle{runner: r, input: slices.Delete(slices.Clone(w.input), i, i+1), hour: r.thisHour()}
		without, _, _ := o.serial(allowance{}, first, false) // the rest may fail without it
		suspects = slices.DeleteFunc(suspects, func(u *unit) bool {
			if without == nil || u.ID == w.input[i].ID {
				return false
			}
			at := slices.IndexFunc(without.world.units, func(v *unit) bool { return v.identity() == u.identity() })
			if at < 0 || without.world.units[at].reach() <= u.reach() {
				return false
			}
			notes = append(notes, fmt.Sprintf("%s is dropped after %s, and takes effect without it: if they are two events, the dedup key is too coarse%s",
				u, w.input[i].ID, prefixed("; see ", u.lastLook)))
			return true
		})
	}
	var idle []string
	for _, u := range suspects {
		if u.ignored() && !w.background && !w.ownLoop && len(w.shared) == 0 {
			idle = append(idle, u.String())
		}
	}
	if len(idle) > 0 {
		notes = append(notes, "without effect even without faults, which is taken as right: "+strings.Join(idle, ", "))
	}
	return notes
}
