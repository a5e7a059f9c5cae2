package search

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// A toy has two actors take as many steps as its input says. A run is a word
// with a letter for each step, in capitals where it met a fault.
type toy struct {
	judge func(word string) model.Kind
	sweep int

	mu      sync.Mutex
	planned []string
}

func (t *toy) Sweeps() []int      { return []int{cmp.Or(t.sweep, 3)} }
func (*toy) Draw(seed uint64) int { return 4 + int(seed%8) }

func (*toy) Smaller(n int) []int {
	if n > 1 {
		return []int{n - 1}
	}
	return nil
}

func (t *toy) NewRunner() Runner[int] { return toyRunner{t, engine.NewCoroutines()} }

type toyRunner struct {
	*toy
	engine engine.Engine
}

func (r toyRunner) Close() { r.engine.Close() }

func (r toyRunner) Run(n int, plan engine.Plan) Outcome {
	var seed uint64
	if s, ok := plan.Pilot.(*storm); ok {
		seed = s.start
	}
	r.mu.Lock()
	r.planned = append(r.planned, fmt.Sprint(plan.Moves, seed))
	r.mu.Unlock()
	var word string
	trace := r.engine.Run(plan, func(run *engine.Run) {
		for _, name := range []string{"a", "b"} {
			run.Go(name, func(a *engine.Actor) {
				for range n {
					if f, _ := a.Step(chaos.OpAck, chaos.SetOf(chaos.AckLost)); f != chaos.None {
						word += strings.ToUpper(name)
					} else {
						word += name
					}
					run.Record(model.Event{Op: model.OpStep, By: name, Note: &model.Note{Text: word}})
				}
			})
		}
		run.Until(time.Second, func() bool { return true })
		if r.judge != nil && r.judge(word) != "" {
			run.Record(model.Event{Op: model.OpFinding, Note: &model.Note{Kind: r.judge(word), Text: word}})
		}
	})
	out := Outcome{Trace: trace, Result: model.Check(trace.History)}
	if out.Result.Verdict == model.Inconclusive {
		out.Result.Verdict = model.Held
	}
	return out
}

func breaksOn(part string) *toy {
	return &toy{judge: func(word string) model.Kind {
		if strings.Contains(word, part) {
			return model.Lost
		}
		return ""
	}}
}

func TestACompleteSweepHasRunEveryPairOfFaults(t *testing.T) {
	words := map[string]bool{}
	system := &toy{judge: func(word string) model.Kind { words[word] = true; return "" }}
	res := Run(t.Context(), system, Config{Schedules: 400})
	if !res.Singles.Complete || !res.Pairs.Complete || res.Schedules != 400 {
		t.Fatalf("got %+v and %+v in %d schedules", res.Singles, res.Pairs, res.Schedules)
	}
	for i := range 6 {
		for j := i; j < 6; j++ {
			word := []byte("aaabbb")
			word[i] &^= ' '
			word[j] &^= ' '
			if !words[string(word)] {
				t.Errorf("%s was not run", word)
			}
		}
	}
	if short := Run(t.Context(), system, Config{Schedules: 30}); short.Pairs.Complete {
		t.Errorf("30 schedules claim every pair: %+v", short.Pairs)
	}
}

func TestShardsShareOutTheSweepsWithoutOverlap(t *testing.T) {
	whole := Run(t.Context(), &toy{}, Config{Schedules: 400})
	system, pairs := &toy{}, 0
	for i := range 3 {
		res := Run(t.Context(), system, Config{Schedules: 400, Shard: Shard{i, 3}})
		if pairs += res.Pairs.Run; !res.Pairs.Complete {
			t.Errorf("shard %d: %+v", i, res.Pairs)
		}
	}
	slices.Sort(system.planned)
	// Each shard runs the schedule without moves, to learn the steps.
	if distinct := len(slices.Compact(slices.Clone(system.planned))); distinct != len(system.planned)-2 || pairs != whole.Pairs.Run {
		t.Errorf("%d distinct of %d schedules; %d pairs of %d", distinct, len(system.planned), pairs, whole.Pairs.Run)
	}
}

func TestAFailureIsShrunkToTheMovesAndTheInputThatItNeeds(t *testing.T) {
	for seed := range uint64(10) {
		system := breaksOn("AbbbbA")
		f := Run(t.Context(), system, Config{Seed: seed, Schedules: 20_000}).Failure
		if f == nil || !f.Replays || f.Input != 4 || len(f.Moves) != 3 {
			t.Fatalf("seed %d: got %+v", seed, f)
		}
		schedule, err := f.Schedule("toy")
		if again, _ := Replay(t.Context(), system, schedule); err != nil || again.Failure == nil {
			t.Errorf("seed %d: %s does not replay: %v, %v", seed, schedule, err, again.Err)
		}
	}
}

func TestShrinkingKeepsTheKindOfViolation(t *testing.T) {
	system := &toy{judge: func(word string) model.Kind {
		return [...]model.Kind{"", "", model.Phantom, model.Lost}[min(strings.Count(word, "A"), 3)]
	}}
	plan := engine.Plan{Random: engine.Random{Faults: chaos.AllFaults, FaultRate: 1, MaxFaults: 9}}
	if f := Once(t.Context(), system, 6, plan).Failure; f == nil || f.Result.Violations[0].Kind != model.Lost || len(f.Moves) != 3 {
		t.Errorf("got %+v", f)
	}
}

func TestSweepsGetWhatTheyNeedOnlyIfTheyCanBeCompleted(t *testing.T) {
	system := &toy{sweep: 12}
	whole := Run(t.Context(), system, Config{Schedules: 10_000})
	pairs := whole.Pairs
	if tight := Run(t.Context(), system, Config{Schedules: whole.Singles.Of + 3}).Singles; !tight.Complete {
		t.Errorf("the single moves fit the budget, and got %+v", tight)
	}
	if tight := Run(t.Context(), system, Config{Schedules: pairs.Of * 8 / 5}).Pairs; !pairs.Complete || !tight.Complete {
		t.Errorf("got %+v, and on a tight budget %+v", pairs, tight)
	}
	if short := Run(t.Context(), system, Config{Schedules: pairs.Of}).Pairs; short.Run == 0 || short.Run > pairs.Of/8 {
		t.Errorf("a budget that is too short for all gave them %+v", short)
	}
}

// Other workers may have run every storm.
func TestShrinkingIsTheSameOnAWorkerThatHasRunNothing(t *testing.T) {
	shrink := func(fresh bool) (words []string) {
		system := &toy{judge: func(word string) model.Kind {
			words = append(words, word)
			return breaksOn("AbbbbA").judge(word)
		}}
		coroutines, cfg := engine.NewCoroutines(), Config{Schedules: 20_000}
		defer coroutines.Close()
		w := &worker[int]{system: system, runner: toyRunner{system, coroutines}}
		found := explore(t.Context(), system.Sweeps(), []*worker[int]{w}, cfg).Failure
		if fresh {
			w = &worker[int]{system: system, runner: w.runner}
		}
		reduce(t.Context(), w, cfg, found)
		return words
	}
	if !slices.Equal(shrink(false), shrink(true)) {
		t.Error("it made other runs")
	}
}

type slowToy struct{ *toy }

func (slowToy) Slow() bool { return true }

func TestOnlyABudgetTooSmallForThePairsIsStretched(t *testing.T) {
	for name, c := range map[string]struct {
		system  System[int]
		stretch bool
		want    int
	}{
		"small":     {&toy{sweep: 1}, true, 200},
		"large":     {&toy{sweep: 12}, true, 400},
		"not asked": {&toy{sweep: 12}, false, 200},
		"slow":      {slowToy{&toy{sweep: 12}}, true, 200},
	} {
		if res := Run(t.Context(), c.system, Config{Schedules: 200, Stretch: c.stretch}); res.Schedules != c.want {
			t.Errorf("%s: %d schedules, want %d", name, res.Schedules, c.want)
		}
	}
}
