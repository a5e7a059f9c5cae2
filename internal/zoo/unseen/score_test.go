package unseen

import (
	"flag"
	"fmt"
	"sync"
	"testing"

	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

var score = flag.Bool("score", false, "give every service the default budget, try the correct ones without their declarations too, and print the score")

const (
	quickSchedules = 60
	quickShard     = "1/16"
)

func check(t *testing.T, p Pair, broken, declared bool) props.Report {
	t.Helper()
	s := p.Service(broken)
	if declared && p.Declare != nil {
		p.Declare(&s)
	}
	s.Search = props.Search{Seed: 1, ReportOnly: true}
	if !*score {
		search.Tune(t, search.Tuning{Grow: true, KeepAsFound: true})
		if !broken {
			s.Search.Schedules, s.Search.Shard = quickSchedules, quickShard
		}
	}
	return props.CheckService(t, s)
}

func TestVerdicts(t *testing.T) {
	sqltest.SkipUnderRace(t)
	var mu sync.Mutex
	counts := map[string]int{}
	count := func(twin string, r props.Report) {
		mu.Lock()
		defer mu.Unlock()
		counts[fmt.Sprint(twin, ", ", r.Verdict)]++
	}
	if *score {
		t.Cleanup(func() { fmt.Println(counts) }) // once the parallel pairs are done
	}
	for _, p := range Pairs {
		t.Run(p.Name, func(t *testing.T) {
			t.Parallel()
			r := check(t, p, true, true)
			if count("broken", r); r.Verdict != model.Violated {
				t.Errorf("the broken twin was not caught (%s):\n%s", p.Mistake, r)
			} else {
				t.Logf("%s:\n%s", p.Mistake, r)
			}
			r = check(t, p, false, true)
			if count("correct", r); r.Verdict != model.Held {
				t.Errorf("the correct twin did not hold:\n%s%s", r, r.Schedule)
			}
			if p.Declare == nil {
				return
			}
			r = check(t, p, true, false)
			if count("broken without its declaration", r); r.Verdict == model.Held {
				t.Errorf("the broken twin held without its declaration (%s):\n%s", p.Mistake, r)
			}
			if *score {
				r = check(t, p, false, false)
				count("correct without its declaration", r)
				t.Logf("without its declaration:\n%s", r)
			}
		})
	}
}
