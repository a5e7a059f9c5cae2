package history

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-faster/jx"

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
	jx.Writer
	started bool
}

// write passes events to w in one call, or none of them if one is invalid.
func (enc *encoder) write(w io.Writer, events []model.Event, at time.Time) error {
	enc.Reset()
	for i := range events {
		e := &events[i]
		if e.Op == 0 || int(e.Op) >= len(required) {
			return fmt.Errorf("history: write an event: %v is not an op", e.Op)
		}
		enc.line(e, at)
	}
	if _, err := w.Write(enc.Buf); err != nil {
		return fmt.Errorf("history: write: %w", err)
	}
	return nil
}

func (enc *encoder) line(e *model.Event, at time.Time) {
	enc.ObjStart()
	enc.text("op", e.Op.String())
	for f, value := range textFields(e) {
		if *value != "" || required[e.Op].has(field(f)) {
			enc.text(fieldNames[f], *value)
		}
	}
	if e.Held {
		enc.field("held").Bool(true)
	}
	if e.Receipt != 0 {
		enc.field("receipt").UInt64(e.Receipt)
	}
	enc.terms(e.Terms)
	if n := e.Note; n != nil {
		enc.field("note").ObjStart()
		for i, value := range noteFields(n) {
			if *value != "" {
				enc.text(noteNames[i], *value)
			}
		}
		enc.ObjEnd()
	}
	if !at.IsZero() {
		enc.text("time", at.UTC().Format(time.RFC3339Nano))
	}
	if !enc.started {
		enc.field("ackward").Int(version)
		enc.started = true
	}
	enc.RawStr("}\n")
}

func (enc *encoder) terms(t model.Terms) {
	if t.Unordered {
		enc.field("ordered").Bool(false)
	}
	if t.Effects != model.EffectsIfAny {
		enc.field("effects").Bool(t.Effects == model.EffectsRecorded)
	}
	if t.Declared != 0 {
		enc.field("guarantees").ArrStart()
		for _, g := range guarantees {
			if t.Declared.Has(g.value) {
				enc.separate()
				enc.Str(g.name)
			}
		}
		enc.ArrEnd()
	}
}

func (enc *encoder) text(name, value string) { enc.field(name).Str(value) }

func (enc *encoder) field(name string) *jx.Writer {
	enc.separate()
	enc.FieldStart(name)
	return &enc.Writer
}

func (enc *encoder) separate() {
	if last := enc.Buf[len(enc.Buf)-1]; last != '{' && last != '[' {
		enc.Comma()
	}
}
