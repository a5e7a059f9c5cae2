// Package servicetest is a small service for the tests of the packages that run and judge one.
package servicetest

import (
	"context"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/model"
)

// Start is when its runs begin.
var Start = time.Date(2024, 1, 10, 10, 0, 0, 0, time.UTC)

// Host returns the host of a service whose one consumer, "worker/1", hands each
// message to handle, with a list that is observed. An id's first letter is its key.
func Host(t *testing.T, handle func(list *[]string, m model.Message), ids ...string) (*host.Host, host.Case) {
	t.Helper()
	spec := &host.Spec{Queue: host.Queue{Consumers: 1}, Parts: []host.Part{{
		Name:    "service",
		Observe: []host.Observation{{Name: "list", View: func(list any) any { return list }}},
		Start: func(in *host.Instance) {
			list := in.Shared("list", func() any { return &[]string{} }).(*[]string)
			in.Subscribe("events", "worker", func(_ context.Context, m model.Message) error {
				handle(list, m)
				return nil
			})
		},
	}}}
	for _, id := range ids {
		spec.Input = append(spec.Input, host.Item{Message: model.Message{ID: id, Key: id[:1], Topic: "events"}})
	}
	if err := spec.Complete(); err != nil {
		t.Fatal(err)
	}
	h := host.New(t, spec)
	t.Cleanup(func() {
		if err := h.Close(); err != nil {
			t.Error(err)
		}
	})
	return h, host.Case{Items: spec.Input}
}

// Play makes one simulated run with that move, which must come to rest.
func Play(t *testing.T, h *host.Host, c host.Case, s host.Setting, move string) *host.Run {
	t.Helper()
	m, err := chaos.ParseMove(move)
	if err != nil {
		t.Fatal(err)
	}
	run, err := h.Play(host.Simulated, c, s, engine.Plan{Moves: []chaos.Move{m}}, func(*host.Snapshot) bool { return true })
	if err != nil || run.Last() == nil || len(run.Trace.Moves) != 1 {
		t.Fatalf("%s: %v, %+v", move, err, run)
	}
	return run
}

// Append adds the message's id to the list.
func Append(list *[]string, m model.Message) { *list = append(*list, m.ID) }
