package servicecheck

import (
	"cmp"
	"slices"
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
	condition, target string
	order             seam.Order
	// owner is the unit for which it was surely made, or nil.
	owner *unit
}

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

func (o *outward) call(e *seam.Effect, by *unit, guessed bool) error {
	path, _, _ := strings.Cut(e.Target, "?")
	c := Call{Name: e.Name + path, Args: e.Args, Key: e.Key, Repeatable: e.Repeatable, Replaces: e.Resource, Ordered: e.Order == seam.InOrder}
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
	made := called{Call: c, record: r, merges: e.Merges, versioned: versioned, condition: e.Condition, target: e.Target, order: e.Order}
	if !guessed {
		made.owner = by
	}
	if o.calls = append(o.calls, made); by != nil {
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

// sent returns the records of all publishes and calls.
func (w *world) sent() []record {
	w.mu.Lock()
	defer w.mu.Unlock()
	records := w.publications()
	for _, c := range w.outward.calls {
		records = append(records, c.record)
	}
	return records
}
