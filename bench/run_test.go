package bench_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func brief(l bench.Load) bench.Load {
	l.For, l.Rounds = 50*time.Millisecond, 1
	return l
}

func wantHeld(t *testing.T, r bench.Result) {
	t.Helper()
	if r.Verdict != model.Held || r.MsgsPerSec <= 0 || r.Messages == 0 {
		t.Fatalf("got %s %v, want held with a speed", r.Verdict, r.Notes())
	}
}

func TestCorrectBrokerHolds(t *testing.T) {
	for name, load := range map[string]bench.Load{
		"default":      {},
		"crowd":        {Publishers: 5, Consumers: 4, Subscriptions: 3, Batch: 7, Keys: 3},
		"counted":      {Publishers: 3, Consumers: 2, Batch: 256, Check: bench.CheckCount},
		"skewed":       {Skew: 0.99, Batch: 32, Consumers: 2},
		"bare":         {Size: bench.None, Keys: bench.None, Batch: 3},
		"large":        {Size: 1 << 20},
		"working":      {Work: 100 * time.Microsecond, Consumers: 8},
		"paced":        {Rate: 5000, Publishers: 3, Batch: 2},
		"one by one":   {InFlight: 1},
		"narrow crowd": {InFlight: 4, Batch: 4, Publishers: 8},
	} {
		t.Run(name, func(t *testing.T) {
			r := runOne(t, brief(load), memory(broker.Options{}))
			wantHeld(t, r)
			if r.Redeliveries != 0 || r.Errors != 0 {
				t.Errorf("%d redeliveries and %d errors without a fault", r.Redeliveries, r.Errors)
			}
		})
	}
}

func TestTargetsTakeTurns(t *testing.T) {
	var opened string
	targets := []bench.Target{memory(broker.Options{}), memory(broker.Options{})}
	for i, target := range targets {
		targets[i].Open = func(ctx context.Context) (model.Broker, error) {
			opened += "ab"[i : i+1]
			return target.Open(ctx)
		}
	}
	results, err := bench.Run(t.Context(), bench.Load{For: 60 * time.Millisecond, Rounds: 3}, targets...)
	if err != nil || opened != "ababab" || len(results[1].Rounds) != 3 {
		t.Fatalf("opened %q, with the error %v", opened, err)
	}
}

func TestBacklog(t *testing.T) {
	r := runOne(t, bench.Load{Backlog: 10_001, Publishers: 3, Batch: 64, Subscriptions: 2}, memory(broker.Options{}))
	if wantHeld(t, r); r.Messages != 10_001 || r.MaxBacklog != 10_001 || r.FillPerSec <= 0 {
		t.Fatalf("drained %d of a backlog of %d, filled at %v", r.Messages, r.MaxBacklog, r.FillPerSec)
	}
}

func TestLostAcksComeAgain(t *testing.T) {
	load := brief(bench.Load{LoseAcks: 0.2, Batch: 256, InFlight: 256, Consumers: 2})
	r := runOne(t, load, memory(broker.Options{Lease: 20 * time.Millisecond, MaxAttempts: -1}))
	if wantHeld(t, r); r.Redeliveries == 0 {
		t.Fatal("no message came again")
	}
}

func TestDeadLettersAreNotLost(t *testing.T) {
	load := brief(bench.Load{LoseAcks: 0.5, Batch: 64, InFlight: 64, Patience: patience})
	r := runOne(t, load, memory(broker.Options{Lease: 5 * time.Millisecond, MaxAttempts: 1}))
	if r.Verdict != model.Inconclusive {
		t.Fatalf("got %s %v", r.Verdict, r.Notes())
	}
}

func TestKill(t *testing.T) {
	load := brief(bench.Load{Kill: true, Batch: 16, Consumers: 2})
	r := runOne(t, load, disk(t, broker.Options{SegmentSize: 1 << 20}))
	if wantHeld(t, r); r.Restart <= 0 || r.Resume < r.Restart || r.Recovery < r.Resume {
		t.Fatalf("back after %v, and recovered after %v", r.Restart, r.Recovery)
	}
}

// A kill excuses failed calls, and no loss.
func TestKillThatLoses(t *testing.T) {
	t.Parallel()
	target := spoil(func(m []model.Message) []model.Message { return m[1:] }).target(strict | model.SurvivesKill)
	target.Crash = func(_ context.Context, b model.Broker) (model.Broker, error) { return b, nil }
	r := runOne(t, brief(bench.Load{Kill: true, Batch: 2, Patience: patience}), target)
	if r.Verdict != model.Violated || r.Violations[0].Kind != model.Lost {
		t.Fatalf("got %s %v", r.Verdict, r.Notes())
	}
}

// A stall for a quarter of the run delays a quarter of the messages. A closed loop
// would show it as one slow call among hundreds.
func TestOpenLoopShowsAStall(t *testing.T) {
	const stall = 200 * time.Millisecond
	calls := 0
	p := plant{publish: func(ctx context.Context, b model.Broker, msgs []model.Message) error {
		if calls++; calls == 400 {
			time.Sleep(stall)
		}
		return b.Publish(ctx, msgs...)
	}}
	r := runOne(t, bench.Load{Rate: 1000, For: time.Second, Rounds: 1}, p.target(strict))
	wantHeld(t, r)
	// These are lower bounds that the sleep forces, however slow the machine.
	if r.Confirm.P99 < stall/2 || r.EndToEnd.P99 < stall/2 {
		t.Fatalf("p99 is %v to confirm and %v end to end, which hides a stall of %v", r.Confirm.P99, r.EndToEnd.P99, stall)
	}
}

func TestRateThatCannotBeHeld(t *testing.T) {
	p := plant{publish: func(ctx context.Context, b model.Broker, msgs []model.Message) error {
		time.Sleep(time.Millisecond)
		return b.Publish(ctx, msgs...)
	}}
	r := runOne(t, brief(bench.Load{Rate: 200_000}), p.target(strict))
	wantHeld(t, r)
	if r.Limit == bench.LimitNone || r.Unsent == 0 || !strings.Contains(strings.Join(r.Notes(), "\n"), "not sustained") {
		t.Fatalf("the limit is %q with %d unsent: %v", r.Limit, r.Unsent, r.Notes())
	}
}

func TestSweep(t *testing.T) {
	results, err := bench.Sweep(t.Context(), bench.Load{For: 200 * time.Millisecond, Rounds: 1}, memory(broker.Options{}))
	if err != nil || len(results) != 6 {
		t.Fatalf("got %d results and the error %v", len(results), err)
	}
	for i, r := range results[1:] {
		if wantHeld(t, r); r.Load.Rate <= results[i].Load.Rate || r.Load.Rate >= results[0].MsgsPerSec {
			t.Errorf("step %d holds %v of at most %v", i, r.Load.Rate, results[0].MsgsPerSec)
		}
	}
}

func TestInterruption(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	calls := 0
	p := plant{publish: func(ctx context.Context, b model.Broker, msgs []model.Message) error {
		if calls++; calls == 100 {
			cancel()
		}
		return b.Publish(ctx, msgs...)
	}}
	results, err := bench.Run(ctx, bench.Load{For: time.Hour}, p.target(strict), memory(broker.Options{}))
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range results {
		if r.Verdict != model.Inconclusive || r.Reason != "interrupted" || r.Speed != nil {
			t.Errorf("%s: got %s %v", r.Broker, r.Verdict, r.Notes())
		}
	}
}

func TestRefusals(t *testing.T) {
	good := memory(broker.Options{})
	unopened := bench.Target{Name: "down", Open: func(context.Context) (model.Broker, error) { return nil, errors.New("no route") }}
	for want, c := range map[string]struct {
		load   bench.Load
		target bench.Target
	}{
		"batch is -1":             {bench.Load{Batch: -1}, good},
		"rate is NaN":             {bench.Load{Rate: math.NaN()}, good},
		`check is "some"`:         {bench.Load{Check: "some"}, good},
		"no room for a batch":     {bench.Load{Batch: 8, InFlight: 4}, good},
		"fewer than 10 publishes": {bench.Load{Rate: 1}, good},
		"would outlast":           {bench.Load{Work: time.Second, Batch: 256}, good},
		"cannot be killed":        {bench.Load{Kill: true}, good},
		"has no leases":           {bench.Load{LoseAcks: 0.01}, plant{}.target(strict)},
		"down: open: no route":    {bench.Load{}, unopened},
		"the first publish":       {bench.Load{Batch: 8}, memory(broker.Options{MaxMessages: 4})},
	} {
		if _, err := bench.Run(t.Context(), c.load, c.target); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}
