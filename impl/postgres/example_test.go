package postgres_test

import (
	"context"
	"log"

	"github.com/ackward-dev/ackward/impl/postgres"
)

func ExampleOpen() {
	b, err := postgres.Open(context.Background(), "postgres://app@localhost/shop", postgres.Options{Prefix: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	log.Println("this broker promises:", b.Guarantees())
}
