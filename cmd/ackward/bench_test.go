package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/model"
)

func TestBenchSideBySide(t *testing.T) {
	data, page := t.TempDir(), filepath.Join(t.TempDir(), "bench.html")
	status, out, errs := ackward(t.Context(), "bench", "--broker", "memory,disk", "--batch", "16", "--for", "100ms", "--rounds", "2",
		"--dir", data, "--html", page, "--json")
	var got struct {
		Verdict    string
		Violations []any
		Rate       float64 `json:"msgs_per_sec"`
		Results    []struct{ Broker, Durability string }
	}
	if err := json.Unmarshal([]byte(out), &got); err != nil || status != exitHeld || errs != "" {
		t.Fatalf("status %d, %v: %s%s", status, err, out, errs)
	}
	if got.Verdict != "held" || got.Violations == nil || got.Rate <= 0 || len(got.Results) != 2 || !strings.Contains(got.Results[1].Durability, "synced") {
		t.Errorf("got %+v", got)
	}
	if html, err := os.ReadFile(page); err != nil || !strings.Contains(string(html), "Latency by percentile") {
		t.Errorf("the page has no chart: %v", err)
	}
	if left, _ := os.ReadDir(data); len(left) > 0 {
		t.Errorf("%s was left behind", left[0].Name())
	}
}

func TestBenchSaysWhatACountLeavesOut(t *testing.T) {
	status, out, errs := ackward(t.Context(), "bench", "--check", "count", "--for", "20ms", "--rounds", "1")
	if status != exitHeld || !strings.Contains(out, "not checked: repeats after an ack, per-key order, content") {
		t.Fatalf("status %d: %s%s", status, out, errs)
	}
}

func TestBenchInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	status, out, errs := ackward(ctx, "bench", "--json")
	if status != exitInconclusive || !strings.Contains(out, "interrupted") || strings.Contains(out, "msgs_per_sec") {
		t.Fatalf("status %d: %s%s", status, out, errs)
	}
}

func TestBenchRefusesInOneLine(t *testing.T) {
	for args, want := range map[string]string{
		"--batch 0":                     "--batch",
		"--for 0":                       "--for",
		"--size -1":                     "negative",
		"--publishers 1000000":          "publishers is 1000000",
		"--check some":                  "want full or count",
		"--broker memory,nope":          `unknown broker "nope"`,
		"--broker=":                     "no broker",
		"--broker disk,redis --url x":   "single --broker",
		"--kill":                        "cannot be killed",
		"--sweep --rate 1000":           "sets its own rates",
		"--json --benchstat":            "choose one",
		"gate one":                      "OLD and NEW",
		"gate a b --threshold 100":      "percentage",
		"gate a b -- --for=1s":          "before --",
		"gate missing.json other.json":  "missing.json",
		"gate ./no-such-build ./other":  "no-such-build",
		"--broker disk --dir no/such/x": "no",
	} {
		status, out, errs := ackward(t.Context(), strings.Fields("bench "+args)...)
		if status != exitBadInput || out != "" || strings.Count(errs, "\n") != 1 || !strings.Contains(errs, want) {
			t.Errorf("%s: status %d, want %q in: %s%s", args, status, want, out, errs)
		}
	}
}

func savedBench(t *testing.T, cores int, rates ...float64) string {
	t.Helper()
	report := bench.NewReport([]bench.Result{{
		Broker: "memory", Verdict: model.Held, Speed: &bench.Speed{Rounds: rates},
	}})
	report.Machine.Cores += cores
	text, err := json.Marshal(report)
	path := filepath.Join(t.TempDir(), "saved.json")
	if err != nil || os.WriteFile(path, text, 0o666) != nil {
		t.Fatal("cannot save", path, err)
	}
	return path
}

func TestGateStatus(t *testing.T) {
	old := savedBench(t, 0, 100, 101, 102, 103, 104)
	expect := func(want exitStatus, args ...string) {
		t.Helper()
		if status, out, errs := ackward(t.Context(), append([]string{"bench", "gate"}, args...)...); status != want {
			t.Errorf("%v: status %d, want %d: %s%s", args, status, want, out, errs)
		}
	}
	slower := savedBench(t, 0, 75, 76, 77, 78, 79)
	expect(exitHeld, old, old)
	expect(exitViolated, old, slower)
	expect(exitHeld, old, slower, "--threshold", "30")
	expect(exitInconclusive, old, savedBench(t, 0, 1))

	if runtime.GOOS == "windows" {
		return
	}
	program := filepath.Join(t.TempDir(), "build")
	if err := os.WriteFile(program, []byte("#!/bin/sh\nfor last; do :; done\ncat \"$last\"\n"), 0o777); err != nil {
		t.Fatal(err)
	}
	expect(exitViolated, old, program, "--rounds", "9", "--", savedBench(t, 0, 75))
	expect(exitHeld, program, program, "--rounds", "5", "--", savedBench(t, 0, 75))
	expect(exitBadInput, savedBench(t, 1, 100), program, "--", old)
}
