package props

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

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

	if s.Script != "" {
		schedule, err := parseScript(s.Script)
		if err != nil {
			t.Fatal("ackward: Script:", err)
		}
		r, err := c.replay(schedule)
		if err != nil {
			r.Reason = "Script: " + err.Error()
		}
		conclude(t, s, r, false)
		return r
	}

	var misfits []string
	if s.Expect == "" && !s.ReportOnly {
		var failed *Report
		if failed, misfits = c.replaySaved(savedDir(t)); failed != nil {
			conclude(t, s, *failed, true)
			return *failed
		}
	}
	ctx, cancel := beforeDeadline(t)
	defer cancel()
	r := c.search(ctx, cfg)
	if len(misfits) > 0 && r.Verdict == model.Held {
		r.Verdict, r.Reason = model.Inconclusive, "the search found nothing, but "+strings.Join(misfits, "; ")
	}
	conclude(t, s, r, true)
	return r
}

// beforeDeadline ends a search in time to report it, since the test binary
// would otherwise die with nothing but stack traces.
func beforeDeadline(t *testing.T) (context.Context, context.CancelFunc) {
	deadline, ok := t.Deadline()
	if !ok {
		return context.WithCancel(t.Context())
	}
	return context.WithTimeoutCause(t.Context(), time.Until(deadline)*9/10,
		errors.New("the test's time ran out before the budget was spent; raise go test -timeout"))
}

var unsafeInPath = regexp.MustCompile(`[^\pL\pN_/-]`)

func savedDir(t *testing.T) string {
	return filepath.Join("testdata", "ackward", filepath.FromSlash(unsafeInPath.ReplaceAllString(t.Name(), "_")))
}

// replaySaved returns the report of the first schedule in dir that fails
// again, and a complaint about each that no longer tests anything.
func (c check[I]) replaySaved(dir string) (failed *Report, misfits []string) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*"+scheduleSuffix)) // savedDir leaves no character that Glob rejects
	for _, path := range paths {
		schedule, err := readSchedule(path)
		if err == nil && schedule.Target != c.target {
			continue // another check of the same test saved it
		}
		if err == nil {
			var r Report
			if r, err = c.replay(schedule); r.Verdict == model.Violated {
				r.savedAs = strings.TrimSuffix(path, scheduleSuffix)
				return &r, nil
			}
		}
		if err != nil {
			misfits = append(misfits, fmt.Sprintf("the saved schedule %s tests nothing any more (%v): delete it", path, err))
		}
	}
	return nil, misfits
}

func readSchedule(path string) (chaos.Schedule, error) {
	f, err := os.Open(path)
	if err != nil {
		return chaos.Schedule{}, err
	}
	defer f.Close()
	return chaos.ReadSchedule(f)
}

// conclude passes or fails t.
func conclude(t *testing.T, s Search, r Report, save bool) {
	t.Helper()
	found := r.Verdict == model.Violated
	switch {
	case s.ReportOnly:
	case s.Expect == "" && r.Verdict == model.Held, found && r.Violations[0].Kind == s.Expect:
		t.Logf("\n%s", r)
	case s.Expect != "":
		t.Errorf("expected a violation of kind %s, but got:\n%s", s.Expect, r)
	case found && save:
		t.Errorf("\n%s%s", r, saveFor(t, r))
	default:
		t.Errorf("\n%s", r)
	}
}

// saveFor keeps the evidence of a failure, and returns the lines that lead to it.
func saveFor(t *testing.T, r Report) string {
	dir := savedDir(t)
	r.subject = t.Name()
	base, err := r.Save(dir)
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
		strings.Join(pattern, "/"), dir, filepath.Separator, base)
}
