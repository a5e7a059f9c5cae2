package props_test

import (
	"flag"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// BenchmarkVerify runs what `ackward verify` does; an op is a schedule.
func BenchmarkVerify(b *testing.B) {
	for _, name := range []string{"memory", "disk"} {
		b.Run(name, func(b *testing.B) {
			target := ours(name)
			target.Search.Schedules = b.N
			b.ReportAllocs()
			r, err := props.VerifyBroker(b.Context(), target)
			if err != nil || len(r.Violations) > 0 {
				b.Fatal(r, err)
			}
			b.ReportMetric(float64(r.Steps)/r.Seconds, "steps/s")
		})
	}
}

var speed = flag.Duration("speed", 0, "compare the simulation's speed with rapid.SyncTest's, for this long each")

// It is a test because rapid.SyncTest takes no benchmark.
func TestSpeedBesideRapid(t *testing.T) {
	if *speed == 0 {
		t.Skip("it only measures; ask for it with -speed 5s")
	}
	empty, start := 0, time.Now()
	for time.Since(start) < *speed {
		rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, func(t *rapid.T) { empty += emptySteps(t) }) })
	}
	theirs := float64(empty) / time.Since(start).Seconds()
	t.Logf("rapid.SyncTest, empty steps: %.0f a second", theirs)

	defer debug.SetGCPercent(debug.SetGCPercent(800)) // as the command does
	for _, name := range []string{"memory", "disk"} {
		target := ours(name)
		target.Search.For = *speed
		r, err := props.VerifyBroker(t.Context(), target)
		if err != nil || r.Verdict != model.Held {
			t.Fatal(r, err)
		}
		rate := float64(r.Steps) / r.Seconds
		t.Logf("verify --broker %s: %.0f steps and %.0f schedules a second, %.1f times", name, rate, float64(r.Schedules)/r.Seconds, rate/theirs)
	}
}

// emptySteps lets one of four gated goroutines go at each step, to do nothing.
func emptySteps(t *rapid.T) int {
	const steps = 500
	var gates [4]chan struct{}
	for i := range gates {
		gates[i] = make(chan struct{})
		defer close(gates[i])
		go func() {
			for range gates[i] {
				continue
			}
		}()
	}
	next := rapid.IntRange(0, len(gates)-1)
	for range steps {
		gates[next.Draw(t, "actor")] <- struct{}{}
		synctest.Wait()
	}
	return steps
}
