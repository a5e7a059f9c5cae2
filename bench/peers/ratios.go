package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/aclements/go-moremath/stats"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/bench/peers/bare"
	"github.com/ackward-dev/ackward/bench/peers/inproc"
	"github.com/ackward-dev/ackward/internal/benchtarget"
	"github.com/ackward-dev/ackward/internal/catalog"
	"github.com/ackward-dev/ackward/internal/figure"
	"github.com/ackward-dev/ackward/model"
)

// A side measures one round, in messages a second.
type side func(context.Context) (float64, error)

// turns has the sides take turns, and returns the rates of each, round by round.
// Every other round runs backwards, so that a drift favours nobody.
func turns(ctx context.Context, rounds int, sides ...side) ([][]float64, error) {
	rates := make([][]float64, len(sides))
	for round := range rounds {
		for i := range sides {
			if round%2 == 1 {
				i = len(sides) - 1 - i
			}
			runtime.GC() // one side's garbage is not the next one's cost
			rate, err := sides[i](ctx)
			if err != nil {
				return nil, err
			}
			rates[i] = append(rates[i], rate)
		}
	}
	return rates, nil
}

func quantile(values []float64, q float64) float64 { return stats.Sample{Xs: values}.Quantile(q) }

// race returns the median rate of each side.
func race(ctx context.Context, rounds int, sides ...side) (medians []float64, err error) {
	rates, err := turns(ctx, rounds, sides...)
	for _, of := range rates {
		medians = append(medians, quantile(of, 0.5))
	}
	return medians, err
}

func harness(target bench.Target, load bench.Load, d time.Duration) side {
	load.For, load.Rounds = d, 1
	return func(ctx context.Context) (float64, error) {
		results, err := bench.Run(ctx, load, target)
		if err != nil {
			return 0, err
		}
		r := results[0]
		if r.Speed == nil {
			return 0, fmt.Errorf("%s is %s: %s", r.Broker, r.Verdict, r.Notes()[0])
		}
		if load.Backlog > 0 {
			return r.FillPerSec, nil
		}
		return r.MsgsPerSec, nil
	}
}

func loop(open bare.Open, url string, load bench.Load, d time.Duration) side {
	return func(ctx context.Context) (float64, error) {
		return bare.Rate(ctx, open, url, bare.Load{Batch: load.Batch, Publishers: load.Publishers, InFlight: cmp.Or(load.InFlight, 8192), For: d})
	}
}

// with starts a broker of the catalog for the length of use.
func with(ctx context.Context, name string, use func(target bench.Target, url string) error) error {
	config := catalog.Config{Broker: name, Direct: true}
	switch name {
	case "jetstream":
		config.AdapterSettings = map[string]string{"prefetch": fmt.Sprint(bare.JetStreamPending)}
	case "redis": // a rewrite of its log would take a core from whichever side was running
		config.ServerSettings = map[string]string{"auto-aof-rewrite-percentage": "0"}
	}
	started, err := catalog.Start(ctx, config)
	if err != nil {
		return err
	}
	return errors.Join(use(benchtarget.New(name, started, 0), started.URL()), started.Close())
}

func times(ours, theirs float64) string { return figure.Rate(figure.Round(ours/theirs, 3)) + "×" }

func aim(target string, met bool) string {
	if met {
		return target + ", met"
	}
	return target + ", **missed**"
}

func peer(name string, open func() model.Broker) bench.Target {
	return bench.Target{Name: name, Open: func(context.Context) (model.Broker, error) { return open(), nil }}
}

func memory(ctx context.Context, t *table) error {
	const d = 400 * time.Millisecond
	return with(ctx, "memory", func(ours bench.Target, _ string) error {
		var sides []side
		for _, load := range []bench.Load{{}, {Receive: 1}, {Batch: 256}} {
			for _, load.Check = range []bench.Check{bench.CheckCount, bench.CheckFull} {
				sides = append(sides, harness(ours, load, d))
			}
		}
		sides = append(sides, func(context.Context) (float64, error) { return bare.Channel(d), nil })
		// Watermill has two goroutines for each message in flight, so the bound
		// matters to it. The best of these counts.
		for _, inFlight := range []int{16, 128, 1024} {
			sides = append(sides, harness(peer("watermill", inproc.Watermill), bench.Load{Check: bench.CheckCount, InFlight: inFlight}, d))
		}
		r, err := race(ctx, *rounds, sides...)
		if err != nil {
			return err
		}
		// mempubsub sleeps a quarter of a second when it runs dry and ramps up its
		// fetches over seconds, so it gets one long round and a deep backlog.
		goCloud, err := harness(peer("gocloud", func() model.Broker { return inproc.GoCloud(time.Minute) }),
			bench.Load{Check: bench.CheckCount, InFlight: 1 << 16, Publishers: 8}, 10*d)(ctx)
		if err != nil {
			return err
		}
		channel, watermill := r[6], slices.Max(r[7:])

		t.head("`--broker memory`", "Counted", "Fully checked", "Peer", "Its rate", "Counted ÷ peer", "Target")
		row := func(flags string, at int, name string, theirs float64, target string) {
			t.row("`"+flags+"`", figure.Rate(r[at]), figure.Rate(r[at+1]), name, figure.Rate(theirs), times(r[at], theirs), target)
		}
		row("--batch 1", 0, "Watermill GoChannel", watermill, aim("10×", r[0] >= 10*watermill))
		t.row("", "", "", "gocloud mempubsub", figure.Rate(goCloud), times(r[0], goCloud), "")
		row("--batch 1 --receive 1", 2, "Watermill GoChannel", watermill, "")
		row("--batch 256", 4, "a bare channel", channel, aim("0.5×", r[4] >= channel/2))
		return nil
	})
}

// loads are the two shapes in which a durable broker can share its syncs.
var loads = []bench.Load{{Batch: 256, Publishers: 1}, {Batch: 1, Publishers: 64}}

func flagsOf(l bench.Load) string {
	if l.Publishers > 1 {
		return fmt.Sprintf("`--batch %d --publishers %d`", l.Batch, l.Publishers)
	}
	return fmt.Sprintf("`--batch %d`", l.Batch)
}

func disk(ctx context.Context, t *table) error {
	const d = 600 * time.Millisecond
	t.head("`--broker disk`, embedded", "Fully checked", "Peer", "Its rate", "Ratio", "Target")
	return with(ctx, "disk", func(ours bench.Target, _ string) error {
		err := with(ctx, "redis", func(_ bench.Target, url string) error {
			for _, load := range loads {
				sides := []side{harness(ours, load, d), loop(bare.RedisStreams, url, load, d)}
				if load.Publishers > 1 {
					sides = append(sides, loop(bare.Together(bare.RedisStreams), url, load, d))
				}
				r, err := race(ctx, *rounds, sides...)
				if err != nil {
					return err
				}
				t.row(flagsOf(load), figure.Rate(r[0]), "Redis Streams, across loopback", figure.Rate(r[1]), times(r[0], r[1]), aim("4×", r[0] >= 4*r[1]))
				if len(r) > 2 {
					t.row("", "", "the same, with overlapping publishes sent as one", figure.Rate(r[2]), times(r[0], r[2]), "")
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		r, err := race(ctx, *rounds, func(context.Context) (float64, error) { return bare.Sync(d / 2) },
			harness(ours, bench.Load{Backlog: 3000}, d), harness(ours, bench.Load{}, d))
		if err != nil {
			return err
		}
		for i, name := range []string{"`--batch 1 --backlog 3000`, the publisher alone", "`--batch 1`, the consumer's acks synced too"} {
			t.row(name, figure.Rate(r[1+i]), "a bare `fdatasync`", figure.Rate(r[0]), times(r[0], r[1+i])+" the cost", aim("1.3×", r[0] <= 1.3*r[1+i]))
		}
		return nil
	})
}
