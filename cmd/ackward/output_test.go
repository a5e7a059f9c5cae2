package main

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func mustRead(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// folderOf makes a folder of files, by name.
func folderOf(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

var pageCommands = map[string]string{
	"check":  "check " + lostAckFile,
	"replay": "replay testdata/schedules/lost-ack.schedule",
	"verify": "verify --seed 1 --schedules 20",
	"bench":  "bench --for 20ms --rounds 1",
	"gate":   "bench gate old new -- --batch 2",
}

func TestNoPageReplacesAFileOfTheUser(t *testing.T) {
	files := map[string]string{
		"a.jsonl": mustRead(t, lostAckFile), "empty.jsonl": "", "baseline.json": "{}",
		"index.html": "<!doctype html>\n<html lang=\"en\">\n<head>\n<title>held: our ackward results</title>",
	}
	dir := folderOf(t, files)
	if err := os.Symlink("a.jsonl", filepath.Join(dir, "link.html")); err != nil {
		t.Skip(err)
	}
	if err := os.Symlink("absent", filepath.Join(dir, "dangling.html")); err != nil {
		t.Fatal(err)
	}
	entries, _ := os.ReadDir(dir)
	for name, command := range pageCommands {
		for _, entry := range entries {
			status, out, errs := ackward(t.Context(), append(strings.Fields(command), "--html", filepath.Join(dir, entry.Name()))...)
			if status != exitBadInput || out != "" || !strings.Contains(errs, "--html") || !strings.Contains(errs, entry.Name()) {
				t.Errorf("%s over %s: status %d: %s%s", name, entry.Name(), status, out, errs)
			}
		}
	}
	left := map[string]string{}
	entries, _ = os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			left[entry.Name()] = mustRead(t, filepath.Join(dir, entry.Name()))
		}
	}
	if !maps.Equal(left, files) {
		t.Errorf("the folder now has %.40q", left)
	}
}

func TestAPageReplacesAnEarlierOne(t *testing.T) {
	dir := folderOf(t, map[string]string{
		"empty.html": "",
		// These are the starts of pages that the first release wrote.
		"history": mustRead(t, "testdata/pages/history.html"), "bench": mustRead(t, "testdata/pages/bench.html"),
	})
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		for _, name := range []string{"check", "bench", "replay", "verify"} {
			before := mustRead(t, path)
			status, _, errs := ackward(t.Context(), append(strings.Fields(pageCommands[name]), "--html", path)...)
			if status == exitBadInput || mustRead(t, path) == before {
				t.Errorf("%s over %s: status %d: %s", name, entry.Name(), status, errs)
			}
		}
	}
	if status, _, errs := ackward(t.Context(), "check", lostAckFile, "--html", os.DevNull); status != exitViolated {
		t.Errorf("status %d: %s", status, errs)
	}
}
