package search

import (
	"slices"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// A play is a system of no input. cast starts its actors, which call fail to break it.
type play struct {
	cast   func(run *engine.Run, fail func())
	engine engine.Engine
}

func (play) Sweeps() []int     { return []int{0} }
func (play) Draw(uint64) int   { return 0 }
func (play) Smaller(int) []int { return nil }
func (p play) Close()          { p.engine.Close() }

func (p play) NewRunner() Runner[int] { return play{p.cast, engine.NewCoroutines()} }

func (p play) Run(_ int, plan engine.Plan) Outcome {
	result := model.Result{Verdict: model.Held}
	trace := p.engine.Run(plan, func(run *engine.Run) {
		p.cast(run, func() {
			result = model.Result{Verdict: model.Violated, Violations: []model.Violation{{Kind: model.Lost}}}
		})
		run.Until(time.Second, func() bool { return true })
	})
	return Outcome{Trace: trace, Result: result}
}

func solo(act func(a *engine.Actor, fail func())) play {
	return play{cast: func(run *engine.Run, fail func()) { run.Go("a", func(a *engine.Actor) { act(a, fail) }) }}
}

// dozen holds twelve faults from PublishLost on.
var dozen = chaos.SetOf(slices.Collect(chaos.AllFaults.Each())[:12]...)

// climb reports whether each rung has met its one fault out of twelve.
func climb(a *engine.Actor, rungs ...chaos.Op) bool {
	for _, op := range rungs {
		if f, _ := a.Step(op, dozen); f != chaos.PublishLost+chaos.Fault(op)%12 {
			return false
		}
	}
	return true
}

// beatsChance checks that the storms break system within the budget, on any
// number of workers alike, and that chance at this rate does not.
func beatsChance(t *testing.T, system play, budget int, rate float64) {
	t.Helper()
	for seed := range uint64(5) {
		cfg := Config{Seed: seed, Schedules: budget, Tuning: Tuning{Lanes: StormsOnly, KeepAsFound: true}}
		one := Run(t.Context(), system, cfg)
		if cfg.Workers = 3; one.Failure == nil || Run(t.Context(), system, cfg).Schedules != one.Schedules {
			t.Errorf("seed %d: found %v after %d schedules, or not as soon on three workers", seed, one.Failure != nil, one.Schedules)
		}
		if cfg.Tuning.UniformRate = rate; Run(t.Context(), system, cfg).Failure != nil {
			t.Errorf("seed %d: chance found it too", seed)
		}
	}
}

// Even at a fault rate of 1, chance needs a quarter of a million schedules for five rungs.
func TestStormsClimbFromOneRareSiteToTheNext(t *testing.T) {
	beatsChance(t, solo(func(a *engine.Actor, fail func()) {
		if climb(a, chaos.OpPublish, chaos.OpSQL, chaos.OpCall, chaos.OpCommit, chaos.OpAck) {
			fail()
		}
	}), 5000, 1)
}

func TestAPlotHoldsOneActorWhileAnotherIsInRareCode(t *testing.T) {
	beatsChance(t, play{cast: func(run *engine.Run, fail func()) {
		exposed := false
		run.Go("a", func(a *engine.Actor) {
			exposed = true
			a.Step(chaos.OpHandle, chaos.SetOf(chaos.HandlerError))
			exposed = false
		})
		run.Go("b", func(a *engine.Actor) {
			for range 12 {
				a.Step(chaos.OpReceive, chaos.Faults{})
			}
			if !climb(a, chaos.OpSQL) {
				return
			}
			if a.Step(chaos.OpCall, dozen); exposed {
				fail()
			}
		})
	}}, 500, 1)
}

func TestStormsHeedHints(t *testing.T) {
	hinted := func(ripe chaos.Faults) play {
		return solo(func(a *engine.Actor, fail func()) {
			for step := range 40 {
				want := chaos.None
				if step%8 == 7 {
					want = chaos.AckLost
					a.Hint(engine.Hint{Ripe: ripe})
				}
				if f, _ := a.Step(chaos.OpAck, dozen); f != want {
					return
				}
			}
			fail()
		})
	}
	beatsChance(t, hinted(chaos.SetOf(chaos.AckLost)), 500, 0.125)
	if Run(t.Context(), hinted(chaos.Faults{}), Config{Schedules: 500}).Failure != nil {
		t.Error("it was found without the hints too")
	}
}

// Each crash begins the recovery anew, so that to drop one shifts the counts of all later moves.
func TestALoopOfCrashesIsShrunk(t *testing.T) {
	system := solo(func(a *engine.Actor, fail func()) {
		var crashedAt []int
		for step := 0; step < 7; step++ {
			if step == 0 {
				a.Step(chaos.OpServer, chaos.Faults{})
			}
			if f, _ := a.Step(chaos.OpWrite, chaos.SetOf(chaos.BrokerCrash)); f != chaos.None {
				crashedAt, step = append(crashedAt, step), -1
			}
		}
		if n := len(crashedAt); n > 1 && crashedAt[n-2] == 5 && crashedAt[n-1] == 4 {
			fail()
		}
	})
	var moves []chaos.Move
	nth := 0
	for _, step := range []int{6, 3, 6, 6, 2, 3, 6, 3, 3, 6, 6, 2, 6, 3, 6, 6, 5, 4} {
		nth += step + 1
		moves = append(moves, chaos.Move{Actor: "a", Op: chaos.OpWrite, Nth: nth, Fault: chaos.BrokerCrash})
	}
	w := &worker[int]{system: system, runner: system.NewRunner()}
	defer w.runner.Close()
	r := &reducer[int]{ctx: t.Context(), shrinking: t.Context(), worker: w, kind: model.Lost, left: 100}
	r.current = r.try(0, moves)
	r.shortest = r.current
	if r.dropMoves(); len(r.current.Moves) != 2 {
		t.Errorf("got %v", r.current.Moves)
	}
}

// A random switch seldom lets one actor take twenty steps in a row, and one long pause opens the window only once.
func TestAnActorIsHeldAtEachOfItsYields(t *testing.T) {
	beatsChance(t, play{cast: func(run *engine.Run, fail func()) {
		taken := 0
		run.Go("a", func(a *engine.Actor) {
			for range 3 {
				before := taken
				if a.Step(chaos.OpYield, chaos.Faults{}); taken < before+15 {
					return
				}
			}
			fail()
		})
		run.Go("b", func(a *engine.Actor) {
			for ; taken < 100; taken++ {
				a.Step(chaos.OpReceive, chaos.Faults{})
			}
		})
	}}, 1000, 0.1)
}

// The hint is too seldom given to be passed over as a common one, and the bug lies behind it.
func TestAHintShutsNoWay(t *testing.T) {
	system := solo(func(a *engine.Actor, fail func()) {
		if f, _ := a.Step(chaos.OpPublish, dozen); f != chaos.PublishLost {
			return
		}
		for range 20 {
			a.Hint(engine.Hint{Ripe: chaos.SetOf(chaos.SyncFailed)})
			if f, _ := a.Step(chaos.OpSync, chaos.SetOf(chaos.SyncFailed)); f != chaos.None {
				return
			}
		}
		fail()
	})
	for seed := range uint64(5) {
		if Run(t.Context(), system, Config{Seed: seed, Schedules: 9000, Tuning: Tuning{Lanes: StormsOnly, KeepAsFound: true}}).Failure == nil {
			t.Errorf("seed %d did not find it", seed)
		}
	}
}
