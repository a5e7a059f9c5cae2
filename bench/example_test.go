package bench_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

func ExampleRun() {
	target := bench.Target{
		Name:       "mine",
		Guarantees: model.Ordered | model.AcksStick,
		Open: func(context.Context) (model.Broker, error) {
			return broker.New(broker.Options{}), nil
		},
	}
	load := bench.Load{Batch: 64, For: 100 * time.Millisecond}
	results, err := bench.Run(context.Background(), load, target)
	if err != nil {
		log.Fatal(err)
	}
	r := results[0] // r.Speed is nil unless the run held
	fmt.Println(r.Verdict, r.Checked, r.Speed != nil && r.MsgsPerSec > 0)
	// Output: held [loss phantoms repeats after an ack per-key order content] true
}
