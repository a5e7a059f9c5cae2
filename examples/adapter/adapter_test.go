package adapter_test

import (
	"context"
	"testing"

	"github.com/ackward-dev/ackward/examples/adapter"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

var queue = props.Broker{
	Open: func(_ context.Context, s props.Setup) (model.Broker, error) {
		return &adapter.Broker{Clock: s.Clock, Lease: s.Lease}, nil
	},
	Guarantees: model.Leases | model.Exclusive | model.StaleAcksRefused | model.AcksStick | model.KeepsHeaders,
}

func TestQueue(t *testing.T) { props.CheckBroker(t, queue) }

func FuzzQueue(f *testing.F) { props.FuzzBroker(f, queue) }

// The queue keeps no order, and the check catches a claim that it does.
func TestQueueIsNotOrdered(t *testing.T) {
	boastful := queue
	boastful.Guarantees = model.Leases | model.Ordered
	boastful.Search.Expect = model.OutOfOrder
	props.CheckBroker(t, boastful)
}
