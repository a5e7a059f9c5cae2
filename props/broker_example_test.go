package props_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/ackward-dev/ackward/examples/adapter"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// Package examples/adapter runs this check, and a fuzz test beside it.
func ExampleCheckBroker() {
	inTest(func(t *testing.T) {
		props.CheckBroker(t, props.Broker{
			Open: func(_ context.Context, s props.Setup) (model.Broker, error) {
				return &adapter.Broker{Clock: s.Clock, Lease: s.Lease}, nil
			},
			Guarantees: model.Leases | model.Exclusive,
		})
	})
}

func ExampleVerifyBroker() {
	report, err := props.VerifyBroker(context.Background(), props.Broker{
		Open: func(_ context.Context, s props.Setup) (model.Broker, error) {
			return broker.New(broker.Options{Clock: s.Clock, Yield: s.Yield, Lease: s.Lease, MaxAttempts: s.MaxAttempts}), nil
		},
		// This broker has no log, so the second claim is false.
		Guarantees: model.Leases | model.SurvivesKill,
	})
	fmt.Println(report.Verdict, report.Violations[0].Kind, err)
	// Output: violated lost <nil>
}

// A script runs one schedule in place of the search.
func ExampleSearch_script() {
	report, err := props.VerifyBroker(context.Background(), props.Broker{
		Open: func(_ context.Context, s props.Setup) (model.Broker, error) {
			return &adapter.Broker{Clock: s.Clock, Lease: s.Lease}, nil
		},
		Guarantees: model.Leases,
		Search:     props.Search{Script: "ack-lost at warehouse/1 ack 1"},
	})
	fmt.Println(report.Verdict, err)
	fmt.Print(report.Story)
	// Output:
	// held <nil>
	// nothing went wrong in this schedule
	//
	//   1  publisher/1  publishes evt-1
	//   2  warehouse/1  receives evt-1
	//   3  warehouse/1  applies evt-1
	//   4  warehouse/1  acks evt-1                            ✗ the ack is lost
	//   5  warehouse/1  receives evt-1 again
	//   6  warehouse/1  acks evt-1
}
