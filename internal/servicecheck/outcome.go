package servicecheck

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
	"github.com/ackward-dev/ackward/model"
)

// An outcome is all that can be observed of a run.
type outcome struct {
	records []record // in no order
	period

	input  Input
	writes writes
	calls  []called // in order
	// revived says that a message came back from the dead letters, and so some calls late.
	revived bool
	// pairs caches [outcome.sequences], once sequenced is set.
	pairs     []sequence
	sequenced bool
}

// A period is when a run took place. The zero value says that this is not known.
type period struct {
	began  time.Time
	lasted time.Duration
}

type recordKind uint8

const (
	row recordKind = iota
	publication
	call
	deadLetter
	// A resource is what the calls that overwrite one thing have left there.
	resource
)

// A record is one row, message or call.
type record struct {
	kind   recordKind
	name   string // of its table, topic or receiver
	fields []field
	// place counts the messages of its key before it, where order is promised.
	place      int
	repeatable bool
	period     // of its run
	// For stories: what made it, and a message's id and key.
	by         *unit
	label, key string
	// last is the call that left a resource as it is.
	last *record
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
	o := &outcome{input: w.input}
	for i, part := range w.spec.Parts {
		for _, what := range part.Observe {
			if err := w.look(o, i, what); err != nil {
				return nil, err
			}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	o.writes = maps.Clone(w.writes)
	o.calls, o.period = w.outward.calls, period{w.began, w.lastWork.Sub(w.began) + w.quiet}
	o.records = append(append(o.records, w.publications()...), w.outward.calledAndLeft(w.input)...)
	o.records = slices.DeleteFunc(o.records, w.heartbeats.has)
	for _, u := range w.units {
		o.revived = o.revived || u.revived
		if u.sub != nil && u.state == failed {
			r := messageRecord(deadLetter, u.sub.name, u.Message, !slices.Contains(w.spec.Repeatable, u.Topic))
			r.by, r.label, r.repeatable = u, u.label, true
			o.records = append(o.records, r)
		}
	}
	for i := range o.records {
		o.records[i].period = o.period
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
