package props_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// The brokers here take their time, as the contract lets them.

// recovering is our broker on disk, with work to do before it opens.
func recovering(work func(context.Context, props.Setup) error) props.Broker {
	b := ours("disk")
	open := b.Open
	b.Open = func(ctx context.Context, s props.Setup) (model.Broker, error) {
		if err := work(ctx, s); err != nil {
			return nil, err
		}
		return open(ctx, s)
	}
	return b
}

// brokerScript is a schedule for one publisher and one consumer, unless the fields say otherwise.
func brokerScript(fields string, moves ...string) props.Search {
	input := `{"messages":1,"publishers":1,"subscriptions":1,"consumers":1,"keys":1,"batch":1,"prefetch":1` + fields + "}"
	return props.Search{ReportOnly: true, Script: "ackward schedule 1\ntarget disk\ninput " + input + "\n" + strings.Join(moves, "\n") + "\nend\n"}
}

func holds(t *testing.T, b props.Broker, s props.Search) {
	t.Helper()
	b.Search = s
	if r := props.CheckBroker(t, b); r.Verdict != model.Held {
		t.Error(r)
	}
}

// Nearly every start meets a fault, and a restart takes no time.
func TestALongRecoveryIsNotCalledStuck(t *testing.T) {
	search.Tune(t, search.Tuning{UniformRate: 0.3, KeepAsFound: true, SimulatedOnly: true})
	holds(t, recovering(func(_ context.Context, s props.Setup) (err error) {
		for i := 0; i < 30 && err == nil; i++ {
			err = s.Disk.SyncDir()
		}
		return err
	}), props.Search{Schedules: 10, ReportOnly: true})
}

func TestManyStepsDoNotUseARunsTimeUp(t *testing.T) {
	holds(t, recovering(func(_ context.Context, s props.Setup) error {
		err := s.Disk.SyncDir()
		for i := 0; i < 20_000 && err == nil; i++ {
			s.Yield()
		}
		return err
	}), brokerScript("", "broker-crash at disk sync 1"))
}

func TestACrashEndsTheContextOfOpen(t *testing.T) {
	holds(t, recovering(func(ctx context.Context, s props.Setup) error {
		for s.Disk.SyncDir() != nil && ctx.Err() == nil {
			_ = s.Clock.Wait(ctx, nil, s.Clock.Now().Add(s.Lease/4))
		}
		return ctx.Err()
	}), brokerScript("", "broker-crash at disk sync 1"))
}

func TestABacklogWaitsForASlowOpen(t *testing.T) {
	b := recovering(func(ctx context.Context, s props.Setup) error {
		return s.Clock.Wait(ctx, nil, s.Clock.Now().Add(5*s.Lease))
	})
	b.Search = brokerScript(`,"backlog":true`, "broker-crash at operator server 1", "power-loss at operator server 2")
	r := props.CheckBroker(t, b)
	if r.Verdict != model.Held || strings.LastIndex(r.Story, chaos.PowerLoss.Phrase()) > strings.Index(r.Story, "receives") {
		t.Errorf("want both crashes before the first delivery:\n%s\n%s", r, r.Story)
	}
}

// A forgetful broker knows an id for so many leases.
type forgetful struct {
	*broker.Broker
	props.Setup
	leases time.Duration
	seen   map[string]time.Time
}

func (f forgetful) Publish(ctx context.Context, msgs ...model.Message) error {
	return f.PublishAfter(ctx, 0, msgs...)
}

func (f forgetful) PublishAfter(ctx context.Context, delay time.Duration, msgs ...model.Message) error {
	for _, m := range msgs {
		if at, ok := f.seen[m.ID]; ok && f.Clock.Now().Sub(at) <= f.leases*f.Lease {
			continue
		}
		if err := f.Broker.PublishAfter(ctx, delay, m); err != nil {
			return err
		}
		f.seen[m.ID] = f.Clock.Now()
	}
	return nil
}

func TestAnIDIsRepeatedWithinSixtyLeases(t *testing.T) {
	sqltest.SkipUnderRace(t)
	search.Tune(t, search.Tuning{KeepAsFound: true, SimulatedOnly: true})
	for leases, want := range map[time.Duration]model.Verdict{60: model.Held, 2: model.Violated} {
		b := props.Broker{Guarantees: inMemory, Open: func(_ context.Context, s props.Setup) (model.Broker, error) {
			options := broker.Options{Clock: s.Clock, Lease: s.Lease, MaxAttempts: s.MaxAttempts, DedupWindow: -1}
			return forgetful{broker.New(options), s, leases, map[string]time.Time{}}, nil
		}}
		b.Search = props.Search{Schedules: 1500, ReportOnly: true}
		if r := props.CheckBroker(t, b); r.Verdict != want {
			t.Errorf("a window of %d leases: %s", leases, r)
		}
	}
}
