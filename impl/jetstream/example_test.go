package jetstream_test

import (
	"context"
	"log"

	"github.com/ackward-dev/ackward/impl/jetstream"
)

func ExampleOpen() {
	b, err := jetstream.Open(context.Background(), "nats://localhost:4222", jetstream.Options{Prefix: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	log.Println("this broker promises:", b.Guarantees())
}

func ExampleConfig_Open() {
	b, err := jetstream.Config{Replicas: 3}.Open(context.Background(), "nats://host1:4222,host2:4222", jetstream.Options{Prefix: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
}
