package bench_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

// A plant is a real broker with some of its calls replaced.
type plant struct {
	model.Broker
	publish func(context.Context, model.Broker, []model.Message) error
	consume func(model.Consumer) model.Consumer
}

func (p plant) Publish(ctx context.Context, msgs ...model.Message) error {
	if p.publish == nil {
		return p.Broker.Publish(ctx, msgs...)
	}
	return p.publish(ctx, p.Broker, slices.Clone(msgs))
}

func (p plant) Subscribe(ctx context.Context, topic, sub string) (model.Consumer, error) {
	c, err := p.Broker.Subscribe(ctx, topic, sub)
	if err != nil {
		return nil, err
	}
	if p.consume != nil {
		return p.consume(c), nil
	}
	return struct{ model.Consumer }{c}, nil // hides the lease, which the drain would wait out
}

func (p plant) target(guarantees model.Guarantees) bench.Target {
	return bench.Target{Name: "planted", Guarantees: guarantees, Open: func(context.Context) (model.Broker, error) {
		p.Broker = broker.New(broker.Options{DedupWindow: -1})
		return p, nil
	}}
}

// spoil changes the first batch that is published.
func spoil(change func([]model.Message) []model.Message) plant {
	var once sync.Once
	return plant{publish: func(ctx context.Context, b model.Broker, msgs []model.Message) error {
		once.Do(func() { msgs = change(msgs) })
		return b.Publish(ctx, msgs...)
	}}
}

const strict = model.Ordered | model.AcksStick | model.StaleAcksRefused

// patience is for the tests that must wait it out.
const patience = 300 * time.Millisecond

func runOne(t *testing.T, load bench.Load, target bench.Target) bench.Result {
	t.Helper()
	results, err := bench.Run(t.Context(), load, target)
	if err != nil {
		t.Fatal(err)
	}
	r := results[0]
	if (r.Speed != nil) != (r.Verdict == model.Held) {
		t.Fatalf("the verdict is %s, and the speed is %v", r.Verdict, r.Speed)
	}
	return r
}

func TestPlantedBugs(t *testing.T) {
	type batch = []model.Message
	var (
		nothing = func(m batch) batch { return m }
		lose    = func(m batch) batch { return m[1:] }
		hide    = func(m batch) batch { m[1] = m[0]; return m } // as many deliveries as publishes
		repeat  = func(m batch) batch { return append(m, m[0]) }
		swap    = func(m batch) batch { m[0], m[2] = m[2], m[0]; return m }
		invent  = func(m batch) batch { return append(m, model.Message{ID: "stranger", Topic: m[0].Topic}) }
		foresee = func(m batch) batch { m = append(m, m[0]); m[len(m)-1].ID = m[0].ID[:8] + "v0000000"; return m }
		scrawl  = func(m batch) batch { m[0].Payload[0]++; return m }
		garble  = func(m batch) batch { m[0].Payload = m[1].Payload; return m }
	)
	for _, c := range []struct {
		name       string
		change     func(batch) batch
		check      bench.Check
		guarantees model.Guarantees
		want       model.Kind
	}{
		{"no bug", nothing, bench.CheckFull, strict, ""},
		{"no bug, counted", nothing, bench.CheckCount, strict, ""},
		{"loss", lose, bench.CheckFull, strict, model.Lost},
		{"loss, counted", lose, bench.CheckCount, strict, model.Lost},
		{"loss behind a duplicate", hide, bench.CheckFull, model.Ordered, model.Lost},
		{"loss behind a duplicate, counted", hide, bench.CheckCount, strict, model.Lost},
		{"repeat", repeat, bench.CheckFull, strict, model.AckUndone},
		{"repeat where stale acks pass", repeat, bench.CheckFull, model.AcksStick, model.AckUndone},
		{"repeat that is allowed", repeat, bench.CheckFull, model.Ordered, ""},
		{"swap", swap, bench.CheckFull, strict, model.OutOfOrder},
		{"swap that is allowed", swap, bench.CheckFull, strict &^ model.Ordered, ""},
		{"foreign id", invent, bench.CheckFull, strict, model.Phantom},
		{"id from the future, counted", foresee, bench.CheckCount, strict, model.Phantom},
		{"payload changed in place", scrawl, bench.CheckFull, strict, model.Corrupt},
		{"other payload", garble, bench.CheckFull, strict, model.Corrupt},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			load := brief(bench.Load{Batch: 4, Keys: 2, Check: c.check})
			if c.want == model.Lost {
				load.Patience = patience
			}
			r := runOne(t, load, spoil(c.change).target(c.guarantees))
			if c.want == "" {
				wantHeld(t, r)
			} else if r.Verdict != model.Violated || len(r.Violations) != 1 && c.want == model.Lost || r.Violations[0].Kind != c.want {
				t.Fatalf("got %s %v, want a violation of kind %s", r.Verdict, r.Notes(), c.want)
			}
		})
	}
}

func TestReorderingAcrossCalls(t *testing.T) {
	t.Parallel()
	var first []model.Message
	calls := 0
	p := plant{publish: func(ctx context.Context, b model.Broker, msgs []model.Message) error {
		switch calls++; calls {
		case 1:
			first = msgs
			return nil
		case 2:
			msgs = append(msgs, first...)
		}
		return b.Publish(ctx, msgs...)
	}}
	r := runOne(t, brief(bench.Load{Keys: 1}), p.target(strict))
	if r.Verdict != model.Violated || r.Violations[0].Kind != model.OutOfOrder || !strings.HasPrefix(first[0].ID, r.Violations[0].ID) {
		t.Fatalf("got %s %v, want %s overtaken", r.Verdict, r.Notes(), first[0].ID)
	}
}

// A publish that acted though it failed is sent again, and its second copy is
// wrong only where the broker promises to drop it.
func TestLostConfirm(t *testing.T) {
	t.Parallel()
	for guarantees, want := range map[model.Guarantees]model.Verdict{strict: model.Held, strict | model.Dedup: model.Violated} {
		var failed atomic.Bool
		p := plant{publish: func(ctx context.Context, b model.Broker, msgs []model.Message) error {
			if err := b.Publish(ctx, msgs...); err != nil || failed.Swap(true) {
				return err
			}
			return errors.New("connection reset")
		}}
		r := runOne(t, brief(bench.Load{Batch: 4, Keys: 1}), p.target(guarantees))
		if r.Verdict != want || r.Errors != 1 || want == model.Violated && r.Violations[0].Kind != model.DuplicateMessage {
			t.Errorf("with %v: got %s %v, want %s after one error", guarantees, r.Verdict, r.Notes(), want)
		}
	}
}

type ackWith struct {
	model.Consumer
	ack func(context.Context, []model.Delivery) error
}

func (c ackWith) Ack(ctx context.Context, ds ...model.Delivery) error { return c.ack(ctx, ds) }

// A broker that stops answering has not been shown to lose anything.
func TestSilenceIsInconclusive(t *testing.T) {
	hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	acks := func(ack func(context.Context, model.Consumer, []model.Delivery) error) plant {
		return plant{consume: func(c model.Consumer) model.Consumer {
			return ackWith{c, func(ctx context.Context, ds []model.Delivery) error { return ack(ctx, c, ds) }}
		}}
	}
	var calls atomic.Int64
	for name, p := range map[string]plant{
		"a publish did not return": {publish: func(ctx context.Context, _ model.Broker, _ []model.Message) error { return hang(ctx) }},
		"does not answer": {publish: func(ctx context.Context, _ model.Broker, _ []model.Message) error {
			if calls.Add(1) > 1 {
				return hang(ctx)
			}
			return nil
		}},
		"an ack did not return": acks(func(ctx context.Context, _ model.Consumer, _ []model.Delivery) error { return hang(ctx) }),
		"never acked":           acks(func(context.Context, model.Consumer, []model.Delivery) error { return model.ErrStale }),
		"unknown outcome": acks(func(ctx context.Context, c model.Consumer, ds []model.Delivery) error {
			return errors.Join(c.Ack(ctx, ds...), errors.New("connection reset"))
		}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := runOne(t, brief(bench.Load{Patience: patience}), p.target(strict))
			if r.Verdict != model.Inconclusive || !strings.Contains(r.Reason, name) {
				t.Fatalf("got %s %v", r.Verdict, r.Notes())
			}
		})
	}
}

func TestOneBrokerIsNotBlamedForWhatAnotherWrote(t *testing.T) {
	t.Parallel()
	vandal := spoil(func(m []model.Message) []model.Message { clear(m[0].Payload); return m })
	results, err := bench.Run(t.Context(), brief(bench.Load{}), vandal.target(strict), plant{}.target(strict))
	if err != nil || results[0].Verdict != model.Violated {
		t.Fatalf("got %v, %v", results, err)
	}
	wantHeld(t, results[1])
}

func TestIDsCutShortGiveNoSpeed(t *testing.T) {
	t.Parallel()
	p := spoil(func(m []model.Message) []model.Message { m[0].ID = m[0].ID[:16]; return m })
	if r := runOne(t, brief(bench.Load{}), p.target(strict)); !strings.Contains(r.Reason, "came back with only 16") {
		t.Fatalf("got %s %v", r.Verdict, r.Notes())
	}
}

// A forgetful consumer confirms acks and sends none.
type forgetful struct{ model.Consumer }

func (forgetful) Ack(context.Context, ...model.Delivery) error { return nil }

// Without keys nothing waits for the acks, and the round ends before any lease.
func TestAcksThatRemoveNothing(t *testing.T) {
	p := plant{consume: func(c model.Consumer) model.Consumer { return forgetful{c} }}
	for guarantees, want := range map[model.Guarantees]model.Verdict{model.AcksStick: model.Violated, 0: model.Held} {
		synctest.Test(t, func(t *testing.T) {
			r := runOne(t, bench.Load{Backlog: 100, Consumers: 2, Keys: bench.None}, p.target(guarantees))
			if r.Verdict != want || want == model.Violated && r.Violations[0].Kind != model.AckUndone {
				t.Errorf("with %v: got %s %v", guarantees, r.Verdict, r.Notes())
			}
		})
	}
}

func TestADeadlockIsInconclusive(t *testing.T) {
	for call, deadlock := range map[string]func(hang func()) plant{
		"Publish": func(hang func()) plant {
			return plant{publish: func(context.Context, model.Broker, []model.Message) error { hang(); return model.ErrClosed }}
		},
		"Subscribe": func(hang func()) plant {
			return plant{consume: func(c model.Consumer) model.Consumer { hang(); return c }}
		},
		"Ack": func(hang func()) plant {
			return plant{consume: func(c model.Consumer) model.Consumer {
				return ackWith{c, func(context.Context, []model.Delivery) error { hang(); return model.ErrClosed }}
			}}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := runOne(t, bench.Load{}, deadlock(func() { <-t.Context().Done() }).target(strict))
			if !strings.Contains(r.Reason, "hangs in") || !strings.Contains(r.Reason, call) {
				t.Errorf("%s: got %s %v", call, r.Verdict, r.Notes())
			}
		})
	}
}
