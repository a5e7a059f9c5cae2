package props_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

type headers = map[string]string

// rewriting is a broker that passes each header through change before it stores it.
func rewriting(change func(name, value string) (string, string)) props.Broker {
	return storing(func(m *model.Message) error {
		was := m.Headers
		m.Headers = headers{}
		for _, name := range slices.Sorted(maps.Keys(was)) {
			if name, value := change(name, was[name]); name != "" {
				m.Headers[name] = value
			}
		}
		return nil
	})
}

// A mortuary changes what a broker does with its dead letters, and with what it
// hands out after a revival or a restart.
type mortuary struct {
	twisted
	list    func(*model.Message)
	revived map[string]bool
}

func (b mortuary) DeadLetters(ctx context.Context, sub string, limit int) ([]model.Message, error) {
	letters, err := b.Broker.DeadLetters(ctx, sub, limit)
	for i := range letters {
		b.list(&letters[i])
	}
	return letters, err
}

func (b mortuary) Revive(ctx context.Context, sub string, ids ...string) error {
	for _, id := range ids {
		b.revived[id] = true
	}
	return b.Broker.Revive(ctx, sub, ids...)
}

// spoiling is our broker on disk, which calls spoil on each message that it hands out at the given stage.
func spoiling(stage string, spoil func(*model.Message)) props.Broker {
	b := ours("memory")
	b.Open = func(ctx context.Context, s props.Setup) (model.Broker, error) {
		files, _ := s.Disk.List()
		inner, err := ours("memory").Open(ctx, s)
		if err != nil {
			return nil, err
		}
		m := mortuary{twisted: twisted{Broker: inner.(*broker.Broker)}, list: func(*model.Message) {}, revived: map[string]bool{}}
		if stage == "dead" {
			m.list = spoil
		}
		m.received = func(ds []model.Delivery) {
			for i, d := range ds {
				if stage == "again" && d.Attempt > 1 || stage == "restarted" && len(files) > 0 || stage == "revived" && m.revived[d.ID] {
					spoil(&ds[i].Message)
				}
			}
		}
		return m, nil
	}
	return b
}

// reusing is a broker that copies each delivery's headers into the map that into returns.
func reusing(into func(last headers) headers) props.Broker {
	return props.Broker{Guarantees: inMemory, Open: func(ctx context.Context, s props.Setup) (model.Broker, error) {
		var last headers
		return twist{received: func(ds []model.Delivery) {
			last = into(last)
			maps.Copy(last, ds[0].Headers)
			ds[0].Headers = last
		}}.broker(0).Open(ctx, s)
	}}
}

// breaks wants a violation of this kind, which is put down to g, says text and replays.
func breaks(t *testing.T, b props.Broker, kind model.Kind, g model.Guarantees, text string) {
	t.Helper()
	r := verify(t, b, props.Search{Schedules: 1000, Seed: 1})
	t.Log(r.Story)
	if r.Verdict != model.Violated || r.Violations[0].Kind != kind || !strings.Contains(r.Story, text) || verdictOn(r, g) != model.Violated {
		t.Fatalf("want %s against %q, with %q, got:\n%s", kind, g, text, r)
	}
	if again := verify(t, b, props.Search{Script: r.Schedule}); again.Story != r.Story {
		t.Errorf("found\n%s\nreplayed\n%s", r, again)
	}
}

func keeps(t *testing.T, b props.Broker, g model.Guarantees) {
	t.Helper()
	if r := verify(t, b, props.Search{Schedules: 600}); r.Verdict != model.Held || verdictOn(r, g) != model.Held || len(r.Notes) > 0 {
		t.Error(r)
	}
}

func verdictOn(r props.Report, g model.Guarantees) model.Verdict {
	return r.Guarantees[slices.IndexFunc(r.Guarantees, func(line props.Guarantee) bool { return line.Name == g.String() })].Verdict
}

func TestHeadersMustStayWhole(t *testing.T) {
	sqltest.SkipUnderRace(t)
	drop := func(m *model.Message) { m.Headers = nil }
	values := func(change func(string) string) props.Broker {
		return rewriting(func(name, value string) (string, string) { return name, change(value) })
	}
	names := func(change func(string) string) props.Broker {
		return rewriting(func(name, value string) (string, string) { return change(name), value })
	}
	for name, c := range map[string]struct {
		broker props.Broker
		text   string
	}{
		"dropped":                 {names(cut(0)), `missing: "content-type": "application/json"`},
		"dropped on redelivery":   {spoiling("again", drop), "when it came again"},
		"dropped by a restart":    {spoiling("restarted", drop), "after a restart"},
		"dropped by a death":      {spoiling("dead", drop), "the dead letters of warehouse have evt-1"},
		"dropped by a revival":    {spoiling("revived", drop), "after it was revived"},
		"a count is added":        {spoiling("again", func(m *model.Message) { m.Headers = headers{"retries": "1"} }), `added:   "retries"`},
		"names in lower case":     {names(strings.ToLower), `"Tenant-ID"`},
		"names of 128 bytes":      {names(cut(128)), "(255 bytes)"},
		"names without dots":      {names(strings.NewReplacer(".", "_").Replace), `missing: "a.b"`},
		"values of 4 KiB":         {values(cut(4 << 10)), "(4096 bytes)"},
		"values trimmed":          {values(strings.TrimSpace), `"padded"`},
		"values made valid UTF-8": {values(func(s string) string { return strings.ToValidUTF8(s, "?") }), `"trace-bin"`},
		"values taken for JSON": {values(func(s string) string {
			var number float64
			if json.Unmarshal([]byte(s), &number) == nil && s != "null" {
				return fmt.Sprint(number)
			}
			return s
		}), `"1.50", to "1.5"`},
		"empty values left out": {rewriting(func(name, value string) (string, string) { return name[:min(len(name), 999*len(value))], value }), `"replayed"`},
		"one map for all": {reusing(func(last headers) headers {
			if clear(last); last == nil {
				return headers{}
			}
			return last
		}), "changed the map of headers that warehouse had got"},
		"the last ones stay": {reusing(func(last headers) headers { return maps.Collect(maps.All(last)) }), "(which is evt-1's)"},
		"a batch has its first one's": {twist{publish: func(b model.Broker, ctx context.Context, msgs []model.Message) error {
			msgs = slices.Clone(msgs)
			for i := range msgs {
				msgs[i].Headers = msgs[0].Headers
			}
			return b.Publish(ctx, msgs...)
		}}.broker(inMemory), "(which is evt-1's)"},
		"writes on the publisher's": {storing(func(m *model.Message) error {
			own := maps.Clone(m.Headers)
			clear(m.Headers)
			m.Headers = own
			return nil
		}), "that publisher/1 had passed"},
	} {
		t.Run(name, func(t *testing.T) { breaks(t, c.broker, model.WrongHeaders, model.KeepsHeaders, c.text) })
	}
	for name, twin := range map[string]props.Broker{
		"copied when stored": values(strings.Clone),
		"copied when sent":   reusing(func(headers) headers { return headers{} }),
		"copied when dead":   spoiling("dead", func(m *model.Message) { m.Headers = maps.Clone(m.Headers) }),
	} {
		t.Run(name, func(t *testing.T) { keeps(t, twin, model.KeepsHeaders) })
	}
	t.Run("not declared", func(t *testing.T) {
		b := spoiling("again", func(m *model.Message) { m.Headers = headers{"retries": "1"} })
		b.Guarantees &^= model.KeepsHeaders
		keeps(t, b, model.Leases)
	})
}

func TestAwkwardHeadersDieOnAServerToo(t *testing.T) {
	for want, spoil := range map[model.Verdict]func(*model.Message){
		model.Held: func(*model.Message) {},
		model.Violated: func(m *model.Message) {
			m.Headers = maps.Clone(m.Headers)
			delete(m.Headers, "trace-bin")
		},
	} {
		b := spoiling("dead", spoil)
		b.Guarantees = inMemory
		if r := asServer(t, b); r.Verdict != want || verdictOn(r, model.KeepsHeaders) != want {
			t.Error(r)
		}
	}
}

func TestHeadersThatABrokerRejectsAreNotChecked(t *testing.T) {
	b := storing(func(m *model.Message) error {
		if len(m.Headers) > 10 {
			return fmt.Errorf("too many headers: %w", model.ErrRefused)
		}
		return nil
	})
	says(t, verify(t, b, props.Search{Schedules: 200}), "so these are not checked: headers of the greatest number\n")
}
