package zoo

import (
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

var (
	seeds    = flag.Int("seeds", 0, "seeds for each bug; 0 is a quick check, with one seed, short searches of the twins and no baseline")
	twins    = flag.Int("twins", 3, "seeds for each twin, at most -seeds; they get the full budget from 20 seeds on")
	baseline = flag.Int("baseline", 15, "seeds for each fault rate of the baseline, at most -seeds; 0 leaves it out")
	stories  = flag.Int("stories", math.MaxInt, "seeds on which the failure is shrunk and its story judged, which takes most of the time")
	lanes    = flag.String("lanes", "", "all, sweeps or storms, to measure what each is worth; stories are then left out")
)

const (
	quickTwinSchedules = 60
	quickTwinShard     = "1/16"
	shortTwinSchedules = 1000
	baselineSchedules  = 20_000
	manySeeds          = 20
	storySlack         = 2
)

var lanesByName = map[string]search.Lanes{"sweeps": search.SweepsFirst, "storms": search.StormsOnly}

// The rate that is most often the best comes first, so that the others are given up sooner.
var baselineRates = []float64{0.3, 0.1, 0.03, 0.6}

// A row is what was measured for one bug.
type row struct {
	Bug
	found, tried, timed, accused int
	schedules                    []int
	took                         time.Duration
	story                        int
	baseline                     int
	rate                         float64
}

func TestDetection(t *testing.T) {
	var rows []*row
	t.Cleanup(func() { printTable(rows) }) // once the parallel rows are done
	for _, bug := range All() {
		t.Run(fmt.Sprintf("%02d", bug.Number), func(t *testing.T) {
			if *seeds == 0 && bug.Number%3 != 1 {
				sqltest.SkipUnderRace(t)
			}
			r := &row{Bug: bug}
			// The quick check leaves out the bugs that take hundreds of schedules.
			sought := *seeds > 0 || bug.Number <= 44
			if sought {
				rows = append(rows, r)
			}
			t.Parallel()
			if sought {
				r.measureBug(t)
			}
			r.measureTwin(t)
			r.measureBaseline(t)
		})
	}
}

func printTable(rows []*row) {
	found, accused := 0, 0
	fmt.Println("| Bug | Kind | Found | Median schedules | Baseline (rate) | Time | Story (shortest) |\n|---|---|---|---|---|---|---|")
	for _, r := range rows {
		fmt.Println(r)
		if r.reliable() {
			found++
		}
		accused += r.accused
	}
	fmt.Printf("found %d of %d, false alarms %d\n", found, len(rows), accused)
}

func (r *row) reliable() bool { return r.tried > 0 && 100*r.found >= 99*r.tried }

// isNamedBy allows for bug 93, whose message is lost unless later traffic brings it back.
func (r *row) isNamedBy(kind model.Kind) bool {
	return kind == r.Kind || r.Number == 93 && kind == model.Lost
}

func (r *row) measureBug(t *testing.T) {
	// The race detector makes shrinking too slow for a quick check of every bug.
	noStories := *lanes != "" || *seeds == 0 && sqltest.UnderRace() && !slices.Contains([]int{1, 31, 34, 37}, r.Number)
	var last string
	tooLong := 0
	for seed := range uint64(max(*seeds, 1)) {
		storyless := noStories || int(seed) >= *stories
		search.Tune(t, search.Tuning{Lanes: lanesByName[*lanes], KeepAsFound: storyless})
		start := time.Now()
		report := r.Check(t, true, props.Search{Seed: seed, ReportOnly: true})
		if !storyless || noStories {
			r.took += time.Since(start)
			r.timed++
		}
		r.tried++
		if report.Verdict != model.Violated || !storyless && !r.isNamedBy(report.Violations[0].Kind) {
			t.Logf("seed %d did not find %s:\n%s", seed, r.Kind, report)
			r.schedules = append(r.schedules, math.MaxInt)
			continue
		}
		r.found++
		r.schedules = append(r.schedules, report.Schedules)
		if storyless {
			continue
		}
		steps := storySteps(report.Story)
		if r.story = max(r.story, steps); steps > r.Shortest+storySlack {
			tooLong++
			t.Logf("seed %d took %d steps to tell what %d can:\n%s%s", seed, steps, r.Shortest, report, report.Schedule)
		}
		for line := range strings.Lines(report.Schedule) {
			if m, err := chaos.ParseMove(strings.TrimSpace(line)); err == nil && m.Fault != chaos.Pause && !strings.Contains(report.Story, m.Fault.Phrase()) {
				t.Errorf("seed %d needs %s, which its story leaves out:\n%s", seed, m, report.Story)
			}
		}
		if steps < r.Shortest {
			t.Logf("seed %d beat the shortest story known, with %d steps:\n%s", seed, steps, report.Schedule)
		}
		if last == "" {
			t.Logf("%s\n%s%s", r.Mechanism, report, report.Schedule)
			r.replay(t, report, min(100, max(3, *seeds)))
		} else if report.Schedule != last {
			r.replay(t, report, 1)
		}
		last = report.Schedule
	}
	// A few seeds cannot tell 99 of 100 from all, so there it takes every seed to fail.
	few := *seeds < manySeeds
	if r.found == 0 || !few && !r.reliable() {
		t.Errorf("found on %d of %d seeds", r.found, r.tried)
	}
	if tooLong > 0 && (!few || tooLong == r.timed) {
		t.Errorf("the story was too long on %d of %d seeds", tooLong, r.timed)
	}
}

func TestEachDeepBugShowsInItsShortestSchedule(t *testing.T) {
	for _, bug := range slices.Concat(deepBugs, blindBugs) {
		t.Run(fmt.Sprint(bug.Number), func(t *testing.T) {
			script, err := os.ReadFile(fmt.Sprintf("testdata/%d.txt", bug.Number))
			if err != nil {
				t.Fatal(err)
			}
			s := props.Search{Script: string(script), ReportOnly: true}
			if r := bug.Check(t, true, s); r.Verdict != model.Violated || r.Violations[0].Kind != bug.Kind || storySteps(r.Story) != bug.Shortest {
				t.Errorf("want %s in %d steps, got\n%s", bug.Kind, bug.Shortest, r)
			}
		})
	}
}

func (r *row) replay(t *testing.T, found props.Report, times int) {
	if found.Schedule == "" {
		t.Errorf("it cannot be replayed:\n%s", found)
		return
	}
	for range times {
		if again := r.Check(t, true, props.Search{Script: found.Schedule, ReportOnly: true}); again.Story != found.Story {
			t.Fatalf("the replay of\n%s%s\ntold\n%s", found.Schedule, found, again)
		}
	}
}

func (r *row) measureTwin(t *testing.T) {
	s := props.Search{ReportOnly: true}
	search.Tune(t, search.Tuning{Lanes: lanesByName[*lanes], Grow: true})
	runs := min(*twins, *seeds)
	if *seeds == 0 {
		s.Schedules, s.Shard, runs = quickTwinSchedules, quickTwinShard, 1
	} else if *seeds < manySeeds {
		s.Schedules = shortTwinSchedules
	}
	for s.Seed = 0; s.Seed < uint64(runs); s.Seed++ {
		if report := r.Check(t, false, s); report.Verdict != model.Held {
			r.accused++
			t.Errorf("the twin did not hold on seed %d:\n%s%s", s.Seed, report, report.Schedule)
		}
	}
}

// measureBaseline finds the median of uniform random scheduling at its best
// fault rate. A rate is given up as soon as it cannot beat the best so far.
func (r *row) measureBaseline(t *testing.T) {
	runs := min(*baseline, *seeds)
	if runs == 0 {
		return
	}
	r.baseline = baselineSchedules + 1
	for _, rate := range baselineRates {
		search.Tune(t, search.Tuning{UniformRate: rate, KeepAsFound: true, SimulatedOnly: true})
		needed := slices.Repeat([]int{math.MaxInt}, runs)
		for seed, missed := 0, 0; seed < runs && 2*missed < runs && r.baseline > 1; seed++ {
			report := r.Check(t, true, props.Search{Seed: uint64(seed), Schedules: r.baseline - 1, ReportOnly: true})
			if report.Verdict == model.Violated {
				needed[seed] = report.Schedules
			} else {
				missed++
			}
		}
		if m := median(needed); m < r.baseline {
			r.baseline, r.rate = m, rate
		}
	}
}

func median(values []int) int {
	if len(values) == 0 {
		return math.MaxInt
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func storySteps(story string) (steps int) {
	for line := range strings.Lines(story) {
		if strings.HasPrefix(strings.TrimLeft(line, " "), fmt.Sprint(steps+1, "  ")) {
			steps++
		}
	}
	return steps
}

func (r *row) String() string {
	ours, theirs := "missed", "not run"
	if m := median(r.schedules); m != math.MaxInt {
		ours = fmt.Sprint(m)
	}
	if r.baseline > baselineSchedules {
		theirs = fmt.Sprint("over ", baselineSchedules)
	} else if r.baseline > 0 {
		theirs = fmt.Sprintf("%d (%g)", r.baseline, r.rate)
	}
	took := (r.took / time.Duration(max(r.timed, 1))).Round(time.Millisecond)
	return fmt.Sprintf("| %d | %s | %d/%d | %s | %s | %v | %d (%d) |", r.Number, r.Kind, r.found, r.tried, ours, theirs, took, r.story, r.Shortest)
}
