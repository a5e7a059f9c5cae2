package kafka_test

import (
	"context"
	"log"

	"github.com/ackward-dev/ackward/impl/kafka"
)

func ExampleConfig() {
	b, err := kafka.Config{Partitions: 16}.Open(context.Background(), "kafka://localhost:9092", kafka.Options{Prefix: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
}

func ExampleOpen() {
	b, err := kafka.Open(context.Background(), "kafka://localhost:9092", kafka.Options{Prefix: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	log.Println("this broker promises:", b.Guarantees())
}
