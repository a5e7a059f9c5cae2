package servicecheck

import (
	"fmt"
	"slices"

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

// reusedKey finds a call that has the idempotency key of another with other content.
func (o *oracle) reusedKey(r *reference) *finding {
	for _, pair := range r.world.outward.dropped {
		if second := &pair[0]; !second.repeatable && o.mask.shape(second) != o.mask.shape(&pair[1]) {
			d := o.mask.compare(&outcome{records: pair[:1]}, &outcome{records: pair[1:]})
			return &finding{model.Lost, second.by, fmt.Sprintf("%s %s, so the second has no effect\n%s", who(second.by), oneKeyForTwo, d.lines("in the first call")[0])}
		}
	}
	return nil
}
