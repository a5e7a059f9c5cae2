package servicecheck

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/chaos/sqlseam"
	"github.com/ackward-dev/ackward/model"
)

// An outcome is all that can be observed of a run, in no order.
type outcome struct {
	records []record
	began   time.Time
}

type recordKind uint8

const (
	row recordKind = iota
	publication
	call
	deadLetter
)

// A record is one row, message or call.
type record struct {
	kind   recordKind
	name   string // of its table, topic or receiver
	fields []field
	// place counts the messages of its key before it, where order is promised.
	place      int
	repeatable bool
	began      time.Time // when its run did
	// For stories: what made it, and a message's id and key.
	by         *unit
	label, key string
}

// outward is what the service has done outside its database. Correct code
// repeats itself there, so each id and idempotency key counts once.
type outward struct {
	published []published
	calls     []Call
	records   []record // of the calls
	// dropped pairs each call that its key made a repeat with the first of that key.
	dropped [][2]record
	ids     []string // in the order in which they were first seen
}

type published struct {
	model.Message
	label string
	by    *unit
}

func (o *outward) publish(m model.Message, label string, by *unit) {
	if !slices.ContainsFunc(o.published, func(p published) bool { return p.ID == m.ID && p.Topic == m.Topic }) {
		o.published = append(o.published, published{m, label, by})
	}
}

func (o *outward) call(e *seam.Effect, by *unit) error {
	path, _, _ := strings.Cut(e.Target, "?")
	c := Call{Name: e.Name + path, Args: e.Args, Key: e.Key, Repeatable: e.Repeatable}
	r := record{kind: call, name: e.Name, repeatable: e.Repeatable, by: by}
	for part := range strings.FieldsFuncSeq(e.Target, func(c rune) bool { return strings.ContainsRune("/?&=", c) }) {
		r.add("path", part)
	}
	if c.Key != "" && !c.Repeatable {
		r.add("key", c.Key)
	}
	err := r.addValue("args", e.Args)
	if at := slices.IndexFunc(o.calls, func(old Call) bool { return old.Name == c.Name && old.Key == c.Key }); c.Key != "" && at >= 0 {
		o.dropped = append(o.dropped, [2]record{r, o.records[at]})
		return err
	}
	o.calls, o.records = append(o.calls, c), append(o.records, r)
	return err
}

func messageRecord(kind recordKind, name string, m model.Message, withID bool) record {
	r := record{kind: kind, name: name, key: m.Key}
	if withID {
		r.add("id", m.ID)
	}
	r.add("key", m.Key)
	r.add("payload", m.Payload)
	return r
}

var errOpenTransaction = errors.New("a transaction that has written is never committed or rolled back")

// observe returns the outcome so far.
func (w *world) observe() (*outcome, error) {
	o := &outcome{began: w.began}
	for i, part := range w.spec.Parts {
		for _, what := range part.Observe {
			if err := w.look(o, i, what); err != nil {
				return nil, err
			}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, p := range w.outward.published {
		repeatable := slices.Contains(w.spec.Repeatable, p.Topic)
		r := messageRecord(publication, p.Topic, p.Message, !repeatable)
		r.by, r.label, r.repeatable = p.by, p.label, repeatable
		for _, earlier := range w.outward.published[:i] {
			if p.Key != "" && earlier.Key == p.Key && earlier.Topic == p.Topic && !repeatable && !w.spec.Queue.Unordered {
				r.place++
			}
		}
		o.records = append(o.records, r)
	}
	o.records = append(o.records, w.outward.records...)
	for _, u := range w.units {
		if u.sub != nil && u.state == failed {
			r := messageRecord(deadLetter, u.sub.name, u.Message, !slices.Contains(w.spec.Repeatable, u.Topic))
			r.by, r.label, r.repeatable = u, u.label, true
			o.records = append(o.records, r)
		}
	}
	for i := range o.records {
		o.records[i].began = w.began
	}
	return o, nil
}

func (w *world) look(o *outcome, part int, what Observation) (err error) {
	name := cmp.Or(what.Table, what.Shared, what.Query)
	if w.databases[part] != nil && part > 0 {
		name = w.spec.Parts[part].Name + "'s " + name
	}
	if what.View != nil {
		w.mu.Lock()
		v, ok := w.shared[what.Shared]
		w.mu.Unlock()
		if !ok {
			return fmt.Errorf("the value %q is observed, but Start does not create it with props.Shared", what.Shared)
		}
		r := record{name: name}
		err = r.addValue("value", what.View(v))
		o.records = append(o.records, r)
		return err
	}
	query := what.Query
	if query == "" {
		query = "SELECT * FROM " + what.Table
		if plainWord.MatchString(what.Table) && what.Table == strings.ToLower(what.Table) { // it may be a keyword, such as order
			query = "SELECT * FROM " + sqlseam.Quote(what.Table)
		}
	}
	var rows sqlseam.Rows
	if !w.stages[part].Inspect(func(v *sqlseam.View) { rows, err = v.Query(query) }) {
		return errOpenTransaction
	}
	if err != nil {
		return fmt.Errorf("%q cannot be observed: %w%s", name, err, w.tablesOf(part))
	}
	for _, values := range rows.Values {
		r := record{name: name, fields: make([]field, 0, len(values))}
		for i, v := range values {
			r.add(rows.Columns[i], v)
		}
		o.records = append(o.records, r)
	}
	return nil
}

var plainWord = regexp.MustCompile(`^\w+$`)
