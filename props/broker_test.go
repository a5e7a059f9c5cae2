package props_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/examples/adapter"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/internal/embedded"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func ours(name string) props.Broker {
	b, _ := embedded.Broker(name)
	return b
}

func TestOurBrokerHolds(t *testing.T) {
	for _, name := range []string{"memory", "disk"} {
		t.Run(name, func(t *testing.T) {
			b := ours(name)
			b.Search.Schedules = 1500
			for _, g := range props.CheckBroker(t, b).Guarantees {
				if g.Verdict != model.Held && g.Reason != "not declared" {
					t.Errorf("%s was not checked: %s", g.Name, g.Reason)
				}
			}
		})
	}
}

func FuzzOurBroker(f *testing.F) { props.FuzzBroker(f, ours("disk")) }

// A twist changes one call of a broker or its consumers.
type twist struct {
	options  func(*broker.Options)
	publish  func(model.Broker, context.Context, []model.Message) error
	received func([]model.Delivery)
	ack      func(model.Consumer, context.Context, []model.Delivery) error
	closing  func()
}

type twisted struct {
	*broker.Broker
	twist
}

type twistedConsumer struct {
	model.Consumer
	twist
}

func (b twisted) Publish(ctx context.Context, msgs ...model.Message) error {
	return b.PublishAfter(ctx, 0, msgs...)
}

func (b twisted) PublishAfter(ctx context.Context, delay time.Duration, msgs ...model.Message) error {
	if b.publish != nil {
		return b.publish(delaying{b.Broker, delay}, ctx, msgs)
	}
	return b.Broker.PublishAfter(ctx, delay, msgs...)
}

// A delaying broker gives every publish one delay.
type delaying struct {
	*broker.Broker
	delay time.Duration
}

func (b delaying) Publish(ctx context.Context, msgs ...model.Message) error {
	return b.PublishAfter(ctx, b.delay, msgs...)
}

func (b twisted) Close() error {
	if b.closing != nil {
		defer b.closing()
	}
	return b.Broker.Close()
}

func (b twisted) Subscribe(ctx context.Context, topic, name string) (model.Consumer, error) {
	c, err := b.Broker.Subscribe(ctx, topic, name)
	return twistedConsumer{c, b.twist}, err
}

func (c twistedConsumer) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	n, err := c.Consumer.Receive(ctx, into)
	if n > 0 && c.received != nil {
		c.received(into[:n])
	}
	return n, err
}

func (c twistedConsumer) Ack(ctx context.Context, ds ...model.Delivery) error {
	if c.ack != nil {
		return c.ack(c.Consumer, ctx, ds)
	}
	return c.Consumer.Ack(ctx, ds...)
}

const inMemory = model.AllGuarantees &^ (model.SurvivesKill | model.SurvivesPowerLoss | model.ReportsDamage)

func (tw twist) broker(g model.Guarantees) props.Broker {
	return props.Broker{Guarantees: g, Open: func(_ context.Context, s props.Setup) (model.Broker, error) {
		options := broker.Options{Clock: s.Clock, Yield: s.Yield, Lease: s.Lease, MaxAttempts: s.MaxAttempts}
		if tw.options != nil {
			tw.options(&options)
		}
		return twisted{broker.New(options), tw}, nil
	}}
}

func TestEachGuaranteeCanFail(t *testing.T) {
	ignoreAcks := func(model.Consumer, context.Context, []model.Delivery) error { return nil }
	for name, c := range map[string]struct {
		twist
		g    model.Guarantees
		kind model.Kind
		line string
	}{
		"no log":        {twist{}, inMemory&^model.AcksStick | model.SurvivesKill, model.Lost, "survives a kill"},
		"no dedup":      {twist{options: func(o *broker.Options) { o.DedupWindow = -1 }}, inMemory, model.DuplicateMessage, "dedup by id"},
		"short lease":   {twist{options: func(o *broker.Options) { o.Lease /= 2 }}, inMemory &^ model.StaleAcksRefused, model.TwoHolders, "one holder at a time"},
		"dies too soon": {twist{options: func(o *broker.Options) { o.MaxAttempts-- }}, inMemory, model.WrongDeadLetter, "dead-lettering"},
		"dies too late": {twist{options: func(o *broker.Options) { o.MaxAttempts++ }}, inMemory, model.WrongDeadLetter, "dead-lettering"},
		"endless lease": {twist{options: func(o *broker.Options) { o.Lease *= 1000 }}, inMemory, model.Stuck, "nothing lost or stuck"},
		"ignores acks":  {twist{ack: ignoreAcks}, inMemory, model.AckUndone, "confirmed acks stay acked"},
		"never forgets": {twist{ack: ignoreAcks, options: func(o *broker.Options) { o.MaxAttempts = -1 }}, model.Leases, model.Stuck, "nothing lost or stuck"},
		"hides refusals": {twist{ack: func(c model.Consumer, ctx context.Context, ds []model.Delivery) error {
			_ = c.Ack(ctx, ds...)
			return nil
		}}, model.Leases | model.StaleAcksRefused, model.StaleAck, "stale acks refused"},
		"reverses batches": {twist{publish: func(b model.Broker, ctx context.Context, msgs []model.Message) error {
			msgs = slices.Clone(msgs)
			slices.Reverse(msgs)
			return b.Publish(ctx, msgs...)
		}}, inMemory, model.OutOfOrder, "per-key order"},
		"writes on payloads": {twist{received: func(ds []model.Delivery) { clear(ds[0].Payload) }}, model.Leases, model.Corrupt, "nothing invented or changed"},
		"changes ids":        {twist{received: func(ds []model.Delivery) { ds[0].ID += "x" }}, model.Leases, model.Phantom, "nothing invented or changed"},
		"drops payloads":     {twist{received: func(ds []model.Delivery) { ds[0].Payload = nil }}, model.Leases, model.Corrupt, "nothing invented or changed"},
		"refuses all":        {twist{publish: func(model.Broker, context.Context, []model.Message) error { return model.ErrClosed }}, inMemory, model.Stuck, "nothing lost or stuck"},
		"panics":             {twist{received: func([]model.Delivery) { panic("boom") }}, inMemory, model.Panic, ""},
		"panics in Close":    {twist{closing: func() { panic("boom") }}, inMemory, model.Panic, ""},
	} {
		t.Run(name, func(t *testing.T) {
			b := c.broker(c.g)
			b.Search.Expect = c.kind
			var violated string
			for _, g := range props.CheckBroker(t, b).Guarantees {
				if g.Verdict == model.Violated {
					violated += g.Name
				}
			}
			if violated != c.line {
				t.Errorf("violated: %q, want %q", violated, c.line)
			}
		})
	}
	t.Run("the twin holds", func(t *testing.T) {
		b := twist{}.broker(inMemory)
		b.Search.Schedules = 1000
		props.CheckBroker(t, b)
	})
}

func verify(t *testing.T, b props.Broker, s props.Search) props.Report {
	t.Helper()
	b.Search = s
	r, err := props.VerifyBroker(t.Context(), b)
	if err != nil {
		t.Fatal(err)
	}
	r.Seconds = 0
	return r
}

func TestTheSameSeedGivesTheSameReportOnAnyNumberOfCores(t *testing.T) {
	sqltest.SkipUnderRace(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, b := range []props.Broker{ours("disk"), twist{options: func(o *broker.Options) { o.DedupWindow = 1 }}.broker(inMemory)} {
		var reports []string
		for _, cores := range []int{1, 5} {
			runtime.GOMAXPROCS(cores)
			text, _ := json.Marshal(verify(t, b, props.Search{Seed: 7, Schedules: 1500}))
			reports = append(reports, string(text))
		}
		if reports[0] != reports[1] {
			t.Errorf("one core:\n%s\nfive:\n%s", reports[0], reports[1])
		}
	}
	if a, b := verify(t, ours("memory"), props.Search{Seed: 1, Schedules: 600}), verify(t, ours("memory"), props.Search{Seed: 2, Schedules: 600}); reflect.DeepEqual(a.Faults, b.Faults) {
		t.Errorf("two seeds gave the same counts: %v", a.Faults)
	}
}

func TestWhatIsNotShownIsNotHeld(t *testing.T) {
	failing := props.Broker{Open: func(context.Context, props.Setup) (model.Broker, error) { return nil, errors.New("no such host") }}
	boasting := props.Broker{Guarantees: model.DeadLetters, Open: func(context.Context, props.Setup) (model.Broker, error) {
		return struct{ model.Broker }{broker.New(broker.Options{})}, nil
	}}
	for want, r := range map[string]props.Report{
		"no fault fired":           verify(t, ours("memory"), props.Search{Schedules: 50, Without: chaos.AllFaults.Minus(chaos.SetOf(chaos.NetCut)).Slice()}),
		"no such host":             verify(t, failing, props.Search{}),
		"not a model.DeadLetterer": verify(t, boasting, props.Search{}),
		"neither a broker nor":     verify(t, props.Broker{Open: func(context.Context, props.Setup) (model.Broker, error) { return nil, nil }}, props.Search{}),
		"":                         {},
	} {
		if r.Verdict != model.Inconclusive || !strings.Contains(r.Reason, want) {
			t.Errorf("got %s (%s), want inconclusive: %s", r.Verdict, r.Reason, want)
		}
	}
}

func TestAGuaranteeThatNoRunTestedIsNotHeld(t *testing.T) {
	endless := twist{options: func(o *broker.Options) { o.Lease *= 1000 }}.broker(model.Leases)
	// Its state outlives every crash, where no simulated fault can reach it.
	var kept sync.Map
	elsewhere := props.Broker{Guarantees: model.Leases | model.SurvivesPowerLoss, Open: func(_ context.Context, s props.Setup) (model.Broker, error) {
		b, _ := kept.LoadOrStore(s.Clock, &adapter.Broker{Clock: s.Clock, Lease: s.Lease})
		return b.(model.Broker), nil
	}}
	for g, b := range map[model.Guarantees]props.Broker{model.Leases: endless, model.SurvivesPowerLoss: elsewhere} {
		b.Search = props.Search{Schedules: 100, Without: []chaos.Fault{chaos.DeliveryLost, chaos.AckLost}}
		r := props.CheckBroker(t, b)
		if line := r.Guarantees[slices.IndexFunc(r.Guarantees, func(l props.Guarantee) bool { return l.Name == g.String() })]; line.Verdict != model.Inconclusive {
			t.Errorf("%+v", line)
		}
	}
}

func TestVerifyBrokerGivesUpOnABrokerThatBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := props.VerifyBroker(t.Context(), props.Broker{Open: func(context.Context, props.Setup) (model.Broker, error) {
			<-t.Context().Done()
			return nil, t.Context().Err()
		}})
		if err == nil || !strings.Contains(err.Error(), "blocks outside") {
			t.Errorf("got %v", err)
		}
	})
}

func TestVerifyBrokerNoticesAGoroutine(t *testing.T) {
	publishing := func(inGoroutine bool, call func(context.Context, props.Setup)) props.Broker {
		return props.Broker{Guarantees: inMemory, Open: func(ctx context.Context, s props.Setup) (model.Broker, error) {
			return twist{publish: func(b model.Broker, ctx context.Context, msgs []model.Message) error {
				var wg sync.WaitGroup
				if inGoroutine {
					wg.Go(func() { call(ctx, s) })
				} else {
					call(ctx, s)
				}
				wg.Wait()
				return b.Publish(ctx, msgs...)
			}}.broker(0).Open(ctx, s)
		}}
	}
	for want, call := range map[string]func(context.Context, props.Setup){
		"writes to Setup.Disk": func(_ context.Context, s props.Setup) { _ = s.Disk.SyncDir() },
		"calls Setup.Yield":    func(_ context.Context, s props.Setup) { s.Yield() },
		"waits in Setup.Clock": func(ctx context.Context, s props.Setup) {
			_ = s.Clock.Wait(ctx, nil, s.Clock.Now().Add(time.Millisecond))
		},
	} {
		if r := verify(t, publishing(true, call), props.Search{}); r.Verdict != model.Inconclusive || !strings.Contains(r.Reason, want) {
			t.Errorf("got %s (%s), want inconclusive: %s", r.Verdict, r.Reason, want)
		}
		if r := verify(t, publishing(false, call), props.Search{Schedules: 30}); r.Verdict != model.Held {
			t.Errorf("without a goroutine that %s: %s", want, r)
		}
	}
	background := props.Broker{Open: func(ctx context.Context, s props.Setup) (model.Broker, error) {
		go func() { <-t.Context().Done() }()
		return twist{}.broker(0).Open(ctx, s)
	}}
	if r := verify(t, background, props.Search{}); !strings.Contains(r.Reason, "starts a goroutine in Open") {
		t.Error(r)
	}
}

func TestAPanicWithALockHeldIsToldAndHangsNothing(t *testing.T) {
	b := props.Broker{Guarantees: model.Leases, Open: func(ctx context.Context, s props.Setup) (model.Broker, error) {
		var mu sync.Mutex
		return twist{received: func([]model.Delivery) { mu.Lock(); panic("boom") }, closing: mu.Lock}.broker(0).Open(ctx, s)
	}}
	if r := verify(t, b, props.Search{}); !strings.Contains(r.Story, "panicked: boom\n  in props_test.") {
		t.Error(r)
	}
}

func TestConfirmedNacksMustOutliveARestart(t *testing.T) {
	b := props.Broker{Guarantees: ours("memory").Guarantees, Open: func(ctx context.Context, s props.Setup) (model.Broker, error) {
		if files, _ := s.Disk.List(); len(files) > 0 {
			s.MaxAttempts++ // as if it had forgotten one
		}
		return ours("memory").Open(ctx, s)
	}}
	if r := verify(t, b, props.Search{}); r.Verdict != model.Violated || r.Violations[0].Kind != model.WrongDeadLetter {
		t.Error(r)
	}
}

func TestAShardSaysThatItIsOne(t *testing.T) {
	if r := verify(t, ours("memory"), props.Search{Schedules: 20, Shard: "2/500"}); !strings.Contains(r.String(), "shard 2/500") {
		t.Error(r)
	}
}

func TestSaveKeepsTheScheduleTheHistoryAndThePicture(t *testing.T) {
	b := twist{}.broker(model.Leases | model.SurvivesKill)
	found := verify(t, b, props.Search{})
	base, err := found.Save(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for ending, want := range map[string]string{".schedule": "broker-crash at", ".jsonl": `"drained"`, ".html": "evt-1"} {
		if content, err := os.ReadFile(base + ending); err != nil || !strings.Contains(string(content), want) {
			t.Errorf("%s lacks %s (%v)", ending, want, err)
		}
	}
	if again := verify(t, b, props.Search{Script: found.Schedule}); again.Story != found.Story {
		t.Errorf("found\n%s\nreplayed\n%s", found, again)
	}
}
