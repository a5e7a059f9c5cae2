package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/impl/jetstream"
	"github.com/ackward-dev/ackward/impl/postgres"
	"github.com/ackward-dev/ackward/impl/redis"
	"github.com/ackward-dev/ackward/model"
)

const want = `checkout    2 of 10 mugs are paid
email       the confirmation is sent
warehouse   8 mugs are left
accounting  2400 cents are booked
app         the order is paid
loyalty     2 points are given
picking     the order is Processing
`

// It leaves out the servers that take seconds to start.
func TestSell(t *testing.T) {
	for kind, open := range map[server.Kind]func(ctx context.Context, url string) (model.Broker, error){
		"embedded": func(ctx context.Context, _ string) (model.Broker, error) { return connect(ctx) },
		server.JetStream: func(ctx context.Context, url string) (model.Broker, error) {
			return jetstream.Open(ctx, url, jetstream.Options{MaxAttempts: 3})
		},
		server.Postgres: func(ctx context.Context, url string) (model.Broker, error) {
			return postgres.Open(ctx, url, postgres.Options{MaxAttempts: 3})
		},
		server.Redis: func(ctx context.Context, url string) (model.Broker, error) {
			return redis.Open(ctx, url, redis.Options{MaxAttempts: 3})
		},
	} {
		t.Run(string(kind), func(t *testing.T) {
			var url string
			if kind != "embedded" {
				url = server.ForTest(t, server.Config{Kind: kind}).URL()
			}
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			b, err := open(ctx, url)
			if err != nil {
				t.Fatal(err)
			}
			defer b.Close()
			var out strings.Builder
			if err := sell(ctx, b, &out); err != nil || out.String() != want {
				t.Errorf("it printed\n%sand ended with %v", &out, err)
			}
		})
	}
}
