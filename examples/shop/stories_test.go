package shop_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

var rewrite = flag.Bool("rewrite", false, "write the stories in testdata afresh")

// caught checks a broken service, whose story must be the one in testdata.
func caught(t *testing.T, kind model.Kind, s props.Service) {
	t.Helper()
	s.Search.Expect = kind
	story := props.CheckService(t, s).Story
	path := filepath.Join("testdata", strings.ReplaceAll(t.Name(), "/", "-")+".txt")
	if *rewrite {
		if err := os.WriteFile(path, []byte(story), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil || story != strings.ReplaceAll(string(want), "\r\n", "\n") {
		t.Errorf("the story has changed (%v); if it is better, run with -rewrite. It was:\n%s", err, want)
	}
}

// holds checks a fixed service, on a small budget so that the suite stays
// quick. It is enough for every single move, and ACKWARD_SCHEDULES raises it.
func holds(t *testing.T, s props.Service) {
	t.Helper()
	s.Search.Schedules = max(s.Search.Schedules, 250)
	props.CheckService(t, s)
}
