package redis_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/impl/redis"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func TestGuarantees(t *testing.T) {
	srv := server.ForTest(t, server.Config{Kind: server.Redis})
	props.CheckBroker(t, props.Broker{
		Server:     srv,
		Guarantees: redis.Guarantees,
		Open: func(ctx context.Context, s props.Setup) (model.Broker, error) {
			return redis.Open(ctx, srv.URL(), redis.Options{Prefix: s.Prefix, Lease: s.Lease, MaxAttempts: s.MaxAttempts})
		},
	})
}

func TestFullServerCanBeDrained(t *testing.T) {
	ctx := t.Context()
	b := start(t, map[string]string{"maxmemory": "4mb"}).open(t, redis.Options{})
	c, err := b.Subscribe(ctx, "t", "s")
	stored := -1
	publish := func() error {
		return b.Publish(ctx, model.Message{ID: fmt.Sprint(stored), Topic: "t", Key: "k", Payload: make([]byte, 100_000)})
	}
	for err == nil && stored < 1000 {
		stored++
		err = publish()
	}
	if !strings.Contains(fmt.Sprint(err), "OOM") {
		t.Fatalf("after %d messages: %v", stored, err)
	}
	into := make([]model.Delivery, 1)
	for i := range stored + 1 {
		if i == stored {
			err = publish() // its id was not kept when it was turned down
		} else {
			err = nil
		}
		if err == nil {
			_, err = c.Receive(ctx, into)
		}
		if err == nil {
			err = c.Ack(ctx, into...)
		}
		if err != nil || into[0].ID != fmt.Sprint(i) {
			t.Fatalf("message %d: got %s, %v", i, into[0].ID, err)
		}
	}
}
