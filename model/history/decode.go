package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/go-faster/jx"

	"github.com/ackward-dev/ackward/model"
)

// A decoder turns lines into events. Their strings share the line's memory,
// which must not change afterwards.
type decoder struct {
	jx.Decoder
	timed bool // read the times

	// What the current line has shown so far.
	present, mistyped fieldSet
	op, time          string
	problem           error
}

func (d *decoder) decode(text []byte, line *Line) error {
	d.ResetBytes(text)
	d.present, d.mistyped, d.op, d.time, d.problem = 0, 0, "", "", nil
	members, err := d.ObjIter()
	for err == nil && members.Next() {
		err = d.member(members.Key(), &line.Event)
	}
	if err != nil || members.Err() != nil || !d.atEnd() {
		return syntaxError(text)
	}
	if d.problem != nil {
		return d.problem
	}
	if line.Op = opNamed(d.op); line.Op == 0 {
		if d.op == "" {
			return errors.New(`the line has no "op"`)
		}
		return fmt.Errorf("unknown op %.40q", d.op)
	}
	if err := d.validate(&line.Event); err != nil || !d.timed {
		return err
	}
	line.Time, err = parseTime(d.time)
	return err
}

func (d *decoder) atEnd() bool { return d.Skip() == io.EOF } //nolint:errorlint // a wrapped EOF is a value cut short

// member reads one field. Logs have fields of their own that may share a name
// with ours, so a value of the wrong type is an error only where it is needed.
func (d *decoder) member(name []byte, e *model.Event) (err error) {
	switch string(name) {
	case "op":
		d.op, _, err = d.text()
	case "id":
		return d.textField(fieldID, &e.ID)
	case "key":
		return d.textField(fieldKey, &e.Key)
	case "topic":
		return d.textField(fieldTopic, &e.Topic)
	case "sub":
		return d.textField(fieldSub, &e.Sub)
	case "by":
		return d.textField(fieldBy, &e.By)
	case "after":
		return d.textField(fieldAfter, &e.After)
	case "time":
		d.time, _, err = d.text()
	case "held":
		e.Held, _, err = d.boolean()
	case "receipt":
		e.Receipt, err = d.receipt()
	case "ordered":
		return d.declaration(fieldOrdered, func(on bool) { e.Terms.Unordered = !on })
	case "effects":
		return d.declaration(fieldEffects, func(on bool) {
			if e.Terms.Effects = model.EffectsAreAcks; on {
				e.Terms.Effects = model.EffectsRecorded
			}
		})
	case "guarantees":
		return d.guarantees(&e.Terms.Declared)
	case "note":
		e.Note, err = d.note()
	case "ackward":
		var v string
		v, _, err = d.text()
		if n, _ := strconv.Atoi(v); n > version {
			d.problem = fmt.Errorf("the file has version %d of the format, and this ackward reads version %d", n, version)
		}
	default:
		return d.Skip()
	}
	return err
}

// text reads a string or a number. It skips any other value and says its type.
func (d *decoder) text() (string, jx.Type, error) {
	switch t := d.Next(); t {
	case jx.String:
		b, err := d.StrBytes()
		return unsafe.String(unsafe.SliceData(b), len(b)), t, err
	case jx.Number:
		b, err := d.Raw()
		return number(unsafe.String(unsafe.SliceData(b), len(b))), jx.String, err
	default:
		return "", t, d.Skip()
	}
}

// number spells 7.0 and 7e0 as 7. It never goes through a float, which would
// take neighbouring ids above 2^53 for one.
func number(s string) string {
	const maxDigits, maxExponent = 100, 3
	i := strings.IndexFunc(s, func(r rune) bool { return r == '.' || r == 'e' || r == 'E' })
	if i < 0 || len(s) > maxDigits {
		return s
	}
	if e := strings.IndexAny(s, "eE"); e >= 0 && len(strings.TrimLeft(s[e+1:], "+-0")) > maxExponent {
		return s
	}
	r, ok := new(big.Rat).SetString(s)
	if !ok {
		return s
	}
	digits, _ := r.FloatPrec()
	return r.FloatString(digits)
}

func (d *decoder) textField(f field, into *string) error {
	value, t, err := d.text()
	*into = value
	d.saw(f, t, jx.String)
	return err
}

func (d *decoder) saw(f field, got, want jx.Type) {
	if got == want {
		d.present |= 1 << f
	} else if got != jx.Null {
		d.mistyped |= 1 << f
	}
}

func (d *decoder) boolean() (value bool, t jx.Type, err error) {
	if t = d.Next(); t != jx.Bool {
		return false, t, d.Skip()
	}
	value, err = d.Bool()
	return value, t, err
}

func (d *decoder) declaration(f field, set func(bool)) error {
	value, t, err := d.boolean()
	if d.saw(f, t, jx.Bool); t == jx.Bool {
		set(value)
	}
	return err
}

// receipt takes a number as it is, and hashes a broker's opaque handle.
func (d *decoder) receipt() (uint64, error) {
	s, _, err := d.text()
	if s == "" {
		return 0, err
	}
	if n, notNumber := strconv.ParseUint(s, 10, 64); notNumber == nil {
		return n, err
	}
	h := fnv.New64a()
	h.Write([]byte(s))
	return h.Sum64(), err
}

func (d *decoder) guarantees(into *model.Guarantees) error {
	t := d.Next()
	if d.saw(fieldGuarantees, t, jx.Array); t != jx.Array {
		return d.Skip()
	}
	return d.Arr(func(*jx.Decoder) error {
		name, _, err := d.text()
		for _, g := range guarantees {
			if g.name == name {
				*into |= g.value
				return err
			}
		}
		d.mistyped |= 1 << fieldGuarantees
		return err
	})
}

func (d *decoder) note() (*model.Note, error) {
	if d.Next() != jx.Object {
		return nil, d.Skip()
	}
	note := new(model.Note)
	return note, d.ObjBytes(func(_ *jx.Decoder, name []byte) error {
		value, _, err := d.text()
		for i, into := range noteFields(note) {
			if noteNames[i] == string(name) {
				*into = strings.Clone(value) // a finding outlives its line
			}
		}
		return err
	})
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
		used |= 1 << fieldKey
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

func parseTime(s string) (time.Time, error) {
	if s == "" {
		return time.Time{}, errors.New(`the line has no "time", which is needed to merge several files`)
	}
	t, err := time.Parse(time.RFC3339, s)
	if err != nil {
		// RFC 3339 also allows lower case, and a space for the T.
		t, err = time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(s, " ", "T", 1)))
	}
	if err != nil {
		return t, fmt.Errorf(`"time" is %.40q, but must be RFC 3339 with a zone, as in "2026-03-01T12:00:00.5Z"`, s)
	}
	return t, nil
}

// syntaxError asks encoding/json, whose messages are the clearer.
func syntaxError(text []byte) error {
	var value json.RawMessage
	dec := json.NewDecoder(bytes.NewReader(text))
	err := dec.Decode(&value)
	switch syntax, ok := errors.AsType[*json.SyntaxError](err); {
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")):
		return errors.New("the line is not a JSON object but an array; jq -c '.[]' turns one into lines")
	case ok:
		return fmt.Errorf("broken JSON at byte %d: %w", syntax.Offset, err)
	case err != nil:
		return errors.New("broken JSON: the line is cut off; each line must hold one whole object")
	case value[0] != '{':
		return errors.New("the line is not a JSON object")
	default:
		return fmt.Errorf("broken JSON at byte %d: text follows the object; each event needs a line of its own", dec.InputOffset()+1)
	}
}
