// Command slowed stands in for a build of ackward whose memory broker has become
// 25% slower, to show that the gate notices. It takes only the flags that
// "ackward bench gate" passes, and --check.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"time"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

// An idler stops for a quarter of the time. It serves one publisher.
type idler struct {
	model.Broker
	calls   int
	resumed time.Time
}

func (b *idler) Publish(ctx context.Context, msgs ...model.Message) error {
	// The stops are long, or consumers would use them to catch up and hide some.
	if b.calls++; b.calls%1024 == 0 {
		if ran := time.Since(b.resumed); ran > 12*time.Millisecond {
			for until := time.Now().Add(ran / 3); b.resumed.Before(until); {
				b.resumed = time.Now()
			}
		}
	}
	return b.Broker.Publish(ctx, msgs...)
}

func main() {
	var load bench.Load
	flag.Bool("json", true, "")
	flag.IntVar(&load.Rounds, "rounds", 0, "")
	flag.DurationVar(&load.For, "for", 0, "")
	flag.StringVar((*string)(&load.Check), "check", "", "")
	_ = flag.CommandLine.Parse(os.Args[min(2, len(os.Args)):]) // after "bench"; it exits on an error

	results, err := bench.Run(context.Background(), load, bench.Target{
		Name: "memory", Guarantees: model.Ordered | model.AcksStick | model.StaleAcksRefused,
		Open: func(context.Context) (model.Broker, error) {
			return &idler{Broker: broker.New(broker.Options{}), resumed: time.Now()}, nil
		},
	})
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(bench.NewReport(results))
	}
	if err != nil {
		log.Fatal(err)
	}
}
