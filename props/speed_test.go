package props_test

import (
	"testing"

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
