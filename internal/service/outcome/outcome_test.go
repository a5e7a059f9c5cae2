package outcome_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/internal/service/outcome"
)

var (
	kinds   = map[string]outcome.Kind{"state": outcome.State, "message": outcome.Message, "call": outcome.Call, "overwrite": outcome.Overwrite}
	sources = map[string]outcome.Source{
		"entropy": outcome.Entropy, "sequences": outcome.Sequences, "clock": outcome.Clock, "pace": outcome.Pace, "far": outcome.Far,
	}
)

// parse reads a record from each line, as in
//
//	call POST mail.example | +repeatable | +stream a | to=ann | body="two\nlines"
func parse(t *testing.T, text string) (o outcome.Outcome) {
	t.Helper()
	for line := range strings.Lines(text) {
		parts := strings.Split(strings.TrimSpace(line), " | ")
		kind, name, _ := strings.Cut(parts[0], " ")
		r := outcome.Record{Kind: kinds[kind], Name: name}
		for _, part := range parts[1:] {
			flags := map[string]*bool{"+repeatable": &r.Repeatable, "+optional": &r.Optional, "+spare": &r.Spare, "+superseded": &r.Superseded, "+late": &r.Late}
			name, value, _ := strings.Cut(part, "=")
			if unquoted, err := strconv.Unquote(value); err == nil {
				value = unquoted
			}
			if stream, ok := strings.CutPrefix(part, "+stream "); ok {
				r.Stream = stream
			} else if flags[part] != nil {
				*flags[part] = true
			} else if err := r.Add(name, value); err != nil {
				t.Fatal(err)
			}
		}
		o = append(o, r)
	}
	return o
}

// A fixture has a base, its samples under the names of their sources, and perhaps
// paths to ignore. Then each outcome under "got" is followed by how it differs.
func TestFixtures(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal(files, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			var base, got outcome.Outcome
			var samples []outcome.Sample
			var rules outcome.Rules
			for _, section := range strings.Split(string(text), "\n-- ")[1:] {
				title, body, _ := strings.Cut(section, "\n")
				switch body = strings.TrimSpace(body); title {
				case "base":
					base = parse(t, body)
				case "ignore":
					rules.Ignore = strings.Split(body, "\n")
				case "got":
					got = parse(t, body)
				case "fits", "differs":
					p, err := outcome.Learn(base, samples, &rules)
					if err != nil {
						t.Fatal(err)
					}
					d := p.Compare(got)
					if lines := strings.Join(d.Lines("at first"), "\n"); lines != body || d.OK() != (title == "fits") {
						t.Errorf("%v\ngot:  %s\nwant: %s", got, cmp.Or(lines, "fits"), cmp.Or(body, "fits"))
					}
				default:
					samples = append(samples, outcome.Sample{Outcome: parse(t, body), Source: sources[title]})
				}
			}
		})
	}
}

func TestATrialTellsHowAValueIsDrawn(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	number := func(from, n int) func() string { return func() string { return strconv.Itoa(from + rng.IntN(n)) } }
	token := func() string { return fmt.Sprintf("t%015x", rng.Uint64()>>4) }
	for name, c := range map[string]struct {
		own, suspect func() string
		skewed       bool
	}{
		"the same numbers":   {number(0, 1000), number(0, 1000), false},
		"a small delay":      {number(0, 800), number(100, 800), false},
		"the same tokens":    {token, token, false},
		"a sum of two":       {number(1, 50), func() string { return strconv.Itoa(2 + rng.IntN(50) + rng.IntN(50)) }, true},
		"two tokens":         {token, func() string { return token() + token() }, true},
		"a constant between": {number(0, 1e6), func() string { return "500000" }, true},
	} {
		for range 20 {
			row := func(value func() string) outcome.Outcome {
				return outcome.Outcome{{Name: "t", Fields: []outcome.Field{{Name: "v", Value: value()}}}}
			}
			var samples []outcome.Sample
			for range 5 {
				samples = append(samples, outcome.Sample{Outcome: row(c.own), Source: outcome.Entropy})
			}
			p, err := outcome.Learn(row(c.own), samples, &outcome.Rules{})
			if err != nil {
				t.Fatal(err)
			}
			// A search tries a bug on many schedules, so a trial may miss it now and then.
			skewed := false
			for try := 0; try < 3 && !skewed; try++ {
				var result *outcome.Diff
				for trial := p.Compare(row(c.suspect)).NewTrial(); result == nil; {
					result = trial.Add(p.Compare(row(c.suspect)), p.Compare(row(c.own)))
				}
				skewed = result.Skewed()
			}
			if skewed != c.skewed {
				t.Errorf("%s: skewed is %t", name, skewed)
			}
		}
	}
}
