package props

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/model"
)

// Search says how hard to look. The zero value suits a test.
//
// In a test, three environment variables override it, so that a longer run
// needs no change of code: ACKWARD_SCHEDULES, ACKWARD_SEED (a number, or
// "random") and ACKWARD_SHARD.
type Search struct {
	// Seed picks the random schedules. The same seed and budget run the same ones.
	Seed uint64
	// Schedules is the budget. 0 means 9,000 for a broker, and one run for a broker
	// on a real server. For a service it means 3,000, or 6,000 if it has over
	// 2,000 pairs of moves and no database server, and more if its single moves need
	// them. A service has no verdict on a budget that is too small for those.
	Schedules int
	// For is a budget of time, used in place of Schedules.
	For time.Duration
	// Shard, as "2/4", runs only that part of the search. The parts do not
	// overlap, and each has the whole budget.
	Shard string
	// Without are faults to leave out. Pauses stay. Leaving out [chaos.Stall]
	// leaves out [chaos.CallSlow] too, since two slow calls add up to a stall.
	// chaos.AllFaults.Slice() checks interleavings alone.
	Without []chaos.Fault

	// Script replaces the search by one run, as a regression test. It holds a
	// move on each line, such as "ack-lost at warehouse/1 ack 1", or the whole
	// text of a saved schedule. A move that never comes up fails the test.
	Script string
	// Expect turns the test round: it passes only if a violation of this kind
	// is found. Use it to show that a check can fail. Nothing is saved, and
	// ACKWARD_SHARD is ignored.
	Expect model.Kind
	// ReportOnly leaves the verdict to the caller: the test does not fail, and
	// nothing is saved.
	ReportOnly bool

	// Progress, if set, is told now and then how many schedules have run.
	Progress func(schedules int)
}

const defaultSchedules = 3000

// withEnvironment returns s with the environment's overrides, for a check whose
// default budget is schedules.
func (s Search) withEnvironment(schedules int) (Search, error) {
	if text := os.Getenv("ACKWARD_SCHEDULES"); text != "" {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			return s, fmt.Errorf("ACKWARD_SCHEDULES is %q, not a number above 0", text)
		}
		// A run on a real server takes seconds, so its budget grows in proportion.
		s.Schedules, s.For = max(1, n/max(1, defaultSchedules/schedules)), 0
	}
	if text := os.Getenv("ACKWARD_SEED"); text == "random" {
		s.Seed = uint64(rand.Uint32())
	} else if text != "" {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return s, fmt.Errorf(`ACKWARD_SEED is %q, neither a number nor "random"`, text)
		}
		s.Seed = seed
	}
	if s.Expect == "" { // the one schedule that shows it may be another shard's
		s.Shard = cmp.Or(os.Getenv("ACKWARD_SHARD"), s.Shard)
	}
	return s, nil
}

// config returns the settings of a search whose default budget is schedules.
func (s Search) config(schedules int) (search.Config, error) {
	if s.Schedules < 0 || s.For < 0 {
		return search.Config{}, fmt.Errorf("the budget is negative: Schedules %d, For %v", s.Schedules, s.For)
	}
	shard, err := search.ParseShard(s.Shard)
	cfg := search.Config{Seed: s.Seed, For: s.For, Shard: shard, Without: s.without(), Progress: s.Progress}
	if s.For == 0 {
		cfg.Schedules = cmp.Or(s.Schedules, schedules)
		cfg.Grow = s.Schedules == 0
		cfg.Stretch = s.Schedules == 0 && schedules == defaultSchedules
	}
	return cfg, err
}

func (s Search) without() chaos.Faults {
	without := chaos.SetOf(s.Without...).Intersect(chaos.AllFaults)
	if without.Has(chaos.Stall) {
		without = without.With(chaos.CallSlow)
	}
	if chaos.AllFaults.Minus(without).Len() == 0 {
		return chaos.AllFaults // with those that a seam defines later
	}
	return without
}

// parseScript reads a whole schedule, or bare moves.
func parseScript(script string) (chaos.Schedule, error) {
	if strings.Contains(script, "ackward schedule") {
		return chaos.ReadSchedule(strings.NewReader(script))
	}
	var s chaos.Schedule
	for line := range strings.Lines(script) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		m, err := chaos.ParseMove(line)
		if err != nil {
			return s, err
		}
		s.Moves = append(s.Moves, m)
	}
	if len(s.Moves) == 0 {
		return s, errors.New("the script has no move")
	}
	return s, nil
}
