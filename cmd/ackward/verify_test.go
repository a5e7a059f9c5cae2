package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func ackward(ctx context.Context, args ...string) (status exitStatus, stdout, stderr string) {
	var out, errs strings.Builder
	status = run(ctx, args, strings.NewReader(""), &out, &errs)
	return status, out.String(), errs.String()
}

func TestVerifyHoldsAndCountsItsFaults(t *testing.T) {
	status, out, errs := ackward(t.Context(), "verify", "--seed", "3", "--schedules", "800", "--json")
	var got struct {
		Verdict                string
		Violations             []any
		Seed, Schedules, Steps int
		Seconds                *float64
		Faults                 map[string]int
	}
	if err := json.Unmarshal([]byte(out), &got); err != nil || status != exitHeld || errs != "" {
		t.Fatalf("status %d, %v: %s%s", status, err, out, errs)
	}
	if got.Verdict != "held" || got.Violations == nil || got.Seed != 3 || got.Schedules != 800 || got.Steps < 800 || got.Seconds == nil {
		t.Errorf("got %s", out)
	}
	for _, fault := range []string{"ack-lost", "consumer-crash", "broker-crash"} {
		if got.Faults[fault] == 0 {
			t.Errorf("%s never fired: %s", fault, out)
		}
	}
}

func TestOnlyTheDiskTargetClaimsPowerLoss(t *testing.T) {
	for broker, want := range map[string]model.Verdict{"memory": model.Inconclusive, "disk": model.Held} {
		_, out, _ := ackward(t.Context(), "verify", "--broker", broker, "--seed", "1", "--schedules", "800", "--json")
		var r props.Report
		if err := json.Unmarshal([]byte(out), &r); err != nil {
			t.Fatal(err)
		}
		got := map[string]model.Verdict{}
		for _, g := range r.Guarantees {
			got[g.Name] = g.Verdict
		}
		if got["survives a kill"] != model.Held || got["survives power loss"] != want {
			t.Errorf("%s: %v", broker, got)
		}
	}
}

func TestAnInterruptedVerifyIsInconclusive(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if status, out, _ := ackward(ctx, "verify"); status != exitInconclusive || !strings.Contains(out, "interrupted") {
		t.Errorf("status %d: %s", status, out)
	}
}

// Schedules of every released format stay in testdata/schedules.
func TestReplayTellsASavedSchedule(t *testing.T) {
	page := filepath.Join(t.TempDir(), "story.html")
	status, out, errs := ackward(t.Context(), "replay", "testdata/schedules/lost-ack.schedule", "--html", page)
	if status != exitHeld || !strings.Contains(out, "✗ the ack is lost") || !strings.Contains(out, "receives evt-1 again") {
		t.Errorf("status %d: %s%s", status, out, errs)
	}
	if html, err := os.ReadFile(page); err != nil || !strings.Contains(string(html), "the ack is lost") {
		t.Errorf("the page lacks the fault (%v)", err)
	}
}

func TestBadUseOfVerifyOrReplayGivesOneLine(t *testing.T) {
	saved, err := os.ReadFile("testdata/schedules/lost-ack.schedule")
	if err != nil {
		t.Fatal(err)
	}
	replay := func(old, changed string) []string {
		path := filepath.Join(t.TempDir(), "x.schedule")
		if err := os.WriteFile(path, []byte(strings.Replace(string(saved), old, changed, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		return []string{"replay", path}
	}
	own := replay("", "")
	for want, args := range map[string][]string{
		"--out: mkdir":       {"verify", "--for", "1h", "--out", filepath.Join(own[1], "out")},
		"--html: open":       {"verify", "--for", "1h", "--html", filepath.Join(own[1], "page.html")},
		"would overwrite":    append(own, "--html", own[1]),
		"unknown flag":       {"verify", "--speed"},
		"unknown command":    {"verfy"},
		`"tape"`:             {"verify", "--broker", "tape"},
		"above 0":            {"verify", "--schedules", "0"},
		"a duration":         {"verify", "--for", "5"},
		"not both":           {"verify", "--for", "1s", "--schedules", "5"},
		"i/n":                {"verify", "--shard", "5/4"},
		"absent.schedule":    {"replay", "absent.schedule"},
		"cut short":          replay("end", ""),
		"run the test":       replay("memory", "service"),
		"messages 999999999": replay(`"messages":1`, `"messages":999999999`),
		`unknown field "x"`:  replay(`"messages"`, `"x"`),
	} {
		status, out, errs := ackward(t.Context(), args...)
		if status != exitBadInput || out != "" || strings.Count(errs, "\n") != 1 || !strings.Contains(errs, want) {
			t.Errorf("%v: status %d, want one line with %q, got: %s%s", args, status, want, out, errs)
		}
	}
	// This mistake alone is followed by a list, of the steps that would do.
	status, _, errs := ackward(t.Context(), replay("ack 1", "ack 9")...)
	if status != exitBadInput || !strings.Contains(errs, "never came up\n") || !strings.Contains(errs, "handle 1, ack 1\n") {
		t.Errorf("a move that never comes up: status %d: %s", status, errs)
	}
}

func TestAMisplacedURLKeepsItsPassword(t *testing.T) {
	const url = `redis://app:sec"ret@db.invalid`
	for _, args := range [][]string{{"verify", url}, {"verify", "--broker", url}, {"bench", "--server=" + url}, {"replay", url}} {
		if status, _, errs := ackward(t.Context(), args...); status != exitBadInput || !strings.Contains(errs, "app:password@db") || strings.Contains(errs, "ret@") {
			t.Errorf("%v: status %d: %s", args, status, errs)
		}
	}
}
