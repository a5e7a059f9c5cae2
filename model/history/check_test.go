package history_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/model/history"
)

// timed makes a file of entries such as "10 publish a": milliseconds, op, id.
func timed(name string, entries ...string) history.Source {
	var b strings.Builder
	for _, entry := range entries {
		var ms int64
		var op, id string
		if n, _ := fmt.Sscan(entry, &ms, &op, &id); n > 0 {
			zone := time.FixedZone("", len(name)*3600)
			fmt.Fprintf(&b, `{"op":%q,"id":%q,"sub":"s","topic":"t","key":"k","time":%q}`, op, id, time.UnixMilli(ms).In(zone).Format(time.RFC3339Nano))
		}
		b.WriteString("\n")
	}
	return history.Source{Name: name, Reader: strings.NewReader(b.String())}
}

func TestMerging(t *testing.T) {
	publisher := []string{"0 subscribe", "", "100 publish a", "110 confirm a", "", "", "120 publish b", "130 confirm b"}
	for _, c := range []struct {
		name     string
		skew     time.Duration
		one, two []string
		want     string
	}{
		{"in order", 0, []string{"200 effect a"}, []string{"210 effect b"}, "held []"},
		{"overtaken", 0, []string{"210 effect a"}, []string{"200 effect b"}, "violated [[p:4 p:7 second:1 one:1]]"},
		{"as far apart as the skew", 10 * time.Millisecond, []string{"210 effect a"}, []string{"200 effect b"}, "violated [[p:4 p:7 second:1 one:1]]"},
		{"within the skew", 11 * time.Millisecond, []string{"210 effect a"}, []string{"200 effect b"}, "held []"},
		{"a tie", 0, []string{"200 effect b"}, []string{"200 effect a"}, "held []"},
		{"line order beats the clock", time.Hour, []string{"210 effect b", "200 effect a"}, []string{"300 drained"}, "violated [[p:4 p:7 one:1 one:2]]"},
		{"a repeat needs no order", time.Hour, []string{"200 effect a", "201 effect b"}, []string{"", "202 effect a"}, "violated [[one:1 second:2]]"},
		{"lost", 0, []string{"200 effect a"}, []string{"300 drained"}, "violated [[p:1 p:7 p:8 second:1]]"},
		{"an empty file", 0, []string{"200 effect a", "210 effect b", "300 drained"}, nil, "inconclusive []"},
	} {
		r, err := history.Check(t.Context(), c.skew, timed("one", c.one...), timed("p", publisher...), timed("second", c.two...))
		if err != nil {
			t.Fatal(c.name, err)
		}
		if got := fmt.Sprint(r.Verdict, r.Proofs()); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestMergingNeedsTimes(t *testing.T) {
	for at, want := range map[string]string{
		`null`:                        `b:1: the line has no "time"`,
		`"2026-03-01T12:00:00"`:       "RFC 3339 with a zone",
		`"0001-01-01T00:00:00Z"`:      "over a century",
		`"1970-01-01 00:00:01.5z"`:    "<nil>",
		`"1970-01-01T01:00:00+01:00"`: "<nil>",
	} {
		b := history.Source{Name: "b", Reader: strings.NewReader(`{"op":"drained","time":` + at + "}")}
		if _, err := history.Check(t.Context(), 0, timed("a", "0 subscribe"), b); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", at, err, want)
		}
	}
}

func TestCheckStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := history.Check(ctx, 0, timed("a", "0 subscribe")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// writeRun writes a correct run of five lines for each message.
func writeRun(w io.Writer, messages, keys int) {
	fmt.Fprintln(w, `{"op":"subscribe","sub":"warehouse","topic":"orders"}`)
	for n := range messages {
		fmt.Fprintf(w, `{"op":"publish","id":"evt-%[1]d","key":"%[2]d","topic":"orders","by":"checkout"}
{"op":"confirm","id":"evt-%[1]d"}
{"op":"deliver","id":"evt-%[1]d","sub":"warehouse","by":"w1"}
{"op":"effect","id":"evt-%[1]d","sub":"warehouse"}
{"op":"ack","id":"evt-%[1]d","sub":"warehouse"}
`, n, n%keys)
	}
	fmt.Fprintln(w, `{"op":"drained"}`)
}

func TestLineNumbersDeepInAFile(t *testing.T) {
	var file bytes.Buffer
	writeRun(&file, 10_000, 10)
	file.WriteString("\n" + `{"op":"effect","id":"evt-5000","sub":"warehouse"}`)
	r, err := history.Check(t.Context(), 0, history.Source{Name: "f", Reader: &file})
	if err != nil || fmt.Sprint(r.Proofs()) != "[[f:25005 f:50004]]" {
		t.Errorf("got %v, %v", r.Proofs(), err)
	}
}

// BenchmarkFile times the whole check of a file and, up to a million lines,
// one goroutine that only decodes it with encoding/json.
func BenchmarkFile(b *testing.B) {
	for _, c := range []struct{ lines, keys int }{{1e6, 1}, {1e7, 1}, {1e6, 1e6}, {1e7, 1e6}} {
		b.Run(fmt.Sprintf("lines=%dM/keys=%d", c.lines/1e6, c.keys), func(b *testing.B) {
			file, err := os.Create(filepath.Join(b.TempDir(), "run.jsonl"))
			if err != nil {
				b.Fatal(err)
			}
			defer file.Close()
			w := bufio.NewWriterSize(file, 1<<20)
			writeRun(w, c.lines/5, c.keys)
			if err := w.Flush(); err != nil {
				b.Fatal(err)
			}
			whole := func() io.Reader { return io.NewSectionReader(file, 0, 1<<62) }
			for b.Loop() {
				if r, err := history.Check(b.Context(), 0, history.Source{Reader: whole()}); err != nil || r.Verdict != model.Held {
					b.Fatal(r, err)
				}
			}
			if c.lines > 1e6 {
				return
			}
			start := time.Now()
			for lines := bufio.NewScanner(whole()); lines.Scan(); {
				var e struct{ Op, ID, Key, Topic, Sub, By string }
				if err := json.Unmarshal(lines.Bytes(), &e); err != nil {
					b.Fatal(err)
				}
			}
			baseline := time.Since(start)
			b.ReportMetric(baseline.Seconds()*1000, "json-ms")
			b.ReportMetric(float64(baseline)*float64(b.N)/float64(b.Elapsed()), "times-faster")
		})
	}
}
