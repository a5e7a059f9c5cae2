package consumer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/impl/consumer"
	"github.com/ackward-dev/ackward/model"
)

func ExampleRun() {
	b := broker.New(broker.Options{})
	defer b.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	// A subscription is owed what is published after its creation.
	c, err := b.Subscribe(ctx, "orders", "warehouse")
	if err != nil {
		log.Fatal(err)
	}
	c.Close()
	err = b.Publish(ctx,
		model.Message{ID: "evt-1", Topic: "orders", Key: "1001", Payload: []byte("paid")},
		model.Message{ID: "evt-2", Topic: "orders", Key: "1001", Payload: []byte("shipped")})
	if err != nil {
		log.Fatal(err)
	}

	handle := func(_ context.Context, m model.Message) error {
		fmt.Printf("order %s is %s\n", m.Key, m.Payload)
		if m.ID == "evt-2" {
			stop()
		}
		return nil
	}
	err = consumer.Run(ctx, b, "orders", "warehouse", handle, consumer.Options{Concurrency: 8})
	fmt.Println(err, b.Stats()[0].Backlog)
	// Output:
	// order 1001 is paid
	// order 1001 is shipped
	// <nil> 0
}
