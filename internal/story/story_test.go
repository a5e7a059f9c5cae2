package story_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/model/history"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the stories in testdata")

// Each file holds a history, a line of dashes, and its first violation's story.
func TestStories(t *testing.T) {
	const divider = "----\n"
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			input, want, _ := strings.Cut(strings.ReplaceAll(string(text), "\r\n", "\n"), divider)
			events, err := history.Read(strings.NewReader(input))
			if err != nil {
				t.Fatal(err)
			}
			got := story.Tell(events, model.Check(events).Violations[0]).String()
			if *rewrite {
				if err := os.WriteFile(path, []byte(input+divider+got), 0o666); err != nil {
					t.Fatal(err)
				}
			} else if got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
}

func TestEveryKindHasARemedy(t *testing.T) {
	for _, kind := range []model.Kind{
		model.Lost, model.DuplicateEffect, model.OutOfOrder, model.Phantom, model.TwoHolders, model.StaleAck, model.AckUndone,
		model.DuplicateMessage, model.Stuck, model.WrongDeadLetter, model.Corrupt, model.NotLinearizable, model.WrongState,
		model.Invariant, model.Panic, model.WrongHeaders, model.Early,
	} {
		if s := story.Tell(nil, model.Violation{Kind: kind}); s.Remedy == "" || strings.ContainsAny(s.Remedy+s.Headline, "\n{") {
			t.Errorf("%s: %+v", kind, s)
		}
	}
}

func TestEscape(t *testing.T) {
	for in, want := range map[string]string{
		`évt "日本" \ �`:     `évt "日本" \ �`,
		"a\x1b[2J\r\n":     `a\x1b[2J\r\n`,
		"\u202e\u009b\xff": `\u202e\u009b\xff`,
	} {
		if got := story.Escape(in); got != want || story.Escape(got) != got {
			t.Errorf("Escape(%q) = %s, want %s", in, got, want)
		}
	}
}

func TestALongRunKeepsItsProofAndNearbyFaults(t *testing.T) {
	h := []model.Event{{Op: model.OpSubscribe, Sub: "s", Topic: "t"}}
	crashes := func(from, to int) {
		for i := from; i < to; i++ {
			h = append(h, model.Event{Op: model.OpCrash, By: fmt.Sprint("w", i)})
		}
	}
	h = append(h, model.Event{Op: model.OpPublish, ID: "a", Topic: "t"}, model.Event{Op: model.OpEffect, ID: "a", Sub: "s"})
	crashes(0, 1500)
	h = append(h, model.Event{Op: model.OpCrash, By: story.Broker})
	crashes(1500, 3000)
	h = append(h, model.Event{Op: model.OpEffect, ID: "a", Sub: "s"})
	crashes(3000, 6000)

	result := model.Check(h)
	picker := story.NewPicker(result.Violations, len(h))
	for _, e := range h {
		picker.Add(e)
	}
	excerpt, _, violations := picker.Excerpt()
	if len(excerpt) > 200 {
		t.Errorf("the excerpt has %d events", len(excerpt))
	}
	for _, s := range []story.Story{story.Tell(h, result.Violations[0]), story.Tell(excerpt, violations[0])} {
		for _, want := range []string{"publishes a", "applies a\n", "broker", "w2999", "applies a again", "left out"} {
			if len(s.Steps) > 40 || !strings.Contains(s.String(), want) {
				t.Fatalf("want at most 40 steps and %q in\n%s", want, s)
			}
		}
	}
}

func TestARunThatNobodyShrankTellsNoFaultsOfOtherMessages(t *testing.T) {
	h := []model.Event{{Op: model.OpSubscribe, Sub: "s", Topic: "t"}, {Op: model.OpPublish, ID: "a", Topic: "t"}}
	for i := range 20 {
		id := fmt.Sprint("other-", i)
		h = append(h, model.Event{Op: model.OpPublish, ID: id, Topic: "t", Note: &model.Note{Fault: "the confirm is lost"}})
	}
	h = append(h,
		model.Event{Op: model.OpDeliver, ID: "a", Sub: "s", Note: &model.Note{Fault: "the delivery is late"}},
		model.Event{Op: model.OpFinding, ID: "a", Sub: "s", Note: &model.Note{Kind: model.WrongDeadLetter, Text: "once too often"}},
		model.Event{Op: model.OpEffect, ID: "a", Sub: "s"},
	)
	s := story.Tell(h, model.Check(h).Violations[0]).String()
	if strings.Contains(s, "other-") || strings.Contains(s, "applies") || !strings.Contains(s, "the delivery is late") {
		t.Errorf("want only what led up to the finding about a, got\n%s", s)
	}
}
