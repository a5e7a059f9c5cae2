package model_test

import (
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// script reads a history such as "subscribe; publish a; deliver a w1 1". After
// the op come the id, the actor and the receipt. "publish b a" puts b after a,
// and "publish b 1s" delays it.
func script(text string, terms model.Terms) (h []model.Event) {
	for line := range strings.SplitSeq(text, ";") {
		words := append(strings.Fields(line), "", "", "")
		e := model.Event{Op: 1, ID: words[1], By: words[2], Sub: "s", Topic: "t", Key: "k", Held: true, Terms: terms}
		for e.Op.String() != words[0] {
			e.Op++
		}
		e.Receipt, _ = strconv.ParseUint(words[3], 10, 64)
		switch e.Op {
		case model.OpPublish:
			if e.Delay, _ = time.ParseDuration(e.By); e.Delay == 0 {
				e.After = e.By
			}
		case model.OpCrash:
			e.By = e.ID
		case model.OpFinding:
			e.Note = &model.Note{Kind: model.Stuck, Text: "it waits"}
		}
		h = append(h, e)
	}
	return h
}

func TestRules(t *testing.T) {
	const (
		a  = "subscribe; publish a; confirm a; "
		ab = a + "publish b; confirm b; "
	)
	var plain model.Terms
	declare := func(g model.Guarantees) model.Terms { return model.Terms{Declared: g} }
	for _, c := range []struct {
		name          string
		terms         model.Terms
		history, want string
	}{
		{"applied once", plain, a + "deliver a; deliver a; effect a; drained", "held"},
		{"a delivery settles nothing", plain, a + "deliver a; drained", "lost a [0 1 2 4]"},
		{"not drained", plain, a + "deliver a", "inconclusive"},
		{"nothing owed", plain, "publish a; confirm a; subscribe; drained", "inconclusive"},
		{"a second subscribe forgives nothing", plain, a + "subscribe; drained", "lost a [0 1 2 4]"},
		{"unknown may vanish", plain, a + "effect a; publish b; drained", "held"},
		{"acks stand in", plain, a + "ack a; ack a; drained", "held"},
		{"a late effect unseats the acks", plain, ab + "ack a; ack b; effect b; drained", "lost a [0 1 2 8]"},
		{"effects declared", model.Terms{Effects: model.EffectsRecorded}, a + "ack a; drained", "lost a [0 1 2 4]"},
		{"effects declared off", model.Terms{Effects: model.EffectsAreAcks}, a + "effect a; effect a; ack a; drained", "held"},
		{"applied twice", plain, a + "effect a; effect a; effect a", "duplicate-effect a [3 4]"},
		{"twice where never subscribed", plain, "publish a; effect a; effect a", "duplicate-effect a [1 2]"},
		{"twice after drained", plain, a + "effect a; drained; effect a", "duplicate-effect a [3 5]"},
		{"applied after drained", plain, a + "drained; effect a", "held"},
		{"published after drained", plain, a + "effect a; drained; publish b; confirm b", "inconclusive"},
		{"dead", plain, a + "dead a; drained", "held"},
		{"revived", plain, a + "dead a; revive a; drained", "lost a [0 1 2 4 5]"},
		{"never published", plain, "subscribe; deliver a", "phantom a [1]"},
		{"refused", plain, "subscribe; publish a; refuse a; deliver a", "phantom a [1 2 3]"},
		{"refused and retried", plain, "subscribe; publish a; refuse a; publish a; effect a; drained", "held"},
		{"delivered before the publish line", plain, "subscribe; deliver a; effect a; publish a; confirm a; drained", "held"},
		{"overtaken", plain, ab + "effect b; effect a", "out-of-order a [2 3 5 6]"},
		{"order not declared", model.Terms{Unordered: true}, ab + "effect b; effect a; drained", "held"},
		{"overlapping publishes", plain, "subscribe; publish a; publish b; confirm a; effect b; effect a", "held"},
		{"one call", plain, "subscribe; publish a; publish b a; effect b; effect a", "out-of-order a [1 2 3 4]"},
		{"one call, retried apart", plain, "subscribe; publish a; publish b a; publish b; publish a; effect b; effect a", "held"},
		{"a delayed one is overtaken", plain, "subscribe; publish a 1s; confirm a; publish b a; effect b; effect a", "held"},
		{"a delayed one overtakes", plain, a + "publish b 1s; effect b; effect a", "held"},
		{"a delayed one excuses no other", plain, a + "publish x 1s; publish b; effect b; effect a", "out-of-order a [2 4 5 6]"},
		{"a delayed one is owed", plain, "subscribe; publish a 1s; confirm a; drained", "lost a [0 1 2 3]"},
		{"dead before", plain, ab + "dead a; effect b; revive a; effect a", "held"},
		{"dead too late", plain, ab + "effect b; dead a; revive a; effect a", "out-of-order a [2 3 5 8]"},
		{"a finding replaces the loss", plain, a + "finding a; drained", "stuck a [3]"},
		{"a finding with nothing owed", plain, "finding a", "stuck a [0]"},

		{"two holders", declare(model.Exclusive), a + "deliver a w1 1; deliver a w2 2", "two-holders a [3 4]"},
		{"two holders not declared", plain, a + "deliver a w1 1; deliver a w2 2; ack a w2 2", "held"},
		{"the first expired", declare(model.Exclusive), a + "deliver a w1 1; expire a w1 1; deliver a w2 2; ack a w2 2", "held"},
		{"the first crashed", declare(model.Exclusive), a + "deliver a w1 1; crash w1; deliver a w2 2; ack a w2 2", "held"},
		{"no receipts", declare(model.Exclusive), a + "deliver a w1; nack a w1; deliver a w2; ack a w2", "held"},
		{"two holders of a key", declare(model.Exclusive), ab + "deliver a w1 1; deliver b w2 2", "two-holders b [5 6]"},
		{"a delayed one is held beside its key", declare(model.Exclusive), a + "publish b 1s; deliver a w1 1; deliver b w2 2; ack a w1 1", "held"},
		{"one holder of a key", declare(model.Exclusive), ab + "deliver a w1 1; deliver b w1 2; ack a w1 1; ack b w1 2", "held"},
		{"stale ack", declare(model.StaleAcksRefused), a + "deliver a w1 1; deliver a w2 2; ack a w1 1; acked a w1 1", "stale-ack a [3 4 5 6]"},
		{"the ack came first", declare(model.StaleAcksRefused), a + "deliver a w1 1; ack a w1 1; deliver a w2 2; acked a w1 1", "held"},
		{"ack undone", declare(model.AcksStick), a + "deliver a w1 1; ack a w1 1; acked a w1 1; deliver a w1 2", "ack-undone a [5 6]"},
		{"a second copy", declare(model.AcksStick), a + "publish a; deliver a w1 1; ack a w1 1; acked a w1 1; deliver a w1 2", "held"},
		{"dedup", declare(model.Dedup), a + "publish a; deliver a w1 1; ack a w1 1; acked a w1 1; deliver a w1 2", "duplicate-message a [6 7]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := model.Check(script(c.history, c.terms))
			got := result.Verdict.String()
			if len(result.Violations) == 1 {
				v := result.Violations[0]
				got = fmt.Sprint(v.Kind, " ", v.ID, " ", v.Events)
			}
			if got != c.want {
				t.Errorf("%s\ngot %s (%+v), want %s", c.history, got, result, c.want)
			}
		})
	}
}

func TestSummary(t *testing.T) {
	var c model.Checker
	c.Add(script("publish z; subscribe; publish a; confirm a; publish b; publish c; refuse c; publish d; confirm d; confirm y;"+
		"deliver a; deliver a; deliver a; effect a; deliver d; dead d; drained", model.Terms{})...)
	_, s := c.Summarize()
	want := model.Counts{Published: 4, Confirmed: 2, Unknown: 1, Delivered: 2, Redelivered: 2, Dead: 1}
	if s.Subscriptions[0].Counts != want || s.Messages != 5 || s.Unowed != 1 || s.Events != 17 {
		t.Errorf("got %+v, want %+v", s, want)
	}
}

func TestTheEarliestViolationsAreListed(t *testing.T) {
	const n = 1000
	h := steadyRun(n, 1, 0, model.Terms{})
	for i := n - 1; i >= 0; i-- {
		h = append(h, model.Event{Op: model.OpEffect, Sub: "warehouse", ID: steadyID(i)})
	}
	var c model.Checker
	c.Add(h...)
	result, summary := c.Summarize()
	if len(result.Violations) != model.MaxViolations || summary.TotalViolations != n {
		t.Fatalf("listed %d of %d", len(result.Violations), summary.TotalViolations)
	}
	for i, v := range result.Violations {
		if v.ID != steadyID(n-1-i) {
			t.Fatalf("violation %d is about %s", i, v.ID)
		}
	}
}

func TestDisorderThatCannotBeProvedIsNotSearchedForEver(t *testing.T) {
	for n, want := range map[int]model.Verdict{100: model.Held, 4000: model.Inconclusive} {
		h := steadyRun(n, 1, n, model.Terms{})
		slices.Reverse(h[1+2*n:])
		c := model.Checker{Before: func(i, _ int) bool { return i == 0 }}
		c.Add(h...)
		if got := c.Result(); got.Verdict != want {
			t.Errorf("%d messages: got %+v, want %v", n, got, want)
		}
	}
}

func steadyID(n int) string { return "evt-" + strconv.Itoa(10_000_000+n) }

// steadyEvents is a correct run, in which the consumer is backlog messages behind.
func steadyEvents(messages, keys, backlog int, terms model.Terms) iter.Seq[model.Event] {
	return func(yield func(model.Event) bool) {
		yield(model.Event{Op: model.OpSubscribe, Topic: "orders", Sub: "warehouse", Terms: terms})
		for n := range messages + backlog {
			if id := steadyID(n); n < messages {
				yield(model.Event{Op: model.OpPublish, ID: id, Topic: "orders", Key: "order-" + strconv.Itoa(n%keys)})
				yield(model.Event{Op: model.OpConfirm, ID: id})
			}
			if n >= backlog {
				e := model.Event{ID: steadyID(n - backlog), Sub: "warehouse", By: "w1", Receipt: uint64(n + 1), Held: true}
				for _, e.Op = range [...]model.Op{model.OpDeliver, model.OpEffect, model.OpAck} {
					yield(e)
				}
			}
		}
		yield(model.Event{Op: model.OpDrained})
	}
}

func steadyRun(messages, keys, backlog int, terms model.Terms) []model.Event {
	return slices.Collect(steadyEvents(messages, keys, backlog, terms))
}

func TestAWarmCheckerAllocatesNothing(t *testing.T) {
	h := steadyRun(20, 3, 4, model.Terms{Declared: model.AllGuarantees})
	h = append(h, script("publish a; refuse a; dead a", model.Terms{})...)
	var c model.Checker
	if n := testing.AllocsPerRun(10, func() {
		c.Reset()
		if c.Add(h...); c.Result().Verdict != model.Held {
			t.Fatal(c.Result())
		}
	}); n > 0 {
		t.Errorf("%v allocations for each history", n)
	}
}

func TestMemoryPerMessage(t *testing.T) {
	const messages, limit = 50_000, 150
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for _, keys := range []int{1, messages} {
		var c model.Checker
		before := heap()
		for e := range steadyEvents(messages, keys, 16, model.Terms{}) {
			c.Add(e)
		}
		verdict := c.Result().Verdict
		if each := (heap() - before) / messages; verdict != model.Held || each > limit {
			t.Errorf("%d keys: %v in %d bytes for each message", keys, verdict, each)
		}
		runtime.KeepAlive(&c)
	}
}

func TestRetiring(t *testing.T) {
	model.RetireFrom(t, 64)
	const messages = 3000
	early := steadyID(5)
	on := func(op model.Op, sub string) model.Event {
		return model.Event{Op: op, ID: early, Sub: sub, Topic: "orders"}
	}
	for _, c := range []struct {
		name     string
		withheld bool // the early message does not take effect in its turn
		late     []model.Event
		want     string
	}{
		{"nothing late", false, nil, "held"},
		{"a redelivery", false, []model.Event{on(model.OpDeliver, "warehouse"), on(model.OpAck, "warehouse")}, "held"},
		{"a second effect", false, []model.Event{on(model.OpEffect, "warehouse")}, "duplicate-effect"},
		{"published and applied again", false, []model.Event{on(model.OpPublish, ""), on(model.OpEffect, "warehouse")}, "duplicate-effect"},
		{"another subscription", false, []model.Event{on(model.OpEffect, "mailer")}, "inconclusive"},
		{"an id that only looks retired", false, []model.Event{{Op: model.OpDeliver, ID: "evt-0" + early[4:], Sub: "warehouse"}}, "phantom"},
		{"lost", true, nil, "lost"},
		{"overtaken long ago", true, []model.Event{on(model.OpEffect, "warehouse")}, "out-of-order"},
	} {
		t.Run(c.name, func(t *testing.T) {
			checker := model.Checker{Retire: true}
			for e := range steadyEvents(messages, 7, 16, model.Terms{}) {
				if !c.withheld || e.ID != early || e.Op != model.OpEffect {
					checker.Add(e)
				}
			}
			checker.Add(c.late...)
			result, summary := checker.Summarize()
			got := result.Verdict.String()
			if len(result.Violations) == 1 {
				got = string(result.Violations[0].Kind)
			}
			if got != c.want || checker.Kept() > 70 || summary.Subscriptions[0].Confirmed != messages {
				t.Errorf("got %+v with %d messages kept and %+v, want %s", result, checker.Kept(), summary, c.want)
			}
		})
	}
}

func BenchmarkChecker(b *testing.B) {
	for _, c := range []struct {
		name                    string
		messages, keys, backlog int
		terms                   model.Terms
		retire                  bool
	}{
		{name: "short", messages: 20, keys: 3, backlog: 4},
		{name: "short-declared", messages: 20, keys: 3, backlog: 4, terms: model.Terms{Declared: model.AllGuarantees}},
		{name: "long", messages: 200_000, keys: 1, backlog: 16},
		{name: "long-many-keys", messages: 200_000, keys: 200_000, backlog: 16},
		{name: "retiring", messages: 200_000, keys: 1024, backlog: 8192, retire: true},
	} {
		b.Run(c.name, func(b *testing.B) {
			h := steadyRun(c.messages, c.keys, c.backlog, c.terms)
			checker := model.Checker{Retire: c.retire}
			b.ReportAllocs()
			for b.Loop() {
				checker.Reset()
				if checker.Add(h...); checker.Result().Verdict != model.Held {
					b.Fatal(checker.Result())
				}
			}
			b.ReportMetric(float64(len(h)*b.N)/b.Elapsed().Seconds()/1e6, "Mevents/s")
		})
	}
}
