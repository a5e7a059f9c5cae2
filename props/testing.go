package props

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/model"
)

// test runs c as part of t, and fails t unless the verdict is the one wanted.
// schedules is the default budget.
func (c check[I]) test(t *testing.T, s Search, schedules int) Report {
	t.Helper()
	s, err := s.withEnvironment(schedules)
	if err != nil {
		t.Fatal("ackward:", err)
	}
	cfg, err := s.config(schedules)
	if err != nil {
		t.Fatal("ackward:", err)
	}
	cfg.Tuning = search.TuningOf(t)
	ctx, cancel := beforeDeadline(t)
	defer cancel()

	if s.Script != "" {
		schedule, err := parseScript(s.Script)
		if err != nil {
			t.Fatal("ackward: Script:", err)
		}
		r, err := c.replay(ctx, schedule)
		if err != nil {
			r.Reason = "Script: " + err.Error()
		}
		conclude(t, s, r, nil)
		return r
	}

	var k *keeper
	var doubts []string
	if s.Expect == "" && !s.ReportOnly {
		k = &keeper{t: t}
		c.found = func(r Report) { k.keep(r) }
		var failed *Report
		if failed, doubts = c.replaySaved(ctx, savedDir(t)); failed != nil {
			conclude(t, s, *failed, k)
			return *failed
		}
	}
	r := c.search(ctx, cfg)
	if len(doubts) > 0 && r.Verdict == model.Held {
		r.Verdict, r.Reason = model.Inconclusive, "the search found nothing, but "+strings.Join(doubts, "\n  and ")
	}
	conclude(t, s, r, k)
	return r
}

var unsafeInPath = regexp.MustCompile(`[^\pL\pN_/-]`)

func savedDir(t *testing.T) string {
	return filepath.Join("testdata", "ackward", filepath.FromSlash(unsafeInPath.ReplaceAllString(t.Name(), "_")))
}

// replaySaved returns the report of the first schedule in dir that fails
// again, and a complaint about each that does not pass.
func (c check[I]) replaySaved(ctx context.Context, dir string) (failed *Report, doubts []string) {
	for _, path := range filesIn(dir) {
		if !strings.HasSuffix(path, scheduleSuffix) {
			continue
		}
		schedule, err := readSchedule(path)
		if err == nil && schedule.Target != c.target {
			continue // another check of the same test saved it
		}
		var r Report
		if err == nil {
			r, err = c.replay(ctx, schedule)
		}
		switch {
		case r.Verdict == model.Violated:
			r.savedAs = strings.TrimSuffix(path, scheduleSuffix)
			return &r, nil
		case err != nil:
			doubts = append(doubts, fmt.Sprintf("the saved schedule %s tests nothing any more, so delete it: %v", path, err))
		case r.Verdict != model.Held:
			doubts = append(doubts, fmt.Sprintf("the saved schedule %s has no verdict: %s", path, r.Reason))
		}
	}
	return nil, doubts
}

func readSchedule(path string) (chaos.Schedule, error) {
	f, err := os.Open(path)
	if err != nil {
		return chaos.Schedule{}, err
	}
	defer f.Close()
	return chaos.ReadSchedule(f)
}

// conclude passes or fails t. k is nil if nothing is to be saved.
func conclude(t *testing.T, s Search, r Report, k *keeper) {
	t.Helper()
	found := r.Verdict == model.Violated
	switch {
	case s.ReportOnly:
	case s.Expect == "" && r.Verdict == model.Held, found && r.Violations[0].Kind == s.Expect:
		t.Logf("\n%s", r)
	case s.Expect != "":
		t.Errorf("expected a violation of kind %s, but got:\n%s", s.Expect, r)
	case found && k != nil:
		t.Error(k.keep(r))
	default:
		t.Errorf("\n%s", r)
	}
}

// whereSaved returns the lines that lead to the evidence of a failure.
func whereSaved(t *testing.T, r Report, base string, err error) string {
	if err != nil {
		return fmt.Sprintf("  The evidence could not be saved: %v\n", err)
	}
	if r.Schedule == "" {
		return fmt.Sprintf("  History: %s.jsonl\n  Picture: %[1]s.html\n", base)
	}
	var pattern []string
	for part := range strings.SplitSeq(t.Name(), "/") {
		pattern = append(pattern, strings.ReplaceAll(regexp.QuoteMeta(part), "'", `'\''`)+"$")
	}
	return fmt.Sprintf("  Replay: go test -run '%s'   (saved in %s%c)\n  Picture: %s.html\n",
		strings.Join(pattern, "/"), savedDir(t), filepath.Separator, base)
}
