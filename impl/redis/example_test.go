package redis_test

import (
	"context"
	"log"

	"github.com/ackward-dev/ackward/impl/redis"
)

func ExampleOpen() {
	b, err := redis.Open(context.Background(), "redis://localhost:6379", redis.Options{Prefix: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	log.Println("this broker promises:", b.Guarantees())
}
