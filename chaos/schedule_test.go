package chaos_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/chaos"
)

var sample = chaos.Schedule{Target: "memory", Input: `{"messages":2}`, Moves: []chaos.Move{
	{Actor: "warehouse/1", Op: chaos.OpAck, Nth: 1, Fault: chaos.AckLost},
	{Actor: "POST /größe \"x\"\n", Op: chaos.OpSync, Nth: 12, Fault: chaos.PowerLoss, Arg: 7},
}}

func TestAScheduleReadsTheSameHoweverItWasSaved(t *testing.T) {
	text := sample.String()
	for name, saved := range map[string]string{
		"as written":       text,
		"CRLF":             strings.ReplaceAll(text, "\n", "\r\n"),
		"byte-order mark":  "\ufeff" + text,
		"no final newline": strings.TrimSpace(text),
		"indented":         "# found on Monday\n\n  " + strings.ReplaceAll(text, "\n", " \n\n\t"),
	} {
		if got, err := chaos.ReadSchedule(strings.NewReader(saved)); err != nil || !reflect.DeepEqual(got, sample) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestABadScheduleNamesItsFault(t *testing.T) {
	const head = "ackward schedule 1\ntarget memory\n"
	for text, want := range map[string]string{
		"":                                 "empty",
		`{"op":"publish"}`:                 "line 1: not a schedule",
		"ackward schedule 2\n":             `format "2" is unknown`,
		head:                               "cut short",
		head + "end\nend":                  "line 4: text after",
		head + "ack-gone at a ack 1\nend":  `line 3: unknown fault "ack-gone"`,
		head + "ack-lost at a akc 1\nend":  `unknown step "akc"`,
		head + "ack-lost at a ack 0\nend":  "is not a move",
		head + strings.Repeat("#", 17<<20): "16 MiB",
	} {
		if _, err := chaos.ReadSchedule(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %q", text, err, want)
		}
	}
}

func TestEveryFaultHasANameOfItsOwnAndAPhrase(t *testing.T) {
	for f := range chaos.AllFaults.Each() {
		var back chaos.Fault
		if err := back.UnmarshalText([]byte(f.String())); err != nil || back != f || f.Phrase() == "" {
			t.Errorf("fault %d, %q: read back as %d (%v), phrase %q", f, f, back, err, f.Phrase())
		}
	}
}

func FuzzReadSchedule(f *testing.F) {
	f.Add(sample.String())
	f.Fuzz(func(t *testing.T, text string) {
		s, err := chaos.ReadSchedule(strings.NewReader(text))
		if err != nil {
			return
		}
		if again, err := chaos.ReadSchedule(strings.NewReader(s.String())); err != nil || !reflect.DeepEqual(again, s) {
			t.Fatalf("%+v was read back as %+v, %v", s, again, err)
		}
	})
}

func ExampleParseMove() {
	m, err := chaos.ParseMove("ack-lost at warehouse/1 ack 1")
	fmt.Println(m.Actor, m.Fault.Phrase(), err)
	// Output: warehouse/1 the ack is lost <nil>
}
