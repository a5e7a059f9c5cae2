package history

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// version is the format's, and stands in the field "ackward" of the first line
// that this package writes. A file without it is read as version 1.
const version = 1

// Write writes events as a history file.
func Write(w io.Writer, events []model.Event) error {
	const batch = 512
	var enc encoder
	for part := range slices.Chunk(events, batch) {
		if err := enc.write(w, part, time.Time{}); err != nil {
			return err
		}
	}
	return nil
}

type encoder struct {
	buf     []byte
	started bool
}

// write passes events to w in one call, or none of them if one is invalid.
func (enc *encoder) write(w io.Writer, events []model.Event, at time.Time) error {
	enc.buf = enc.buf[:0]
	for i := range events {
		e := &events[i]
		if e.Op == 0 || int(e.Op) >= len(required) {
			return fmt.Errorf("history: write an event: %v is not an op", e.Op)
		}
		enc.line(e, at)
	}
	if _, err := w.Write(enc.buf); err != nil {
		return fmt.Errorf("history: write: %w", err)
	}
	return nil
}

func (enc *encoder) line(e *model.Event, at time.Time) {
	enc.raw("{")
	enc.text("op", e.Op.String())
	for f, value := range textFields(e) {
		if *value != "" || required[e.Op].has(field(f)) {
			enc.text(fieldNames[f], *value)
		}
	}
	if e.Delay != 0 {
		enc.text(fieldNames[fieldDeliverAfter], e.Delay.String())
	}
	if e.Held {
		enc.field("held", "true")
	}
	if e.Receipt != 0 {
		enc.field("receipt", strconv.FormatUint(e.Receipt, 10))
	}
	enc.terms(e.Terms)
	if n := e.Note; n != nil {
		enc.field("note", "{")
		for i, value := range noteFields(n) {
			if *value != "" {
				enc.text(noteNames[i], *value)
			}
		}
		enc.raw("}")
	}
	if !at.IsZero() {
		enc.text("time", at.UTC().Format(time.RFC3339Nano))
	}
	if !enc.started {
		enc.field("ackward", strconv.Itoa(version))
		enc.started = true
	}
	enc.raw("}\n")
}

func (enc *encoder) terms(t model.Terms) {
	if t.Unordered {
		enc.field("ordered", "false")
	}
	if t.Effects != model.EffectsIfAny {
		enc.field("effects", strconv.FormatBool(t.Effects == model.EffectsRecorded))
	}
	if t.Declared != 0 {
		enc.field("guarantees", "[")
		for _, g := range guarantees {
			if t.Declared.Has(g.value) {
				enc.separate()
				enc.buf = appendQuoted(enc.buf, g.name)
			}
		}
		enc.raw("]")
	}
}

func (enc *encoder) text(name, value string) {
	enc.field(name, "")
	enc.buf = appendQuoted(enc.buf, value)
}

// field writes a name, and JSON that is its value or the start of it.
func (enc *encoder) field(name, value string) {
	enc.separate()
	enc.raw(`"` + name + `":` + value)
}

func (enc *encoder) raw(s string) { enc.buf = append(enc.buf, s...) }

func (enc *encoder) separate() {
	if last := enc.buf[len(enc.buf)-1]; last != '{' && last != '[' {
		enc.raw(",")
	}
}
