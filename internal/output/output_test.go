package output_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/ackward-dev/ackward/internal/output"
	"github.com/ackward-dev/ackward/internal/report"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/model/history"
)

func TestSaveReplacesOnlyEvidence(t *testing.T) {
	events := []model.Event{{Op: model.OpSubscribe, Sub: "s", Topic: "t"}}
	var written, recorded, page bytes.Buffer
	history.NewRecorder(&recorded).Record(events...)
	if history.Write(&written, events) != nil || report.Write(&page, report.Page{History: events}) != nil {
		t.Fatal("cannot make the samples")
	}
	for _, c := range []struct{ name, ending, old, want string }{
		{"the same schedule", "schedule", "new", "lost"},
		{"an edited schedule", "schedule", "new, with a comment", "lost-2"},
		{"an earlier history", "jsonl", written.String(), "lost"},
		{"a recording", "jsonl", recorded.String(), "lost-2"},
		{"a history of the user", "jsonl", `{"op":"drained"}` + "\n", "lost-2"},
		{"an earlier page", "html", page.String(), "lost"},
		{"a page of the user", "html", "<!doctype html>", "lost-2"},
		{"another log", "server.log", "old", "lost-2"},
		{"a link", "html", "", "lost-2"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "lost."+c.ending)
			if c.old == "" {
				if err := os.Symlink("elsewhere", path); err != nil {
					t.Skip(err)
				}
			} else if err := os.WriteFile(path, []byte(c.old), 0o666); err != nil {
				t.Fatal(err)
			}
			for range 2 { // a second time adds no third copy
				base, err := output.Save(filepath.Join(dir, "lost"), func(string) (map[string][]byte, error) {
					return map[string][]byte{c.ending: []byte("new")}, nil
				})
				if saved, _ := os.ReadFile(base + "." + c.ending); err != nil || filepath.Base(base) != c.want || string(saved) != "new" {
					t.Errorf("saved %q as %s: %v", saved, base, err)
				}
			}
			if old, _ := os.ReadFile(path); c.want != "lost" && string(old) != c.old {
				t.Errorf("the old file now has %q", old)
			}
		})
	}
}
