package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/chaos/server"
)

func TestVerifyRefusesBadServerFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"--url redis://127.0.0.1":                     "are for real brokers",
		"--broker redis --server appendonly":          "NAME=VALUE",
		"--broker redis --server port=1":              "stays on loopback",
		"--broker kafka --adapter speed=11":           "choose from backoff",
		"--broker redis --url redis://:hunter2%@host": "must look like redis://",
	} {
		status, out, errs := ackward(t.Context(), strings.Fields("verify "+flags)...)
		if status != exitBadInput || out != "" || !strings.Contains(errs, want) || strings.Count(errs, "\n") != 1 || strings.Contains(errs, "hunter2") {
			t.Errorf("%s: status %d: %s%s", flags, status, out, errs)
		}
	}
}

func TestAnUnsafeServerLeavesItsEvidence(t *testing.T) {
	server.ForTest(t, server.Config{Kind: server.Redis}).Close()
	t.Parallel()
	dir := t.TempDir()
	status, out, errs := ackward(t.Context(), "verify", "--broker", "redis", "--server", "appendonly=no", "--schedules", "5", "--out", dir)
	if status != exitViolated || !strings.Contains(out, "does not promise: survives a kill") {
		t.Fatalf("status %d: %s%s", status, out, errs)
	}
	for _, ending := range []string{"jsonl", "server.log", "html"} {
		if found, _ := filepath.Glob(filepath.Join(dir, "*."+ending)); len(found) != 1 {
			t.Errorf("no .%s was saved", ending)
		}
	}
}
