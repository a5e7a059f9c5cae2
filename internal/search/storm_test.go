package search

import (
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

// A ladder breaks only if each of its rungs meets one fault out of twelve. Any
// other, or none, ends the run.
type ladder struct {
	rungs  []chaos.Op
	engine chaos.Engine
}

func (ladder) Sweeps() []int     { return []int{0} }
func (ladder) Draw(uint64) int   { return 0 }
func (ladder) Smaller(int) []int { return nil }
func (l ladder) Close()          { l.engine.Close() }

func (l ladder) NewRunner() Runner[int] { return ladder{l.rungs, chaos.NewCoroutines()} }

func (l ladder) Run(_ int, plan chaos.Plan) Outcome {
	var offer chaos.Faults
	for f := range chaos.Fault(12) {
		offer |= chaos.SetOf(chaos.PublishLost + f)
	}
	result := model.Result{Verdict: model.Held}
	trace := l.engine.Run(plan, func(run *chaos.Run) {
		run.Go("a", func(a *chaos.Actor) {
			for _, op := range l.rungs {
				if f, _ := a.Step(op, offer); f != chaos.PublishLost+chaos.Fault(op)%12 {
					return
				}
			}
			result = model.Result{Verdict: model.Violated, Violations: []model.Violation{{Kind: model.Lost}}}
		})
		run.Until(time.Second, func() bool { return true })
	})
	return Outcome{Trace: trace, Result: result}
}

// Even at a fault rate of 1, chance needs a quarter of a million schedules for five rungs.
func TestStormsClimbFromOneRareSiteToTheNext(t *testing.T) {
	system := ladder{rungs: []chaos.Op{chaos.OpPublish, chaos.OpSQL, chaos.OpCall, chaos.OpCommit, chaos.OpAck}}
	for seed := range uint64(5) {
		cfg := Config{Seed: seed, Schedules: 5000, Tuning: Tuning{KeepAsFound: true}}
		one := Run(t.Context(), system, cfg)
		if cfg.Workers = 3; one.Failure == nil || Run(t.Context(), system, cfg).Schedules != one.Schedules {
			t.Errorf("seed %d: found %v after %d schedules, or not as soon on three workers", seed, one.Failure != nil, one.Schedules)
		}
		if cfg.Tuning.UniformRate = 1; Run(t.Context(), system, cfg).Failure != nil {
			t.Errorf("seed %d: chance found it too", seed)
		}
	}
}
