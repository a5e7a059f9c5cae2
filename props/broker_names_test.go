package props_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func cut(n int) func(string) string { return func(s string) string { return s[:min(len(s), n)] } }

func asciiOnly(s string) string {
	return strings.Map(func(c rune) rune { return min(c, unicode.MaxASCII) }, s)
}

// storing is a broker that changes or rejects each message before it stores it.
func storing(change func(*model.Message) error) props.Broker {
	return twist{publish: func(b model.Broker, ctx context.Context, msgs []model.Message) error {
		msgs = slices.Clone(msgs)
		for i := range msgs {
			if err := change(&msgs[i]); err != nil {
				return err
			}
		}
		return b.Publish(ctx, msgs...)
	}}.broker(inMemory)
}

// indexing is a broker that delivers ids whole, and tells repeats by what index makes of them.
func indexing(index func(string) string) props.Broker {
	return props.Broker{Guarantees: inMemory, Open: func(ctx context.Context, s props.Setup) (model.Broker, error) {
		first := map[string]string{}
		return storing(func(m *model.Message) error {
			if _, known := first[index(m.ID)]; !known {
				first[index(m.ID)] = m.ID
			}
			m.ID = first[index(m.ID)]
			return nil
		}).Open(ctx, s)
	}}
}

func TestIDsAndKeysMustStayWhole(t *testing.T) {
	ids := func(change func(string) string) props.Broker {
		return storing(func(m *model.Message) error { m.ID = change(m.ID); return nil })
	}
	keys := func(change func(string) string) props.Broker {
		return storing(func(m *model.Message) error { m.Key = change(m.Key); return nil })
	}
	for name, c := range map[string]struct {
		broker props.Broker
		text   string
	}{
		"ids of 32 bytes":        {ids(cut(32)), `evt-1 as "5f0c9a2e-`},
		"ids of 255 bytes":       {ids(cut(255)), "/region/"},
		"keys of 64 bytes":       {keys(cut(64)), `key "tenant-`},
		"keys in ASCII":          {keys(asciiOnly), "注文"},
		"an index of 99 bytes":   {indexing(cut(99)), "tenant-"},
		"an index without case":  {indexing(strings.ToLower), "tenant-"},
		"an index in ASCII":      {indexing(asciiOnly), "注文"},
		"an index of the ending": {indexing(func(s string) string { return s[max(0, len(s)-16):] }), "-7b1d-"},
	} {
		t.Run(name, func(t *testing.T) {
			r := verify(t, c.broker, props.Search{Schedules: 20})
			if r.Verdict != model.Violated || !strings.Contains(r.String(), c.text) {
				t.Fatalf("want a violation with %q, got:\n%s", c.text, r)
			}
			if again := verify(t, c.broker, props.Search{Script: r.Schedule}); again.Story != r.Story {
				t.Errorf("found\n%s\nreplayed\n%s", r, again)
			}
		})
	}
	twin, broken := ids(cut(1024)), ids(cut(32))
	twin.Search.Schedules, broken.Search = 100, props.Search{Schedules: 20, Expect: model.Phantom}
	props.CheckBroker(t, broken)
	if r := props.CheckBroker(t, twin); len(r.Notes) > 0 {
		t.Error(r)
	}
}

func TestABrokerMayRejectWhatItCannotHold(t *testing.T) {
	for _, rejection := range []error{fmt.Errorf("too long: %w", model.ErrRefused), errors.New("value too long")} {
		b := storing(func(m *model.Message) error {
			if len(m.ID) > 128 || m.Key != asciiOnly(m.Key) {
				return rejection
			}
			return nil
		})
		b.Search.Schedules = 200
		says(t, props.CheckBroker(t, b), "so these are not checked: keys with spaces and non-ASCII letters, ids of 300 bytes\n")
	}
}

func TestABrokerMayTakeLongToReject(t *testing.T) {
	rejecting := func(after time.Duration) props.Broker {
		return twist{publish: func(b model.Broker, ctx context.Context, msgs []model.Message) error {
			if !slices.ContainsFunc(msgs, func(m model.Message) bool { return len(m.ID) > 18 }) {
				return b.Publish(ctx, msgs...)
			}
			select {
			case <-ctx.Done():
			case <-time.After(after):
			}
			return errors.New("no attempt succeeded")
		}}.broker(inMemory)
	}
	slow, hanging := rejecting(10*time.Second), rejecting(24*time.Hour)
	slow.Search.Schedules, hanging.Search = 20, props.Search{Schedules: 20, Expect: model.Stuck}
	says(t, props.CheckBroker(t, slow), "not checked: ids that are UUIDs")
	props.CheckBroker(t, hanging)
}
