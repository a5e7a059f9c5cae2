package servicecheck

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/model"
)

// A diagnosis says in what way an outcome is wrong. That it is wrong has been
// settled; a rule here that misjudges costs only the right word.
type diagnosis struct {
	difference
	run, serial *world
	got, want   *outcome
	references  []*reference
}

func (o *oracle) diagnose(w *world, got *outcome, want *reference) *finding {
	m := &o.mask
	if id, kept := o.keptPreset(got, want); kept != nil {
		m = m.showing(id, kept)
	}
	d := diagnosis{m.compare(got, want.outcome), w, want.world, got, want.outcome, o.references}
	if o.input.eve().set() && !d.repeats() {
		return nil
	}
	f := &finding{kind: model.WrongState, text: "the outcome matches no run without faults"}
	for _, rule := range []func() *finding{d.deadLetters, d.appliedTwice, d.sentTwice, d.overtaken, d.landedLate, d.sentTooMuch, d.sentTooLittle, d.sentOutOfOrder, d.calledOutOfOrder, d.notApplied} {
		if found := rule(); found != nil {
			f = found
			break
		}
	}
	if len(d.extra)+len(d.missing) > 0 || f.kind == model.WrongState {
		f.text += "\n" + strings.Join(d.lines("without faults"), "\n")
	}
	if f.kind == model.DuplicateEffect && firstOf(d.repeated, call, resource) != nil {
		f.text += "\n" + needsKey
	}
	if d.movesATime() {
		f.text += "\n" + movedTime
	}
	if o.input.eve().set() {
		f.text += "\n" + onlyAtMidnight
	}
	return f
}

// who names the one that handles u.
func who(u *unit) string {
	if u == nil {
		return "the service"
	}
	return cmp.Or(u.subName(), u.String())
}

// counterpart returns the unit of to that stands for from's u, or nil. Messages
// with generated ids are paired in the order of their publishing.
func counterpart(u *unit, from, to *world) *unit {
	if u == nil {
		return nil
	}
	if at := slices.IndexFunc(to.units, func(other *unit) bool { return other.identity() == u.identity() }); at >= 0 {
		return to.units[at]
	}
	derived := func(w *world) []*unit {
		return slices.DeleteFunc(slices.Clone(w.units), func(other *unit) bool { return other.item != 0 || other.subName() != u.subName() })
	}
	if at, others := slices.Index(derived(from), u), derived(to); at >= 0 && at < len(others) {
		return others[at]
	}
	return nil
}

func (d diagnosis) own(serial *unit) *unit { return counterpart(serial, d.serial, d.run) }
func (d diagnosis) serialOf(u *unit) *unit { return counterpart(u, d.run, d.serial) }

func (d diagnosis) unit(fits func(*unit) bool) *unit {
	if at := slices.IndexFunc(d.run.units, fits); at >= 0 {
		return d.run.units[at]
	}
	return nil
}

// surplus is how many more writes to the tables that differ the run committed than the serial one.
func (d diagnosis) surplus() (more, fewer bool) {
	tables := d.tables()
	for statement, n := range d.run.wrote {
		more = more || n > d.serial.wrote[statement] && d.serial.wrote[statement] > 0 && mentions(tables, statement)
	}
	for statement, n := range d.serial.wrote {
		fewer = fewer || n > d.run.wrote[statement] && mentions(tables, statement)
	}
	return more, fewer
}

func (d diagnosis) deadLetters() *finding {
	if r := firstOf(d.extra, deadLetter); r != nil {
		text := fmt.Sprintf("%s %s", r.by, goesOnFailing)
		if r.by.lastErr != nil {
			text += "\nits last error: " + r.by.lastErr.Error()
		}
		return &finding{model.Stuck, r.by, text}
	}
	if r := firstOf(d.missing, deadLetter); r != nil {
		if u := d.own(r.by); u != nil && u.handled == 0 {
			return &finding{model.Lost, u, fmt.Sprintf("%s was neither applied nor dead-lettered", u)}
		}
	}
	return nil
}

func (d diagnosis) appliedTwice() *finding {
	more, _ := d.surplus()
	// No statement names the table that a trigger or a COPY fills.
	more = more || firstOf(d.repeated, row) != nil && len(d.missing) == 0 && d.unit(func(u *unit) bool { return u.turns > 1 }) != nil
	var u *unit
	switch {
	case more:
		u = cmp.Or(d.unit(func(u *unit) bool {
			s := d.serialOf(u)
			return u.turns > 1 && s != nil && u.wrote > s.wrote
		}), d.unit(func(u *unit) bool { return u.turns > 1 }), d.unit(d.isRepeat))
		if u == nil && d.overtaken() != nil {
			return nil
		}
		if len(d.run.units) == 1 {
			u = d.run.units[0]
		}
	case d.tables() != "" && len(d.run.wrote)+len(d.serial.wrote) == 0: // the state is not in SQL
		if u = d.unit(func(u *unit) bool { return u.handled > 1 || d.isRepeat(u) }); u == nil || bulk(d.extra) < bulk(d.missing) {
			return nil
		}
	default:
		return nil
	}
	if u == nil {
		return cmp.Or(d.sentTwice(), d.sentTooMuch(), &finding{model.DuplicateEffect, nil, "a write was applied twice"})
	}
	return &finding{model.DuplicateEffect, u, fmt.Sprintf("%s applied %s twice", who(u), u.label)}
}

// bulk counts the words of the records' values. A state that has fewer than
// it should has more likely lost something than got something twice.
func bulk(records []*record) (n int) {
	for _, r := range records {
		for _, f := range r.fields {
			n += len(strings.Fields(f.value))
		}
	}
	return n
}

// isRepeat reports whether u was published more than once.
func (d diagnosis) isRepeat(u *unit) bool {
	return d.unit(func(other *unit) bool { return other != u && other.identity() == u.identity() }) != nil
}

func (d diagnosis) deed(r *record) string {
	if r.kind == resource {
		r = r.last
	}
	if r.kind == call {
		return "called " + d.address(r)
	}
	return "published to " + r.name
}

func (d diagnosis) sentTwice() *finding {
	switch r := firstOf(d.repeated, publication, call, resource); {
	case r == nil:
		return nil
	case r.kind == publication:
		return &finding{model.DuplicateEffect, nil, fmt.Sprintf("%s published one event to %s twice, %s", who(r.by), r.name, underTwoIDs)}
	default:
		return &finding{model.DuplicateEffect, r.by, fmt.Sprintf("%s %s twice", who(r.by), d.deed(r))}
	}
}

func (d diagnosis) overtaken() *finding {
	if len(d.extra)+len(d.missing) == 0 {
		return nil
	}
	for i, u := range d.run.units {
		for _, earlier := range d.run.units[:i] {
			if u.sub != nil && u.follows(earlier) && u.ID != earlier.ID && !earlier.revived && u.at > 0 && u.at < earlier.at {
				return &finding{model.OutOfOrder, &unit{sub: u.sub}, fmt.Sprintf("%s took effect before %s", u.label, earlier)}
			}
		}
	}
	return nil
}

func sameName(r *record) func(*record) bool {
	return func(other *record) bool { return other.kind == r.kind && other.name == r.name }
}

func (d diagnosis) sentTooMuch() *finding {
	r := firstOf(d.extra, publication, call)
	if r == nil || slices.ContainsFunc(d.missing, sameName(r)) {
		return nil
	}
	if r.by != nil && r.by.sub == nil && r.by.state == failed {
		return &finding{model.Phantom, nil, fmt.Sprintf("%s failed and left nothing else behind, but %s", r.by, d.deed(r))}
	}
	return &finding{model.Phantom, nil, fmt.Sprintf("%s %s for something that did not happen", who(r.by), d.deed(r))}
}

func (d diagnosis) sentTooLittle() *finding {
	r := firstOf(d.missing, publication, call)
	if r == nil || slices.ContainsFunc(d.extra, sameName(r)) {
		return nil
	}
	if u := d.own(r.by); u != nil && u.sub != nil {
		return &finding{model.Lost, u, fmt.Sprintf("%s never %s for %s", who(u), d.deed(r), u.label)}
	}
	if cause := d.notApplied(); r.by == nil && cause != nil && cause.about != nil {
		return cause
	}
	if r.by == nil && r.kind == publication {
		return &finding{model.Lost, nil, fmt.Sprintf("the service never %s, %s", d.deed(r), inBackground)}
	}
	return &finding{model.Lost, nil, fmt.Sprintf("%s never %s", who(r.by), d.deed(r))}
}

func (d diagnosis) sentOutOfOrder() *finding {
	if r := d.mask.reordered(d.got, d.want); r != nil {
		return &finding{model.OutOfOrder, nil, fmt.Sprintf("%s reached %s %s %s", r.label, r.name, aheadOfItsKey, r.key)}
	}
	return nil
}

func (d diagnosis) landedLate() *finding {
	r, overwritten := d.stale(d.run, d.references...)
	if r == nil {
		return nil
	} else if !overwritten {
		return cmp.Or(d.sentTooLittle(), &finding{model.Lost, nil, fmt.Sprintf("%s %s, %s", who(r.last.by), d.deed(r), neverTheLatest)})
	}
	var item string
	if r.last.by != nil {
		item = " for " + r.last.by.label
	}
	return &finding{model.OutOfOrder, nil, fmt.Sprintf("%s %s%s, %s", who(r.last.by), d.deed(r), item, overwritesNewer)}
}

func (d diagnosis) notApplied() *finding {
	if _, fewer := d.surplus(); !fewer {
		return nil
	}
	u := d.unit(func(u *unit) bool {
		s := d.serialOf(u)
		return s != nil && u.wrote < s.wrote
	})
	if u == nil && len(d.run.units) == 1 && d.run.units[0].sub != nil {
		u = d.run.units[0]
	}
	switch {
	case u == nil:
		return &finding{model.Lost, nil, "a write never took effect"}
	case u.sub != nil:
		return &finding{model.Lost, u, fmt.Sprintf("%s acked %s, but its effect is missing", who(u), u.label)}
	case u.state == failed:
		return &finding{model.WrongState, u, fmt.Sprintf("%s failed and was left half done", u)}
	}
	return &finding{model.Lost, u, fmt.Sprintf("%s succeeded, but its effect is missing", u)}
}
