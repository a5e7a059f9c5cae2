package inproc_test

import (
	"cmp"
	"context"
	"testing"

	"github.com/ackward-dev/ackward/bench/peers/inproc"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// check shows that a peer keeps all of holds together, and that each further
// guarantee fails in the way that breaks says. docs/benchmarks.md has the table.
func check(t *testing.T, open func(props.Setup) model.Broker, holds model.Guarantees, breaks map[model.Guarantees]model.Kind) {
	claim := func(name string, more model.Guarantees, search props.Search) {
		t.Run(cmp.Or(name, more.String()), func(t *testing.T) {
			props.CheckBroker(t, props.Broker{
				Open:       func(_ context.Context, s props.Setup) (model.Broker, error) { return open(s), nil },
				Guarantees: holds | more,
				Search:     search,
			})
		})
	}
	claim("what holds", 0, props.Search{Seed: 1})
	for guarantee, kind := range breaks {
		// Their goroutines make the search vary from run to run, so it gets room.
		claim("", guarantee, props.Search{Seed: 1, Schedules: 50_000, Expect: kind})
	}
}

func TestWatermill(t *testing.T) {
	check(t, func(props.Setup) model.Broker { return inproc.Watermill() },
		model.AcksStick|model.Exclusive|model.StaleAcksRefused,
		map[model.Guarantees]model.Kind{model.Ordered: model.OutOfOrder, model.Dedup: model.DuplicateMessage, model.Leases: model.Lost})
}

func TestGoCloud(t *testing.T) {
	check(t, func(s props.Setup) model.Broker { return inproc.GoCloud(s.Lease) },
		model.Leases,
		map[model.Guarantees]model.Kind{
			model.Ordered: model.OutOfOrder, model.Dedup: model.DuplicateMessage, model.AcksStick: model.AckUndone,
			model.Exclusive: model.TwoHolders, model.StaleAcksRefused: model.StaleAck,
		})
}
