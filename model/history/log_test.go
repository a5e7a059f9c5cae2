package history_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/ackward-dev/ackward/model/history"
)

// timeOf merges a line that has these fields with another file, and returns its time or the error.
func timeOf(t *testing.T, source history.Source, fields string) string {
	source.Name, source.Reader = "log", strings.NewReader(`{"op":"drained",`+fields+"}")
	for line, err := range history.Scan(t.Context(), source, timed("empty")) {
		if err != nil {
			return err.Error()
		}
		return line.Time.UTC().Format(time.RFC3339Nano)
	}
	return "skipped"
}

func TestTheTimesOfLoggers(t *testing.T) {
	for _, c := range []struct{ logger, fields, fraction string }{
		{"slog", `"time":"2026-03-01T13:00:00.123456789+01:00"`, ".123456789"},
		{"zap", `"ts":1772366400.1234567`, ".1234567"},
		{"zap, ISO 8601", `"ts":"2026-03-01T06:30:00.123-0530"`, ".123"},
		{"zap, milliseconds", `"ts":1772366400123.456`, ".123456"},
		{"zap, nanoseconds", `"ts":1772366400123456789`, ".123456789"},
		{"zap, development", `"T":"2026-03-01T12:00:00.123Z"`, ".123"},
		{"zerolog, seconds", `"time":1772366400`, ""},
		{"zerolog, microseconds", `"time":1772366400123456`, ".123456"},
		{"logrus", `"time":"2026-03-01T07:00:00-05:00"`, ""},
		{"pino", `"time":1772366400123`, ".123"},
		{"bunyan", `"time":"2026-03-01T12:00:00.123Z"`, ".123"},
		{"winston", `"timestamp":"2026-03-01T12:00:00.123Z"`, ".123"},
		{"structlog", `"timestamp":1772366400.123456`, ".123456"},
		{"python-json-logger", `"timestamp":"2026-03-01T12:00:00.123456+00:00"`, ".123456"},
		{"Python, with a zone", `"asctime":"2026-03-01 13:00:00,123+0100"`, ".123"},
		{"Python, both fields", `"asctime":"2026-03-01 13:00:00,123","created":1772366400.123456`, ".123456"},
		{"Logstash", `"@timestamp":"2026-03-01T13:00:00.123+01:00"`, ".123"},
		{"Serilog, compact", `"@t":"2026-03-01T12:00:00.1234567Z"`, ".1234567"},
		{"Serilog", `"Timestamp":"2026-03-01 13:00:00.123 +01:00"`, ".123"},
		{"Go's String", `"time":"2026-03-01 13:00:00.5 +0100 CET m=+0.001"`, ".5"},
		{"Java's ZonedDateTime", `"time":"2026-03-01T13:00:00.5+01:00[Europe/Berlin]"`, ".5"},
		{"PostgreSQL", `"time":"2026-03-01 13:00:00.5+01"`, ".5"},
		{"UTC by name", `"timestamp":"2026/03/01 12:00:00 UTC"`, ""},
		{"an exponent", `"ts":1.7723664005e9`, ".5"},
		{"a quoted number", `"ts":"1772366400123"`, ".123"},
		{"beside a duration", `"ts":1772366400.5,"time":12`, ".5"},
		{"the finer of two", `"ts":1772366400,"timestamp":1772366400123`, ".123"},
		{"the format's own first", `"time":"2026-03-01T12:00:00Z","ts":1500000000`, ""},
	} {
		if got, want := timeOf(t, history.Source{}, c.fields), "2026-03-01T12:00:00"+c.fraction+"Z"; got != want {
			t.Errorf("%s: got %s, want %s", c.logger, got, want)
		}
	}
}

func TestAmbiguousTimes(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		source       history.Source
		fields, want string
	}{
		{history.Source{}, `"asctime":"2026-03-01 13:00:00,123"`, `log:1: "asctime" is "2026-03-01 13:00:00,123", which has no time zone`},
		{history.Source{Zone: berlin}, `"asctime":"2026-03-01 13:00:00,123"`, "2026-03-01T12:00:00.123Z"},
		{history.Source{Zone: berlin}, `"asctime":"2026-10-25 03:00:00"`, "2026-10-25T02:00:00Z"},
		{history.Source{Zone: berlin}, `"asctime":"2026-10-25 02:30:00"`, "twice or never"},
		{history.Source{Zone: berlin}, `"asctime":"2026-03-29 02:30:00"`, "twice or never"},
		{history.Source{Zone: berlin}, `"ts":"2026-03-01T12:00:00+0000"`, "2026-03-01T12:00:00Z"},
		{history.Source{Zone: berlin}, `"time":"2026-03-01 12:00:00 CST"`, "is no time that can be read"},
		{history.Source{Zone: berlin}, `"time":"01/03/2026 12:00:00"`, "is no time that can be read"},
		{history.Source{}, `"ts":"2026-02-30T12:00:00Z"`, "is no time that can be read"},
		{history.Source{}, `"time":12.5`, `"time" is 12.5, which is no date`},
		{history.Source{}, `"time":20260301120000`, "is no date"},
		{history.Source{}, `"ts":1772366400,"timestamp":1500000000`, `"ts" is 1772366400, but "timestamp" is 1500000000; say with --time-field`},
		{history.Source{}, `"ts":1772366400,"timestamp":"2026-03-01 13:00:00"`, "2026-03-01T12:00:00Z"},
		{history.Source{}, `"asctime":"2026-03-01 13:00:00","created":1500000000`, "--time-field"},
		{history.Source{TimeField: "ts"}, `"ts":1772366400,"time":"2020-01-01T00:00:00Z"`, "2026-03-01T12:00:00Z"},
		{history.Source{TimeField: "at"}, `"time":1772366400`, `has no "at"`},
	} {
		if got := timeOf(t, c.source, c.fields); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.fields, got, c.want)
		}
	}
}

// A line that is stamped 12:00:01 by a logger of whole seconds may be later than one of 12:00:01.5.
func TestACoarseTimeProvesNoOrderWithinItsUnit(t *testing.T) {
	const publisher = `{"op":"subscribe","sub":"s","topic":"t","time":1772366400000}
{"op":"publish","id":"a","key":"k","topic":"t","time":1772366400001}
{"op":"confirm","id":"a","time":1772366400002}
{"op":"publish","id":"b","key":"k","topic":"t","time":1772366400003}
{"op":"effect","id":"a","sub":"s","time":1772366402500}`
	for at, want := range map[string]string{
		`1772366402`:                 "held 1",
		`"2026-03-01T12:00:02Z"`:     "held 1",
		`1772366401`:                 "violated 0",
		`1772366402.000`:             "violated 0",
		`"2026-03-01T12:00:02.499Z"`: "violated 0",
	} {
		r, err := history.Check(t.Context(), 0, history.Source{Reader: strings.NewReader(publisher)},
			history.Source{Reader: strings.NewReader(`{"op":"effect","id":"b","sub":"s","time":` + at + "}")})
		if err != nil || fmt.Sprint(r.Verdict, " ", r.Unproven) != want {
			t.Errorf("%s: got %+v, %v, want %s", at, r, err, want)
		}
	}
}

func TestSkippedLinesAreCountedAndKeepTheirNumbers(t *testing.T) {
	const others = `{"level":"info","msg":"tick"}
{"op":"query","id":"request-1"}
java.lang.IllegalStateException: no "stock"
	at main.run({0x1, 0x2})

`
	const effect = `{"op":"effect","id":1,"sub":"s"}` + "\n"
	log := `{"op":"publish","id":1,"topic":"t"}` + "\n" + effect + strings.Repeat(others, 3000) + effect + others
	r, err := history.Check(t.Context(), 0, history.Source{Name: "f", Reader: strings.NewReader(log), SkipOps: []string{"query", "effect"}, SkipText: true})
	if err != nil || r.Skipped != 4*3001 || fmt.Sprint(r.Proofs()) != "[[f:2 f:15003]]" {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestNoPieceOfAnEventIsSkippedAsText(t *testing.T) {
	const event = `{"level":"info","op":"effect","id":1,"sub":"s"}`
	lines := []string{"web-1 | " + event, event + " done", "\x00\x00\x00"}
	for cut := 1; cut < len(event); cut++ {
		lines = append(lines, event[:cut], event[cut:], event[:cut]+"panic: oh", "panic: oh"+event[cut:])
	}
	for _, line := range lines {
		if _, err := history.Check(t.Context(), 0, history.Source{Reader: strings.NewReader(line), SkipText: true}); err == nil {
			t.Errorf("%q was skipped", line)
		}
	}
}
