package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/bench/peers/bare"
	"github.com/ackward-dev/ackward/internal/figure"
)

type client struct {
	broker string
	warmUp int // rounds that do not count
	open   bare.Open
}

// NATS and RabbitMQ do best when each publish is sent as it comes.
var clients = []client{
	{"redis", 1, bare.Together(bare.Redis)},
	{"jetstream", 0, bare.JetStream},
	{"rabbitmq", 1, bare.RabbitMQ},
	{"kafka", 4, bare.Together(bare.Kafka)}, // until the JVM has compiled its hot paths
	{"postgres", 1, bare.Together(bare.Postgres)},
}

func realBrokers(ctx context.Context, t *table) error {
	chosen := strings.Split(*servers, ",")
	for _, name := range chosen {
		if !slices.ContainsFunc(clients, func(c client) bool { return c.broker == name }) {
			return fmt.Errorf("there is no bare loop for %q", name)
		}
	}
	t.head("Broker", "Load", "Adapter, fully checked", "Bare client", "Share", "Middle half of the rounds", "Target")
	for _, c := range clients {
		if !slices.Contains(chosen, c.broker) {
			t.keep(c.broker)
			continue
		}
		if err := with(ctx, c.broker, func(ours bench.Target, url string) error {
			return errors.Join(c.compare(ctx, t, ours, url, loads[0]), c.compare(ctx, t, ours, url, loads[1]))
		}); err != nil {
			return fmt.Errorf("%s: %w", c.broker, err)
		}
	}
	return nil
}

// compare takes the share round by round, since neighbouring turns meet the same machine.
func (c client) compare(ctx context.Context, t *table, ours bench.Target, url string, load bench.Load) error {
	const d = 1500 * time.Millisecond
	if c.broker == "jetstream" {
		load.InFlight = bare.JetStreamPending // 8,192 would take seconds to fill
	}
	rates, err := turns(ctx, c.warmUp+*rounds, loop(c.open, url, load, d), harness(ours, load, d))
	if err != nil {
		return err
	}
	plain, adapter := rates[0][c.warmUp:], rates[1][c.warmUp:]
	shares := make([]float64, len(adapter))
	for i := range shares {
		shares[i] = 100 * adapter[i] / plain[i]
	}
	share := quantile(shares, 0.5)
	t.row(c.broker, flagsOf(load), figure.Rate(quantile(adapter, 0.5)), figure.Rate(quantile(plain, 0.5)), fmt.Sprintf("%.1f%%", share),
		fmt.Sprintf("%.0f%% to %.0f%%", quantile(shares, 0.25), quantile(shares, 0.75)), aim("90%", share >= 90))
	return nil
}
