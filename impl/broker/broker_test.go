package broker_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

func TestEachSubscriptionGetsWhatFollowsIt(t *testing.T) {
	both(t, broker.Options{}, func(t *testing.T, b *broker.Broker, _ *handClock) {
		publish(t, b, "1")
		early := subscribe(t, b, "early")
		publish(t, b, "2")
		late := subscribe(t, b, "late")
		publish(t, b, "3")
		check(t, b.Publish(ctx, model.Message{ID: "4", Topic: "other"}))
		expect(t, early, "2", "3")
		expect(t, late, "3")
		_, err := b.Subscribe(ctx, "other", "early")
		wantError(t, err, model.ErrRefused)
	})
}

func TestKeyWaitsWhileOthersFlow(t *testing.T) {
	both(t, broker.Options{}, func(t *testing.T, b *broker.Broker, _ *handClock) {
		c1, c2 := subscribe(t, b, "s"), subscribe(t, b, "s")
		publish(t, b, "a1", "a2", "b1", "b2")
		first := expect(t, c1, "a1", "b1")
		expect(t, c2)
		check(t, c1.Ack(ctx, first[1]))
		expect(t, c2, "b2")
		check(t, c1.Ack(ctx, first[0]))
		expect(t, c2, "a2")
	})
}

func TestLeases(t *testing.T) {
	both(t, broker.Options{Lease: 10 * time.Second}, func(t *testing.T, b *broker.Broker, clock *handClock) {
		c1, c2 := subscribe(t, b, "s"), subscribe(t, b, "s")
		publish(t, b, "a1", "a2", "b1")
		old := expect(t, c1, "a1", "b1")
		clock.advance(9 * time.Second)
		expect(t, c2)
		check(t, c1.(model.Extender).Extend(ctx, old[1]))
		clock.advance(time.Second)
		again := expect(t, c2, "a1")
		if again[0].Attempt != 2 {
			t.Errorf("attempt %d, want 2", again[0].Attempt)
		}
		wantError(t, c1.Ack(ctx, old[0]), model.ErrStale)
		wantError(t, c1.Nack(ctx, again[0]), model.ErrStale)
		err := c1.Ack(ctx, old...)
		if model.OutcomeOf(err, 0) != model.Refused || model.OutcomeOf(err, 1) != model.Done {
			t.Errorf("ack of a stale and a held message: %v", err)
		}
		expect(t, c1)
	})
}

func TestReceiptOfAnotherSubscriptionIsStale(t *testing.T) {
	both(t, broker.Options{}, func(t *testing.T, b *broker.Broker, _ *handClock) {
		x, y := subscribe(t, b, "x"), subscribe(t, b, "y")
		publish(t, b, "1")
		expect(t, y, "1")
		wantError(t, y.Ack(ctx, expect(t, x, "1")...), model.ErrStale)
		wantError(t, y.Ack(ctx, model.Delivery{}), model.ErrStale)
	})
}

func TestBackoffDoublesThenDeadLetters(t *testing.T) {
	opts := broker.Options{MaxAttempts: 4, Backoff: time.Second, MaxBackoff: 3 * time.Second}
	both(t, opts, func(t *testing.T, b *broker.Broker, clock *handClock) {
		c := subscribe(t, b, "s")
		publish(t, b, "a1", "a2", "a3")
		for _, pause := range []time.Duration{time.Second, 2 * time.Second, 3 * time.Second} {
			check(t, c.Nack(ctx, expect(t, c, "a1")...))
			clock.advance(pause - 1)
			expect(t, c)
			clock.advance(1)
		}
		expectDead(t, b)
		check(t, c.Nack(ctx, expect(t, c, "a1")...))
		expectDead(t, b, "a1")

		held := expect(t, c, "a2")
		check(t, b.Revive(ctx, "s", "a1", "a1", "unknown"))
		expectDead(t, b)
		expect(t, c)
		check(t, c.Ack(ctx, held...))
		if d := expect(t, c, "a1"); d[0].Attempt != 1 {
			t.Errorf("attempt %d after a revival", d[0].Attempt)
		}
	})
}

func TestEndedLeaseIsChargedAndCloseIsNot(t *testing.T) {
	both(t, broker.Options{MaxAttempts: 1}, func(t *testing.T, b *broker.Broker, clock *handClock) {
		c := subscribe(t, b, "s")
		publish(t, b, "a1", "a2")
		held := expect(t, c, "a1")
		check(t, c.Close())
		wantError(t, c.Ack(ctx, held...), model.ErrClosed)
		c = subscribe(t, b, "s")
		expect(t, c, "a1")
		clock.advance(time.Minute)
		expect(t, c, "a2")
		expectDead(t, b, "a1")
		check(t, b.Discard(ctx, "s", "a1"))
		want := broker.Stats{Topic: "t", Subscription: "s", Backlog: 1, Held: 1, Bytes: 7}
		if got := b.Stats()[0]; got != want {
			t.Errorf("stats %+v, want %+v", got, want)
		}
	})
}

func TestDedupWindowIsExact(t *testing.T) {
	const window = 50
	both(t, broker.Options{DedupWindow: window}, func(t *testing.T, b *broker.Broker, _ *handClock) {
		c := subscribe(t, b, "s")
		for i := range 500 {
			id := fmt.Sprint(i)
			publish(t, b, id, id, fmt.Sprint(max(i-window+1, 0)))
			check(t, c.Ack(ctx, expect(t, c, id)...))
		}
		check(t, b.Publish(ctx, model.Message{ID: "500", Topic: "other"}))
		publish(t, b, "450", "500")
		expect(t, c, "450", "500")
	})
}

func TestFullBacklogRefusesAndForgetsTheID(t *testing.T) {
	opts := broker.Options{MaxMessages: 2, MaxAttempts: 1, MaxDeadLetters: 1, RefuseWhenFull: true}
	both(t, opts, func(t *testing.T, b *broker.Broker, _ *handClock) {
		c := subscribe(t, b, "s")
		wantError(t, b.Publish(ctx, messages("1", "2", "3")...), broker.ErrTooLarge)
		publish(t, b, "1", "2")
		wantError(t, b.Publish(ctx, messages("3")...), broker.ErrFull, model.ErrRefused)
		publish(t, b, "2") // a retry takes no room
		check(t, c.Nack(ctx, expect(t, c, "1", "2")...))
		publish(t, b, "3") // one dead letter is kept aside, and the other counts
		wantError(t, b.Publish(ctx, messages("4")...), broker.ErrFull)
		check(t, b.Unsubscribe(ctx, "s"))
		publish(t, b, "4")
		_, err := poll(c)
		wantError(t, err, model.ErrClosed)
		expect(t, subscribe(t, b, "s"))
	})
}

func TestByteLimit(t *testing.T) {
	both(t, broker.Options{MaxBytes: 10, RefuseWhenFull: true}, func(t *testing.T, b *broker.Broker, _ *handClock) {
		c := subscribe(t, b, "s")
		publish(t, b, "1", "2")
		wantError(t, b.Publish(ctx, messages("3")...), broker.ErrFull)
		check(t, c.Ack(ctx, expect(t, c, "1", "2")...))
		publish(t, b, "3")
	})
}

func TestBadInputIsRefusedWhole(t *testing.T) {
	long := strings.Repeat("x", broker.MaxName+1)
	cases := map[string]model.Message{
		"id is empty":    {Topic: "t"},
		"topic is empty": {ID: "x"},
		"id has":         {ID: long, Topic: "t"},
		"topic has":      {ID: "x", Topic: long},
		"key has":        {ID: "x", Topic: "t", Key: long},
		"payload has":    {ID: "x", Topic: "t", Payload: make([]byte, broker.MaxPayload+1)},
	}
	both(t, broker.Options{}, func(t *testing.T, b *broker.Broker, _ *handClock) {
		c := subscribe(t, b, "s")
		for want, m := range cases {
			err := b.Publish(ctx, append(messages("1"), m)...)
			if wantError(t, err, model.ErrRefused); !strings.Contains(err.Error(), want) {
				t.Errorf("%q does not say %q", err, want)
			}
		}
		ended, cancel := context.WithCancel(ctx)
		cancel()
		wantError(t, b.Publish(ended, messages("1")...), model.ErrRefused, context.Canceled)
		_, err := c.Receive(ctx, nil)
		wantError(t, err, model.ErrRefused)
		_, err = b.DeadLetters(ctx, "unknown", 1)
		wantError(t, err, broker.ErrNoSubscription)
		expect(t, c)

		edge := model.Message{ID: long[1:], Topic: "t", Key: long[1:], Payload: make([]byte, 300<<10)}
		check(t, b.Publish(ctx, edge))
		if ds, err := poll(c); err != nil || len(ds) != 1 || !equalMessages(ds[0].Message, edge) {
			t.Errorf("a message at the limits came back changed: %v", err)
		}
		check(t, b.Close())
		check(t, b.Close())
		wantError(t, b.Publish(ctx, messages("1")...), model.ErrClosed)
	})
}

// The broker moves what is left into less memory, which must not show.
func TestFewMessagesOutliveALargeBacklog(t *testing.T) {
	const count, keys = 70_000, 50
	both(t, broker.Options{MaxAttempts: 1, DedupWindow: -1}, func(t *testing.T, b *broker.Broker, _ *handClock) {
		c := subscribe(t, b, "s")
		publish(t, b, "dead1", "stuck1", "stuck2", "stuck3")
		held := expect(t, c, "dead1", "stuck1")
		check(t, c.Nack(ctx, held[0]))
		msgs := make([]model.Message, count)
		for i := range msgs {
			msgs[i] = model.Message{ID: "x", Topic: "t", Key: string(rune('0' + i%keys))}
		}
		check(t, b.Publish(ctx, msgs...))
		for range count / keys {
			ds, err := poll(c)
			check(t, errors.Join(err, c.Ack(ctx, ds...)))
		}
		publish(t, b, "stuck4")
		expectDead(t, b, "dead1")
		check(t, c.Ack(ctx, held[1]))
		for _, id := range []string{"stuck2", "stuck3", "stuck4"} {
			check(t, c.Ack(ctx, expect(t, c, id)...))
		}
	})
}
