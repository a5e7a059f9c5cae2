package bench_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

func memory(options broker.Options) bench.Target {
	return bench.Target{
		Name:       "memory",
		Guarantees: model.AllGuarantees &^ (model.SurvivesKill | model.SurvivesPowerLoss),
		Open:       func(context.Context) (model.Broker, error) { return broker.New(options), nil },
	}
}

func disk(tb testing.TB, options broker.Options) bench.Target {
	var dir string
	return bench.Target{
		Name:       "disk",
		Guarantees: model.AllGuarantees,
		Open: func(context.Context) (model.Broker, error) {
			dir = tb.TempDir()
			return broker.Open(dir, options)
		},
		Crash: func(_ context.Context, b model.Broker) (model.Broker, error) {
			if err := b.Close(); err != nil {
				return nil, err
			}
			return broker.Open(dir, options)
		},
	}
}

// measure runs rounds of half a second for as long as -benchtime asks. An op is
// one message, from publish to ack.
func measure(b *testing.B, name string, target func(testing.TB) bench.Target, load bench.Load) {
	b.Run(name, func(b *testing.B) {
		load.For, load.Rounds = 500*time.Millisecond, 1
		var rate, allocs, rounds float64
		for b.Loop() {
			results, err := bench.Run(b.Context(), load, target(b))
			if err != nil {
				b.Fatal(err)
			}
			r := results[0]
			if r.Speed == nil {
				b.Fatal(r.Verdict, r.Notes())
			}
			rate, allocs, rounds = rate+r.MsgsPerSec, allocs+r.AllocsPerMsg, rounds+1
		}
		b.ReportMetric(1e9*rounds/rate, "ns/op")
		b.ReportMetric(rate/rounds, "msgs/s")
		b.ReportMetric(allocs/rounds, "allocs/msg")
	})
}

func inMemory(testing.TB) bench.Target {
	return memory(broker.Options{MaxMessages: 1 << 24, MaxBytes: 1 << 40})
}
func onDisk(tb testing.TB) bench.Target { return disk(tb, broker.Options{}) }

func BenchmarkMemory(b *testing.B) {
	for _, check := range []bench.Check{bench.CheckCount, bench.CheckFull} {
		measure(b, fmt.Sprintf("check=%s/batch=1", check), inMemory, bench.Load{Check: check})
		measure(b, fmt.Sprintf("check=%s/batch=256", check), inMemory, bench.Load{Check: check, Batch: 256})
		measure(b, fmt.Sprintf("check=%s/receive=1", check), inMemory, bench.Load{Check: check, Receive: 1})
	}
}

func BenchmarkDisk(b *testing.B) {
	measure(b, "batch=256", onDisk, bench.Load{Batch: 256})
	measure(b, "publishers=64", onDisk, bench.Load{Publishers: 64})
	measure(b, "lone", onDisk, bench.Load{})
}

// BenchmarkCliffs grows one thing at a time. The cost of a message should not
// grow with it, except that each subscription is one more delivery.
func BenchmarkCliffs(b *testing.B) {
	for _, c := range []struct {
		name string
		load bench.Load
	}{
		{"plain", bench.Load{}},
		{"keys=1", bench.Load{Keys: 1}},
		{"keys=1000000", bench.Load{Keys: 1_000_000}},
		{"skew=1", bench.Load{Skew: 1}},
		{"consumers=1000", bench.Load{Consumers: 1000}},
		{"subscriptions=100", bench.Load{Subscriptions: 100}},
		{"size=1048576", bench.Load{Size: 1 << 20}},
		{"backlog=100000", bench.Load{Backlog: 100_000}},
		{"backlog=10000000", bench.Load{Backlog: 10_000_000}},
	} {
		c.load.Check, c.load.Batch = bench.CheckCount, 256
		measure(b, c.name, inMemory, c.load)
	}
	for _, keys := range []int{1000, 100_000} {
		measure(b, fmt.Sprint("blocked-keys=", keys), func(testing.TB) bench.Target {
			target := inMemory(b)
			target.Open = func(context.Context) (model.Broker, error) {
				return clogged{broker.New(broker.Options{Backoff: time.Hour}), keys}, nil
			}
			return target
		}, bench.Load{Check: bench.CheckCount, Batch: 256})
	}
}

// A clogged broker starts its one subscription with some keys that are stuck
// behind a failed message, and have three more waiting.
type clogged struct {
	model.Broker
	keys int
}

func (b clogged) Subscribe(ctx context.Context, topic, name string) (model.Consumer, error) {
	c, err := b.Broker.Subscribe(ctx, topic, name)
	for i := 0; i < 4*b.keys && err == nil; i++ {
		err = b.Publish(ctx, model.Message{ID: fmt.Sprint(i), Topic: topic, Key: fmt.Sprint("stuck", i%b.keys)})
	}
	ds := make([]model.Delivery, 256)
	for failed, n := 0, 0; failed < b.keys && err == nil; failed += n {
		if n, err = c.Receive(ctx, ds); err == nil {
			err = c.Nack(ctx, ds[:n]...)
		}
	}
	return c, err
}
