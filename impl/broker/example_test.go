package broker_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

func ExampleOpen() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "queue")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	b, err := broker.Open(dir, broker.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()

	// Subscribe first: a subscription is owed what is published after its creation.
	c, err := b.Subscribe(ctx, "orders", "warehouse")
	if err != nil {
		log.Fatal(err)
	}
	err = b.Publish(ctx, model.Message{ID: "evt-1", Topic: "orders", Key: "1001", Payload: []byte("paid")})
	if err != nil {
		log.Fatal(err)
	}

	batch := make([]model.Delivery, 64)
	n, err := c.Receive(ctx, batch)
	if err != nil {
		log.Fatal(err)
	}
	for _, d := range batch[:n] {
		fmt.Printf("order %s is %s\n", d.Key, d.Payload)
	}
	if err := c.Ack(ctx, batch[:n]...); err != nil {
		log.Fatal(err)
	}
	// Output: order 1001 is paid
}

func ExampleBroker_PublishAfter() {
	ctx := context.Background()
	b := broker.New(broker.Options{})
	defer b.Close()
	c, _ := b.Subscribe(ctx, "orders", "warehouse")

	reminder := model.Message{ID: "evt-1", Topic: "orders", Headers: map[string]string{"type": "reminder"}}
	if err := b.PublishAfter(ctx, 10*time.Millisecond, reminder); err != nil {
		log.Fatal(err)
	}

	batch := make([]model.Delivery, 1)
	_, _ = c.Receive(ctx, batch) // waits until it is due
	fmt.Println(batch[0].ID, batch[0].Headers["type"])
	// Output: evt-1 reminder
}

func ExampleBroker_Revive() {
	ctx := context.Background()
	b := broker.New(broker.Options{MaxAttempts: 1})
	defer b.Close()
	c, _ := b.Subscribe(ctx, "orders", "warehouse")
	_ = b.Publish(ctx, model.Message{ID: "evt-1", Topic: "orders"})
	batch := make([]model.Delivery, 1)
	_, _ = c.Receive(ctx, batch)
	_ = c.Nack(ctx, batch...)

	letters, err := b.DeadLetters(ctx, "warehouse", 100)
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range letters {
		if err := b.Revive(ctx, "warehouse", m.ID); err != nil {
			log.Fatal(err)
		}
	}

	_, _ = c.Receive(ctx, batch)
	fmt.Println(batch[0].ID, "attempt", batch[0].Attempt)
	// Output: evt-1 attempt 1
}
