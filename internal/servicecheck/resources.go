package servicecheck

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func (r *record) outside() bool { return r.kind == call || r.kind == resource }

// calledAndLeft returns the records of the calls, and of what they have left in
// the resources that they overwrite.
func (o *outward) calledAndLeft(in Input) (records []record) {
	for i, c := range o.calls {
		same := func(other called) bool { return other.Replaces == c.Replaces }
		if c.Replaces == "" {
			records = append(records, c.record)
		} else if !slices.ContainsFunc(o.calls[:i], same) {
			all := slices.DeleteFunc(slices.Clone(o.calls[i:]), func(other called) bool { return !same(other) })
			records = append(records, overwritten(all, in)...)
		}
	}
	return records
}

// overwritten is calledAndLeft for the calls on one resource.
func overwritten(calls []called, in Input) (records []record) {
	lastIsKnown := true
	if slices.ContainsFunc(calls, func(c called) bool { return c.versioned }) {
		// The receiver keeps the newest, whichever lands last.
		lastIsKnown = oneThing(calls, in) && !slices.ContainsFunc(calls, func(c called) bool { return c.version() < 0 })
		slices.SortStableFunc(calls, func(a, b called) int { return cmp.Compare(a.version(), b.version()) })
	}
	// A service may skip a state that is out of date.
	maySkip := lastIsKnown && oneThing(calls, in)
	for i, c := range calls {
		if i == len(calls)-1 || !maySkip || !c.Repeatable || c.merges {
			records = append(records, c.record)
		}
	}
	if lastIsKnown {
		records = append(records, leftBy(calls))
	}
	return records
}

var namesAVersion = regexp.MustCompile(`(?i)(version|rev|revision|seq|sequence)$`)

// version returns the number that c gives as its own, or -1.
func (c called) version() float64 {
	text := strings.Trim(c.condition, `W/"`)
	if at := slices.IndexFunc(c.record.fields, func(f field) bool { return namesAVersion.MatchString(f.name) }); at >= 0 {
		text = c.record.fields[at].value
	}
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		return n
	}
	return -1
}

var namesAThing = regexp.MustCompile(`(?i)(id|key|no|number|code|sku)$`)

// oneThing reports whether calls to one URL are sure to be about one thing. A URL
// may also stand for many, told apart by the body, and then every call counts.
// It is one if it holds an item's key, or if only amounts and times vary.
func oneThing(calls []called, in Input) bool {
	alike := func(a, b field) bool {
		_, err := strconv.ParseFloat(a.value, 64)
		amount := err == nil && a.name != "path" && !namesAThing.MatchString(a.name) && !in.hasKey(a.value)
		return a == b || a.name == b.name && (amount || timeOfDay.MatchString(a.value))
	}
	return slices.ContainsFunc(segments(calls[0].Replaces), in.hasKey) ||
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
