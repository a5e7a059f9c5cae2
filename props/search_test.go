package props

import (
	"testing"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

func TestTheEnvironmentSuitsEveryCheck(t *testing.T) {
	t.Setenv("ACKWARD_SCHEDULES", "30000")
	t.Setenv("ACKWARD_SHARD", "2/4")
	for budget, want := range map[int]int{9000: 30000, 3000: 30000, 12: 120, 1: 10} {
		if s, err := (Search{}).withEnvironment(budget); err != nil || s.Schedules != want || s.Shard != "2/4" {
			t.Errorf("a default of %d gives %+v, %v; want %d schedules", budget, s, err, want)
		}
	}
	if s, _ := (Search{Expect: model.Lost}).withEnvironment(defaultSchedules); s.Shard != "" {
		t.Errorf("an expected violation is sought in shard %s alone", s.Shard)
	}
}

func TestAScriptNeedsAMove(t *testing.T) {
	if s, err := parseScript("# why\n\nack-lost at a ack 1\n\npause at b ack 1"); err != nil || len(s.Moves) != 2 {
		t.Errorf("got %v, %v", s, err)
	}
	if _, err := parseScript("\n"); err == nil {
		t.Error("an empty script would pass without a fault")
	}
}

func TestSlowCallsAreLeftOutWithStalls(t *testing.T) {
	for left, want := range map[chaos.Fault]chaos.Faults{
		chaos.Stall: chaos.SetOf(chaos.Stall, chaos.CallSlow), chaos.CallSlow: chaos.SetOf(chaos.CallSlow),
	} {
		if cfg, err := (Search{Without: []chaos.Fault{left}}).config(1); err != nil || cfg.Without != want {
			t.Errorf("without %s: got %v, %v", left, cfg.Without, err)
		}
	}
}
