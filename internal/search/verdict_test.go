package search

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// edited is a system whose outcomes pass through a function.
type edited struct {
	System[int]
	sweeps []int
	edit   func(engine.Plan, *Outcome)
}

func (e edited) Sweeps() []int {
	if e.sweeps != nil {
		return e.sweeps
	}
	return e.System.Sweeps()
}

func (e edited) NewRunner() Runner[int] { return editedRunner{e.System.NewRunner(), e.edit} }

type editedRunner struct {
	Runner[int]
	edit func(engine.Plan, *Outcome)
}

func (r editedRunner) Run(n int, plan engine.Plan) Outcome {
	out := r.Runner.Run(n, plan)
	if r.edit != nil {
		r.edit(plan, &out)
	}
	return out
}

func TestTheBudgetThatASearchAsksForIsEnough(t *testing.T) {
	for _, sweeps := range [][]int{{3}, {1, 2, 40}, slices.Repeat([]int{2}, 35)} {
		for _, shard := range []Shard{{}, {0, 3}, {2, 3}} {
			system := edited{System: &toy{}, sweeps: sweeps}
			search := func(cfg Config) Result[int] {
				cfg.EverySingle, cfg.Shard = true, shard
				return Run(t.Context(), system, cfg)
			}
			needs := search(Config{Schedules: 1}).Needs
			if short := search(Config{For: time.Nanosecond}); needs == 0 || short.Needs != needs {
				t.Fatalf("%v, shard %s: needs %d, or %d on a budget of time", sweeps, shard, needs, short.Needs)
			}
			for _, cfg := range []Config{{Schedules: needs}, {Schedules: needs + 7}, {Schedules: 1, Grow: true}} {
				res := search(cfg)
				if !res.Singles.Complete || res.Needs != 0 || !cfg.Grow && res.Schedules != cfg.Schedules {
					t.Errorf("%v, shard %s, budget %d: %+v in %d schedules", sweeps, shard, cfg.Schedules, res.Singles, res.Schedules)
				}
			}
		}
	}
}

func TestABudgetOfTimeGoesToTheSingleMovesFirst(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	system := edited{System: &toy{sweep: 20}, edit: func(plan engine.Plan, _ *Outcome) {
		if _, random := plan.Pilot.(*storm); random {
			cancel()
		}
	}}
	if res := Run(ctx, system, Config{For: time.Hour, EverySingle: true}); !res.Singles.Complete {
		t.Errorf("a storm came after %+v", res.Singles)
	}
}

func TestAFindingSurvivesAnInterruptionAtAnyRun(t *testing.T) {
	for after := 0; after < 300; after += 1 + after/3 {
		ctx, cancel := context.WithCancel(t.Context())
		left := -1
		system := edited{System: breaksOn("AbbbbA"), edit: func(engine.Plan, *Outcome) {
			if left--; left == 0 {
				cancel()
			}
		}}
		var first *Failure[int]
		res := Run(ctx, system, Config{Schedules: 20_000, Found: func(f any) { first, left = f.(*Failure[int]), after+1 }})
		if first == nil || res.Failure == nil || ctx.Err() == nil || !res.Failure.Unfinished {
			t.Fatalf("after %d runs: got %+v, then %+v", after, first, res.Failure)
		}
		cancel()
		for _, f := range []*Failure[int]{first, res.Failure} {
			schedule, _ := f.Schedule("toy")
			if again, _ := Replay(t.Context(), system, schedule); !f.Replays || again.Failure == nil {
				t.Errorf("after %d runs: %s does not replay: %v", after, schedule, again.Err)
			}
		}
	}
}

func TestDeclarationsComeFromTheFailureOrElseFromEveryDoubt(t *testing.T) {
	doubt := func(_ engine.Plan, out *Outcome) {
		switch out.Declare = []string{"always", fmt.Sprint(min(len(out.Moves), 2))}; {
		case len(out.Moves) == 0:
			out.Declare = []string{"of a run that held"}
		case out.Result.Verdict == model.Held:
			out.Result = model.Result{Reason: "unsure"}
		default:
			out.Declare = []string{"of the failure"}
		}
	}
	res := Run(t.Context(), edited{System: &toy{}, edit: doubt}, Config{Schedules: 200})
	if slices.Sort(res.Declare); res.Doubt != "unsure" || !slices.Equal(res.Declare, []string{"1", "2", "always"}) {
		t.Errorf("got %q and %q", res.Doubt, res.Declare)
	}
	res = Run(t.Context(), edited{System: breaksOn("AAA"), edit: doubt}, Config{Schedules: 5000})
	if res.Failure == nil || !slices.Equal(res.Failure.Declare, []string{"of the failure"}) {
		t.Errorf("got %+v", res.Failure)
	}
	fatal := edited{System: &toy{}, edit: func(_ engine.Plan, out *Outcome) {
		*out = Outcome{Fatal: errors.New("no"), Declare: []string{"this"}}
	}}
	replayed, _ := Replay(t.Context(), fatal, chaos.Schedule{})
	for _, res := range []Result[int]{Run(t.Context(), fatal, Config{Schedules: 5}), replayed} {
		if res.Err == nil || !slices.Equal(res.Declare, []string{"this"}) {
			t.Errorf("got %v and %q", res.Err, res.Declare)
		}
	}
}

func TestAMoveThatNeverComesUpListsThoseThatDid(t *testing.T) {
	const faults, pauses = "\n    a: ack 1-3\n    b: ack 1-3", "\n    a: start 1, ack 1-3\n    b: ack 1-3"
	for script, want := range map[string][2]string{
		"ack-lost at c ack 1":                      {"never came up\n", faults},
		"ack-lost at a ack 4":                      {"never came up\n", faults},
		"crash at a ack 2":                         {"did not offer crash, only pause, ack-lost\n", faults},
		"pause at b ack 1":                         {"did not offer pause, only ack-lost\n", pauses},
		"crash at b start 1":                       {"offered no move\n", faults},
		"ack-lost at a ack 1\nack-lost at a ack 1": {"an earlier line", faults},
	} {
		var s chaos.Schedule
		for line := range strings.Lines(script) {
			m, _ := chaos.ParseMove(line)
			s.Moves = append(s.Moves, m)
		}
		res, _ := Replay(t.Context(), &toy{}, s)
		if !errors.Is(res.Err, ErrMisfit) || !strings.Contains(res.Err.Error(), want[0]) || !strings.HasSuffix(res.Err.Error(), want[1]) {
			t.Errorf("%s: got %v, want %q", script, res.Err, want)
		}
	}
	if got := ranges([]int{1, 2, 4, 6, 7, 8, 10, 12, 14, 16}); got != "1-2 4 6-8 10 12 14 ..." {
		t.Errorf("got %s", got)
	}
}

func TestTheSearchTreatsADefinedFaultLikeAnyAndIgnoresOneNotOffered(t *testing.T) {
	var offer chaos.Faults
	var needed chaos.Fault
	for i := range 70 {
		needed = chaos.NewFault(fmt.Sprint("offered-", i), "it fails", chaos.Class(i%5))
		offer = offer.With(needed)
	}
	system := solo(func(a *engine.Actor, fail func()) {
		met := 0
		for range 6 {
			if f, _ := a.Step(chaos.OpCall, offer.With(chaos.CallFailed)); f == needed {
				met++
			}
		}
		if met >= 3 {
			fail()
		}
	})
	search := func() (Stats, []chaos.Move) {
		res := Run(t.Context(), system, Config{Schedules: 5000, Tuning: Tuning{Lanes: StormsOnly, KeepAsFound: true}})
		if res.Failure == nil || res.Fired.Of(needed) < 3 || res.Offered.Len() != 71 {
			t.Fatalf("got %+v", res)
		}
		return res.Stats, res.Failure.Moves
	}
	stats, moves := search()
	for i := range 9 {
		chaos.NewFault(fmt.Sprint("idle-", chaos.AllFaults.Len()), "nobody offers it", chaos.Class(i%5))
	}
	if laterStats, laterMoves := search(); !reflect.DeepEqual(stats, laterStats) || !slices.Equal(moves, laterMoves) {
		t.Errorf("found after %d schedules, and then after %d", stats.Schedules, laterStats.Schedules)
	}
}
