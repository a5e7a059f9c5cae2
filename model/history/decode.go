package history

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A decoder turns the lines of a source into events. Their strings share the
// line's memory, which must not change afterwards.
type decoder struct {
	parser
	source *Source
	timed  bool // read the times
	tally  tally

	sofar
	times []timeField
}

// sofar is what the current line has shown.
type sofar struct {
	present, mistyped fieldSet
	op                jsontext.Value // nil if there is none
	others            bool           // it has fields that are not the format's
	problem           error
	miscased          string // the name of a field such as "Op" that holds an op
}

// errSkipped is the error of a line that is certainly no event.
var errSkipped = errors.New("skipped")

func (d *decoder) decode(text []byte, line *Line) error {
	d.sofar, d.times = sofar{}, d.times[:0]
	if !d.members(text, func(name string, value jsontext.Value) { d.member(name, value, &line.Event) }) {
		if d.source.SkipText && isProse(text) {
			return errSkipped
		}
		return syntaxError(text)
	}
	if d.problem != nil {
		return d.problem
	}
	op, _ := textOf(d.op)
	if line.Op = opNamed(op); line.Op == 0 {
		return d.noEvent(op, &line.Event)
	}
	err := d.validate(&line.Event)
	if err == nil && d.timed {
		line.Time, err = d.time()
	}
	return err
}

// noEvent decides on a line that has none of our ops. An event that was skipped
// could hide a violation, so a line that may be a misspelt one is an error. The
// exception is a misspelt drained, whose absence can only withhold a verdict.
func (d *decoder) noEvent(op string, e *model.Event) error {
	switch {
	case d.op == nil && d.miscased != "":
		return fmt.Errorf(`the line has no "op", but an op in %q; the names of fields are in lower case`, d.miscased)
	case d.op == nil, slices.Contains(d.source.SkipOps, op):
		return errSkipped
	case d.others && d.present|d.mistyped == 0 && e.Receipt == 0 && e.Note == nil:
		return errSkipped
	}
	return fmt.Errorf("unknown op %.60s; mend it if it means one of %s, and pass --skip-op %.60q if it is the service's own",
		d.op, strings.Join(ops[1:], ", "), op)
}

// member reads one field. Logs have fields of their own that may share a name
// with ours, so a value of the wrong type is an error only where it is needed.
func (d *decoder) member(name string, value jsontext.Value, e *model.Event) {
	if d.timed && d.source.hasTimeIn(name) {
		d.times = append(d.times, timeField{name, value})
	}
	switch name {
	case "op":
		if value.Kind() != 'n' {
			d.op = value
		}
	case "id":
		e.ID = d.text(fieldID, value)
	case "key":
		e.Key = d.text(fieldKey, value)
	case "topic":
		e.Topic = d.text(fieldTopic, value)
	case "sub":
		e.Sub = d.text(fieldSub, value)
	case "by":
		e.By = d.text(fieldBy, value)
	case "after":
		e.After = d.text(fieldAfter, value)
	case "deliver_after":
		s, _ := textOf(value)
		delay, err := time.ParseDuration(s)
		e.Delay = delay
		d.saw(fieldDeliverAfter, value, err == nil)
	case "time":
	case "held":
		e.Held = value.Kind() == 't'
	case "receipt":
		e.Receipt = receiptOf(value)
	case "ordered":
		if d.boolean(fieldOrdered, value) {
			e.Terms.Unordered = value.Kind() == 'f'
		}
	case "effects":
		if d.boolean(fieldEffects, value) {
			if e.Terms.Effects = model.EffectsAreAcks; value.Kind() == 't' {
				e.Terms.Effects = model.EffectsRecorded
			}
		}
	case "guarantees":
		e.Terms.Declared |= d.guarantees(value)
	case "note":
		e.Note = noteOf(value)
	case "ackward":
		v, _ := textOf(value)
		if n, _ := strconv.Atoi(v); n > version {
			d.problem = fmt.Errorf("the file has version %d of the format, and this ackward reads version %d", n, version)
		}
	default:
		if d.others = true; strings.EqualFold(strings.TrimSpace(name), "op") {
			if op, _ := textOf(value); opNamed(op) != 0 {
				d.miscased = name
			}
		}
	}
}

// saw notes whether a field has a value of the right type, and returns that.
func (d *decoder) saw(f field, value jsontext.Value, right bool) bool {
	if right {
		d.present |= 1 << f
	} else if value.Kind() != 'n' {
		d.mistyped |= 1 << f
	}
	return right
}

func (d *decoder) text(f field, value jsontext.Value) string {
	s, ok := textOf(value)
	d.saw(f, value, ok)
	return s
}

func (d *decoder) boolean(f field, value jsontext.Value) bool {
	return d.saw(f, value, value.Kind() == 't' || value.Kind() == 'f')
}

func (d *decoder) guarantees(list jsontext.Value) (declared model.Guarantees) {
	var names []string
	if !d.saw(fieldGuarantees, list, list.Kind() == '[' && json.Unmarshal(list, &names) == nil) {
		return 0
	}
	for _, name := range names {
		if i := slices.IndexFunc(guarantees[:], func(g guarantee) bool { return g.name == name }); i >= 0 {
			declared |= guarantees[i].value
		} else {
			d.mistyped |= 1 << fieldGuarantees
		}
	}
	return declared
}

// receiptOf takes a number as it is, and hashes a broker's opaque handle.
func receiptOf(value jsontext.Value) uint64 {
	s, _ := textOf(value)
	if n, err := strconv.ParseUint(s, 10, 64); err == nil || s == "" {
		return n
	}
	h := fnv.New64a()
	h.Write([]byte(s))
	return h.Sum64()
}

func noteOf(object jsontext.Value) *model.Note {
	if object.Kind() != '{' {
		return nil
	}
	note := new(model.Note)
	new(parser).members(object, func(name string, value jsontext.Value) {
		if i := slices.Index(noteNames[:], name); i >= 0 {
			s, _ := textOf(value)
			*noteFields(note)[i] = strings.Clone(s) // a finding outlives its line
		}
	})
	return note
}

var ops = func() (names [len(required)]string) {
	for op := range names {
		names[op] = model.Op(op).String()
	}
	return names
}()

func opNamed(name string) model.Op {
	for op := model.OpSubscribe; int(op) < len(ops); op++ {
		if len(name) == len(ops[op]) && (name == ops[op] || strings.EqualFold(name, ops[op])) {
			return op
		}
	}
	return 0
}

func (d *decoder) validate(e *model.Event) error {
	needed, used := required[e.Op], required[e.Op]
	switch e.Op {
	case model.OpPublish:
		used |= 1<<fieldKey | 1<<fieldDeliverAfter
	case model.OpSubscribe:
		used |= 1<<fieldOrdered | 1<<fieldEffects | 1<<fieldGuarantees
	}
	if bad := d.mistyped & used; bad != 0 {
		return fmt.Errorf("%q must be %s", fieldNames[bad.first()], bad.first().wants())
	}
	if missing := needed &^ d.present; missing != 0 {
		return fmt.Errorf("%s needs the field %q", e.Op, fieldNames[missing.first()])
	}
	if needed.has(fieldID) && e.ID == "" && (e.Receipt == 0 || e.Op == model.OpPublish) {
		return fmt.Errorf(`%s has an empty "id"`, e.Op)
	}
	return nil
}
