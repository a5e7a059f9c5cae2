package props

import (
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/ackward-dev/ackward/internal/brokercheck"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/model"
)

// FuzzBroker lets go test -fuzz choose the workloads and schedules, guided by
// the coverage of the broker's own code. A failure is shrunk and told as
// [CheckBroker] tells it; the fuzzer saves its input.
func FuzzBroker(f *testing.F, b Broker) {
	f.Helper()
	if b.Server != nil {
		f.Fatal("ackward: FuzzBroker needs runs that repeat, and those on a Server do not")
	}
	// rapid skips an input that runs out of bytes, so the corpus starts with long ones.
	for i := range 8 {
		seed := make([]byte, 1024)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(seed) // it never fails
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := b.check(t.Context(), func() engine.Engine { return engine.NewBubble(t) })
		if err != nil {
			t.Fatal("ackward:", err)
		}
		var load brokercheck.Workload
		plan := engine.Plan{Without: b.Search.without()}
		rapid.MakeFuzz(func(t *rapid.T) {
			load = brokercheck.Workloads.Draw(t, "workload")
			seed := rapid.Uint64().Draw(t, "schedule")
			load, plan.Pilot = load.Vary(b.Guarantees, seed), search.NewStorm(seed)
		})(t, data)

		// One schedule need not have a fault or test every guarantee.
		c.finish = nil
		ctx, cancel := beforeDeadline(t)
		defer cancel()
		if r := c.report(search.Once(ctx, c.simulated, load, plan), ""); r.Verdict != model.Held {
			t.Fatalf("\n%s\n%s", r, r.Schedule)
		}
	})
}
