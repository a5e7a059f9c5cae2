package history_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/model/history"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func judgeRecording(t *testing.T, rec *history.Recorder, file *bytes.Buffer) *history.Report {
	t.Helper()
	must(t, rec.Drained(t.Context()))
	report, err := history.Check(t.Context(), 0, history.Source{Reader: file})
	must(t, err)
	return report
}

// swapping breaks the order of a batch.
type swapping struct{ model.Broker }

func (b swapping) Publish(ctx context.Context, msgs ...model.Message) error {
	msgs = slices.Clone(msgs)
	slices.Reverse(msgs)
	return b.Broker.Publish(ctx, msgs...)
}

func TestWrapRecordsConcurrentCalls(t *testing.T) {
	const workers, batches = 4, 25
	for want, plant := range map[model.Verdict]func(model.Broker) model.Broker{
		model.Held:     func(b model.Broker) model.Broker { return b },
		model.Violated: func(b model.Broker) model.Broker { return swapping{b} },
	} {
		var file bytes.Buffer
		rec := history.NewRecorder(&file)
		b := rec.Wrap(plant(broker.New(broker.Options{})), "shop", model.Terms{})
		defer b.Close()
		ctx, done := context.WithCancel(t.Context())
		defer done()
		var acked atomic.Int64
		var running sync.WaitGroup
		for w := range workers {
			c, err := b.Subscribe(ctx, "orders", "warehouse")
			must(t, err)
			if _, ok := c.(model.Extender); !ok {
				t.Error("the consumer can no longer extend its leases")
			}
			running.Go(func() {
				for into := make([]model.Delivery, 3); ctx.Err() == nil; {
					n, _ := c.Receive(ctx, into)
					if c.Ack(ctx, into[:n]...) == nil && acked.Add(int64(n)) == 2*workers*batches {
						done()
					}
				}
			})
			running.Go(func() {
				for n := range batches {
					m := func(part string) model.Message {
						return model.Message{ID: fmt.Sprint(w, "-", n, part), Topic: "orders", Key: fmt.Sprint(n % 3)}
					}
					if err := b.Publish(t.Context(), m("a"), m("b")); err != nil {
						t.Error(err)
						done()
					}
				}
			})
		}
		running.Wait()
		report := judgeRecording(t, rec, &file)
		if report.Verdict != want || report.Subscriptions[0].Confirmed != 2*workers*batches {
			t.Errorf("got %+v, want %v", report, want)
		}
	}
}

func TestWrapFollowsDeadLetters(t *testing.T) {
	ctx := t.Context()
	var file bytes.Buffer
	rec := history.NewRecorder(&file)
	b := rec.Wrap(broker.New(broker.Options{MaxAttempts: 1}), "shop", model.Terms{})
	defer b.Close()
	c, err := b.Subscribe(ctx, "orders", "warehouse")
	must(t, err)
	for _, id := range []string{"revived", "next", "poison"} {
		must(t, b.Publish(ctx, model.Message{ID: id, Topic: "orders", Key: "k"}))
	}
	if b.Publish(ctx, model.Message{Topic: "orders"}) == nil || b.Publish(ctx, model.Message{ID: "no topic"}) == nil {
		t.Error("the broker's refusals were not passed on")
	}
	settle := func(how func(context.Context, ...model.Delivery) error) {
		into := make([]model.Delivery, 1)
		_, err := c.Receive(ctx, into)
		must(t, err)
		must(t, how(ctx, into...))
	}
	settle(c.Nack)
	settle(c.Ack) // this would seem to overtake, if the death were recorded late
	settle(c.Nack)
	must(t, b.(model.DeadLetterer).Revive(ctx, "warehouse", "revived"))
	settle(c.Ack)

	report := judgeRecording(t, rec, &file)
	want := model.Counts{Published: 3, Confirmed: 3, Delivered: 3, Redelivered: 1, Dead: 1}
	if report.Verdict != model.Held || report.Subscriptions[0].Counts != want {
		t.Errorf("got %+v", report)
	}
}

type failsOnce struct{ writes int }

func (w *failsOnce) Write(p []byte) (int, error) {
	if w.writes++; w.writes == 1 {
		return 0, io.ErrShortWrite
	}
	return len(p), nil
}

func TestARecordingWithAGapIsNeverDrained(t *testing.T) {
	var w failsOnce
	rec := history.NewRecorder(&w)
	rec.Record(model.Event{Op: model.OpEffect, ID: "a", Sub: "s"})
	if err := rec.Drained(t.Context()); !errors.Is(err, io.ErrShortWrite) || w.writes != 1 {
		t.Errorf("%v after %d writes", err, w.writes)
	}
}
