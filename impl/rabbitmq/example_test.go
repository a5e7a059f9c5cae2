package rabbitmq_test

import (
	"context"
	"log"

	"github.com/ackward-dev/ackward/impl/rabbitmq"
)

func ExampleOpen() {
	b, err := rabbitmq.Open(context.Background(), "amqp://guest:guest@localhost:5672/", rabbitmq.Options{Prefix: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	log.Println("this broker promises:", b.Guarantees())
}

func ExampleConfig_Open() {
	b, err := rabbitmq.Config{Management: "https://localhost:15671"}.Open(context.Background(), "amqps://app:secret@localhost/", rabbitmq.Options{Prefix: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
}
