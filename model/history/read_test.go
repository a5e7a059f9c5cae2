package history_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/model/history"
)

const sample = `{"op":"subscribe","sub":"s","topic":"t"}
{"op":"publish","id":"7","key":"é😀","topic":"t"}
{"op":"effect","id":"9007199254740993","sub":"s"}
`

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	io.WriteString(w, text) //nolint:errcheck // it writes to memory
	w.Close()
	return b.String()
}

func TestSpellingsOfOneFile(t *testing.T) {
	want := []model.Event{
		{Op: model.OpSubscribe, Sub: "s", Topic: "t"},
		{Op: model.OpPublish, ID: "7", Key: "é😀", Topic: "t"},
		{Op: model.OpEffect, ID: "9007199254740993", Sub: "s"},
	}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sample) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"plain":             sample,
		"CRLF":              with("\n", "\r\n"),
		"byte-order marks":  "\ufeff" + with("\n", "\n\ufeff"),
		"UTF-16":            utf16,
		"blank lines":       with("\n", "\n\n \t\r\n"),
		"no final newline":  strings.TrimSpace(sample),
		"spaces":            with(`":`, `" : `, "{", "  { ", "}", " } "),
		"key order":         with(`"op":"effect",`, "", `"s"}`, `"s","op":"effect"}`),
		"extra fields":      with("}", `,"x":{"op":"drained","id":[1,{"sub":null}]},"y":-1.5e3}`),
		"fields named like": with("}", `,"note":"hi","held":"no","after":{"n":1},"by":null,"time":5,"delay":"5s","receipt":[]}`),
		"other lines":       with("\n", "\n"+`{"msg":"hi","id":1}`+"\n{}\n"+`{"op":null,"id":2}`+"\n"+`{"op":"dial","err":"refused"}`+"\n"),
		"escapes":           with("é😀", `\u00e9\ud83d\ude00`, `"id"`, `"\u0069d"`),
		"letter case":       with("publish", "PUBLISH", "effect", "Effect"),
		"numbers":           with(`"7"`, "7", `"9007199254740993"`, "9007199254740993"),
		"floats":            with(`"7"`, "7.0", `"9007199254740993"`, "9.007199254740993e15"),
		"a long line":       with(`"t"}`, `"t","payload":"`+strings.Repeat("x", 300_000)+`"}`),
		"gzip":              zipped("\ufeff" + sample),
		"gzip members":      zipped(sample[:50]) + zipped(sample[50:]),
	} {
		got, err := history.Read(iotest.HalfReader(strings.NewReader(text)))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestBadLines(t *testing.T) {
	before := strings.Repeat(sample+"\n", 1000) // more than one chunk
	for line, want := range map[string]string{
		`{"op":"drained"`:                                "cut off",
		`{"op":"confirm","id":12`:                        "cut off",
		`{"op":"drained",}`:                              "broken JSON at byte 17",
		`{"op":"drained","x":[1,]}`:                      "broken JSON",
		`{"op":"drained"}{"op":"drained"}`:               "a line of its own",
		`{"op":"drained"} "`:                             "a line of its own",
		`[{"op":"drained"}]`:                             "not a JSON object",
		`{"Op":"effect","ID":1}`:                         `an op in "Op"`,
		`{"op":"efect","id":1,"level":"info"}`:           `--skip-op "efect"`,
		`{"op":"crsh","by":"w1","level":"info"}`:         `unknown op "crsh"`,
		`{"op":"findng","note":{},"level":"info"}`:       `unknown op "findng"`,
		`{"op":6,"id":1,"level":"info"}`:                 `unknown op 6`,
		`{"op":"effect","id":1,"sub":"s","op":null,"x":`: "cut off",
		`{"op":"drained"]`:                               "broken JSON",
		`{"op":"publish","deliver_after":5}`:             `"deliver_after" must be a duration with its unit`,
		"{\"op\":\n\"drained\"}":                         "cut off",
		"[\n":                                            "but an array",
		"{}\r{}\r":                                       "carriage return",
		`{"op"}`:                                         "broken JSON",
		`listening on :8080`:                             "--skip-text",
		`{"op":"publsh"}`:                                `unknown op "publsh"`,
		`{"op":"effect","id":1}`:                         `effect needs the field "sub"`,
		`{"op":"publish","id":1}`:                        `publish needs the field "topic"`,
		`{"op":"confirm","id":null}`:                     `confirm needs the field "id"`,
		`{"op":"confirm","id":""}`:                       `empty "id"`,
		`{"op":"confirm","id":{"n":1}}`:                  `"id" must be a string or a number`,
		`{"op":"drained","ackward":2}`:                   "version 2",
		`{"op":"subscribe","ordered":"no"}`:              `"ordered" must be true or false`,
		`{"op":"subscribe","guarantees":[1]}`:            "a list drawn from",
	} {
		_, err := history.Read(strings.NewReader(before + line))
		if e, ok := errors.AsType[*history.Error](err); !ok || e.Line != 4001 || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 4001 and %q", line, err, want)
		}
	}
}

func TestAFileCutAnywhereInALineIsAnError(t *testing.T) {
	for n := 1; n < len(sample); n++ {
		if _, err := history.Read(strings.NewReader(sample[:n])); err == nil && sample[n-1] != '\n' && sample[n] != '\n' {
			t.Errorf("no error for %q", sample[:n])
		}
	}
	gz := zipped(sample)
	for n := 1; n < len(gz); n++ {
		if _, err := history.Read(strings.NewReader(gz[:n])); err == nil {
			t.Errorf("no error for %d of %d compressed bytes", n, len(gz))
		}
	}
}

type endlessLine struct{ read int }

func (e *endlessLine) Read(p []byte) (int, error) {
	e.read += len(p)
	return copy(p, bytes.Repeat([]byte("x"), len(p))), nil
}

func TestALongLineIsRefusedAtTheLimit(t *testing.T) {
	var endless endlessLine
	_, err := history.Read(io.MultiReader(strings.NewReader(sample), &endless))
	if err == nil || !strings.Contains(err.Error(), "line 4: the line is longer than the limit of 16 MiB") || endless.read > history.MaxLine+1<<20 {
		t.Errorf("%v, after %d bytes", err, endless.read)
	}
}

// fill sets every field, so that a new one in an Event cannot be forgotten.
func fill(r *rand.Rand, v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString([]string{"", "a", "7.0", "\"\\\n\x00<é😀>\u2028", "\xff\n\ufffd\xfe"}[r.IntN(5)])
	case reflect.Bool:
		v.SetBool(r.IntN(2) == 0)
	case reflect.Uint64:
		v.SetUint(r.Uint64() * r.Uint64N(2))
	case reflect.Int64:
		v.SetInt(r.Int64() * r.Int64N(2))
	case reflect.Uint16:
		v.SetUint(r.Uint64() & uint64(model.AllGuarantees))
	case reflect.Uint8:
		v.SetUint(r.Uint64N(3))
	case reflect.Pointer:
		if r.IntN(2) == 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(r, v.Elem())
		}
	default:
		for _, field := range v.Fields() {
			fill(r, field)
		}
	}
}

func roundTrip(t *testing.T, events []model.Event) {
	t.Helper()
	var file bytes.Buffer
	if err := history.Write(&file, events); err != nil {
		t.Fatal(err)
	}
	again, err := history.Read(&file)
	if err != nil || len(again) != len(events) {
		t.Fatalf("read %d of %d events: %v", len(again), len(events), err)
	}
	for i := range events {
		if !reflect.DeepEqual(again[i], events[i]) {
			t.Fatalf("wrote %+v, read %+v", events[i], again[i])
		}
	}
}

func TestEveryFieldRoundTrips(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	events := make([]model.Event, 3000)
	for i := range events {
		e := &events[i]
		fill(r, reflect.ValueOf(e).Elem())
		if e.Op = model.Op(1 + r.IntN(int(model.OpFinding))); e.ID == "" && e.Op != model.OpStep {
			e.ID = fmt.Sprint(i)
		}
	}
	roundTrip(t, events)
	if err := history.Write(io.Discard, make([]model.Event, 1)); err == nil {
		t.Error("an event without an op was written")
	}
}

// FuzzRead holds the reader to encoding/json: what it accepts is JSON, and has
// the same id.
func FuzzRead(f *testing.F) {
	for line := range strings.Lines(sample) {
		f.Add(line)
	}
	f.Add(`{"op":"ack","id":1.50e1,"sub":"\u00e9","receipt":"x","held":true,"note":{"fault":"f"},"x":[{},null,false]}`)
	f.Add(`{"op":"subscribe","sub":1,"topic":2,"ordered":false,"effects":true,"guarantees":["dedup"],"ackward":1}`)
	f.Fuzz(func(t *testing.T, text string) {
		events, err := history.Read(strings.NewReader(text))
		if err != nil {
			return
		}
		roundTrip(t, events)
		model.Check(events)
		if len(events) != 1 || text[0] != '{' || strings.Contains(strings.TrimSuffix(text, "\n"), "\n") {
			return
		}
		var fields map[string]json.RawMessage
		if err := json.Unmarshal([]byte(text), &fields); err != nil {
			t.Fatalf("accepted %q: %v", text, err)
		}
		var id string
		if json.Unmarshal(fields["id"], &id) == nil && id != events[0].ID && !strings.ContainsRune(id, '\ufffd') {
			t.Fatalf("%q has the id %q, not %q", text, id, events[0].ID)
		}
	})
}

func TestADamagedLineIsReadOnlyIfItIsJSON(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	const line, noise = `{"a": "b","c":107, "d":[true],"":"\n"}`, "{}[]\":, \t\r\\0.e-n\x00\xff"
	for range 2000 {
		text := []byte(line)
		for range 1 + r.IntN(2) {
			at, with := r.IntN(len(text)), r.IntN(len(noise))
			text = slices.Replace(text, at, at+r.IntN(2), []byte(noise[with:with+r.IntN(2)])...)
		}
		if _, err := history.Read(bytes.NewReader(text)); (err == nil) != json.Valid(text) {
			t.Fatalf("%q: %v", text, err)
		}
	}
}
