package consumer_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/ackward-dev/ackward/impl/consumer"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A journal lists the ids of each key in the order of their first handling.
type journal struct {
	mu    sync.Mutex
	byKey map[string][]string
}

// TestHoldsUnderTheSearch runs the loop through crashes, stops, lost calls and
// ended leases, also on a broker that hands out a key's messages together.
func TestHoldsUnderTheSearch(t *testing.T) {
	for name, queue := range map[string]props.Queue{"ordered": {}, "pipelined": {Pipelined: true}} {
		t.Run(name, func(t *testing.T) {
			props.CheckService(t, props.Service{
				Broker: queue,
				Input: props.Messages("t",
					model.Message{ID: "a1", Key: "a"}, model.Message{ID: "a2", Key: "a"}, model.Message{ID: "b1", Key: "b"}),
				Start: func(env *props.Env) {
					j := props.Shared(env, "journal", func() *journal { return &journal{byKey: map[string][]string{}} })
					handler := env.Track("s", func(ctx context.Context, m model.Message) error {
						return env.Call(ctx, props.Call{Name: "record", Key: m.ID}, func() error {
							j.mu.Lock()
							defer j.mu.Unlock()
							if !slices.Contains(j.byKey[m.Key], m.ID) {
								j.byKey[m.Key] = append(j.byKey[m.Key], m.ID)
							}
							return nil
						})
					})
					env.Go("consumer", func(ctx context.Context) error {
						return consumer.Run(ctx, env.Broker, "t", "s", handler, consumer.Options{Concurrency: 3, OnError: func(error) {}})
					})
				},
				Observe: props.Value("journal", func(j *journal) any { return j.byKey }),
				Search:  props.Search{Schedules: 300},
			})
		})
	}
}
