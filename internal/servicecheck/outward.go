package servicecheck

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ackward-dev/ackward/internal/seam"
	"github.com/ackward-dev/ackward/model"
)

// outward is what the service has done outside its database. Correct code
// repeats itself there, so each id and idempotency key counts once.
type outward struct {
	published []published
	calls     []called
	// dropped pairs each call or message that its key or id made a repeat with the first.
	dropped [][2]record
	ids     []string // in the order in which they were first seen
}

type published struct {
	model.Message
	label string
	by    *unit
}

func (p published) record(withID bool) record {
	r := messageRecord(publication, p.Topic, p.Message, withID)
	r.by, r.label = p.by, p.label
	return r
}

type called struct {
	Call
	record            record
	merges, versioned bool
	condition         string
}

func (r *record) outside() bool { return r.kind == call || r.kind == resource }

func (o *outward) publish(m model.Message, label string, by *unit, keepRepeats bool) {
	p := published{m, label, by}
	if at := slices.IndexFunc(o.published, func(old published) bool { return old.ID == m.ID && old.Topic == m.Topic }); at < 0 {
		if o.published = append(o.published, p); by != nil {
			by.showed = true
		}
	} else if keepRepeats {
		o.dropped = append(o.dropped, [2]record{p.record(true), o.published[at].record(true)})
	}
}

func (o *outward) call(e *seam.Effect, by *unit) error {
	path, _, _ := strings.Cut(e.Target, "?")
	c := Call{Name: e.Name + path, Args: e.Args, Key: e.Key, Repeatable: e.Repeatable, Replaces: e.Resource}
	r := record{kind: call, name: e.Name, repeatable: e.Repeatable, by: by}
	for _, part := range segments(cmp.Or(e.Target, e.Resource)) {
		r.add("path", part)
	}
	if c.Key != "" && !c.Repeatable {
		r.add("key", c.Key)
	}
	err := r.addValue("args", e.Args)
	if at := slices.IndexFunc(o.calls, func(old called) bool { return old.Name == c.Name && old.Key == c.Key }); c.Key != "" && at >= 0 {
		o.dropped = append(o.dropped, [2]record{r, o.calls[at].record})
		return err
	}
	// A condition that never changes comes from a fresh look at the receiver, which
	// a stale call passes too. One that changes comes with the event.
	versioned := e.Versioned || e.Condition != "" && slices.ContainsFunc(o.calls, func(old called) bool {
		return old.Replaces == c.Replaces && old.condition != e.Condition
	})
	if o.calls = append(o.calls, called{c, r, e.Merges, versioned, e.Condition}); by != nil {
		by.showed = true
	}
	return err
}

func segments(target string) []string {
	return strings.FieldsFunc(target, func(c rune) bool { return strings.ContainsRune("/?&=", c) })
}

// publications returns the records of what has been published. The caller holds mu.
func (w *world) publications() (records []record) {
	for i, p := range w.outward.published {
		repeatable := slices.Contains(w.spec.Repeatable, p.Topic)
		r := p.record(!repeatable)
		r.repeatable = repeatable
		for _, earlier := range w.outward.published[:i] {
			if p.Key != "" && earlier.Key == p.Key && earlier.Topic == p.Topic && !repeatable && !w.spec.Queue.Unordered {
				r.place++
			}
		}
		records = append(records, r)
	}
	return records
}

// calledAndLeft returns the records of the calls, and of what they have left in
// the resources that they overwrite.
func (o *outward) calledAndLeft(in Input) (records []record) {
	for i, c := range o.calls {
		var all []called // on the same resource
		last := true
		for j, other := range o.calls {
			if c.Replaces != "" && other.Replaces == c.Replaces {
				all, last = append(all, other), j <= i
			}
		}
		versioned := slices.ContainsFunc(all, func(c called) bool { return c.versioned })
		if len(all) > 0 && last && !versioned {
			records = append(records, leftBy(all))
		}
		// A service may skip a state that is out of date.
		if superseded := !last && c.Repeatable && !c.merges && !versioned && oneThing(all, in); !superseded {
			records = append(records, c.record)
		}
	}
	return records
}

var namesAThing = regexp.MustCompile(`(?i)(id|key|no|number|code|sku)$`)

// oneThing reports whether calls to one URL are sure to be about one thing. A URL
// may also stand for many, told apart by the body, and then every call counts.
// It is one if it holds an item's key, or if only amounts and times vary.
func oneThing(calls []called, in Input) bool {
	isKey := func(text string) bool {
		return slices.ContainsFunc(in, func(item Item) bool { return item.Key == text })
	}
	alike := func(a, b field) bool {
		_, err := strconv.ParseFloat(a.value, 64)
		amount := err == nil && !namesAThing.MatchString(a.name) && !isKey(a.value)
		return a == b || a.name == b.name && (amount || timeOfDay.MatchString(a.value))
	}
	return slices.ContainsFunc(segments(calls[0].Replaces), isKey) ||
		!slices.ContainsFunc(calls, func(c called) bool { return !slices.EqualFunc(c.record.fields, calls[0].record.fields, alike) })
}

// leftBy returns the state of a resource after calls.
func leftBy(calls []called) record {
	last := calls[len(calls)-1]
	r := record{kind: resource, name: last.record.name, by: last.record.by, last: &last.record}
	if _, host, ok := strings.Cut(r.name, " "); ok && strings.HasPrefix(last.Replaces, host+"/") {
		r.name = host // whatever the method
	}
	for _, c := range calls {
		r.fields = slices.DeleteFunc(r.fields, func(old field) bool {
			return !c.merges || slices.ContainsFunc(c.record.fields, func(f field) bool { return f.name == old.name })
		})
		r.fields = append(r.fields, c.record.fields...)
	}
	r.fields = slices.DeleteFunc(r.fields, func(f field) bool { return f.name == "key" })
	slices.SortStableFunc(r.fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	return r
}

// stale returns a resource that run has left in a state which a serial run only
// passes through, or nil; and whether run has made the call that should have been last.
func (d difference) stale(run *world, serials ...*reference) (_ *record, overwritten bool) {
	made := func(w *world, r *record) bool {
		return slices.ContainsFunc(w.outward.calls, func(c called) bool { return d.mask.shape(&c.record) == d.mask.shape(r) })
	}
	for _, got := range d.extra {
		if at := slices.IndexFunc(d.missing, sameName(got)); got.kind == resource && at >= 0 &&
			slices.ContainsFunc(serials, func(r *reference) bool {
				return made(r.world, got.last) || r.stepwise != nil && made(r.stepwise.world, got.last)
			}) {
			return got, made(run, d.missing[at].last)
		}
	}
	return nil, false
}
