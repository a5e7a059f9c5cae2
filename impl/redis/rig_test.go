package redis_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/redis"
	"github.com/ackward-dev/ackward/model"
)

func init() { logging.Disable() }

// patience bounds a wait for something that must happen.
const patience = 30 * time.Second

// A node is a private server, and an ordinary client of it.
type node struct {
	*goredis.Client
	server *server.Server
	addr   string
}

func start(t *testing.T, settings map[string]string) *node {
	t.Helper()
	srv := server.ForTest(t, server.Config{Kind: server.Redis, Settings: settings})
	addr := strings.TrimPrefix(srv.DirectURL(), "redis://")
	client := goredis.NewClient(&goredis.Options{Addr: addr, ReadTimeout: patience})
	t.Cleanup(func() { client.Close() })
	return &node{client, srv, addr}
}

func (n *node) open(t *testing.T, o redis.Options) adapter.Broker {
	t.Helper()
	return open(t, redis.Config{}, "redis://"+n.addr, o)
}

// open returns a broker whose leases outlast the test, so that no lapse can hide a fault.
func open(t *testing.T, c redis.Config, url string, o redis.Options) adapter.Broker {
	t.Helper()
	o.Lease, o.Backoff, o.ConnectTimeout = time.Hour, time.Millisecond, patience
	b, err := c.Open(t.Context(), url, o)
	ok(t, err)
	t.Cleanup(func() { b.Close() })
	return b
}

func (n *node) do(t *testing.T, args ...any) any {
	t.Helper()
	reply, err := n.Do(t.Context(), args...).Result()
	ok(t, err)
	return reply
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func subscribe(t *testing.T, b model.Broker) model.Consumer {
	t.Helper()
	c, err := b.Subscribe(t.Context(), "t", "s")
	ok(t, err)
	return c
}

func messages(key string, ids ...string) (msgs []model.Message) {
	for _, id := range ids {
		msgs = append(msgs, model.Message{ID: id, Topic: "t", Key: key})
	}
	return msgs
}

// receive waits for n messages.
func receive(t *testing.T, c model.Consumer, n int) []model.Delivery {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	ds := make([]model.Delivery, n)
	for got := 0; got < n; {
		more, err := c.Receive(ctx, ds[got:])
		if err != nil {
			t.Fatalf("after %d of %d messages: %v", got, n, err)
		}
		got += more
	}
	return ds
}

// expect waits for these messages, in any order.
func expect(t *testing.T, c model.Consumer, want ...string) []model.Delivery {
	t.Helper()
	ds := receive(t, c, len(want))
	var ids []string
	for _, d := range ds {
		ids = append(ids, d.ID)
	}
	if slices.Sort(ids); !slices.Equal(ids, slices.Sorted(slices.Values(want))) {
		t.Fatalf("received %q, want %q", ids, want)
	}
	return ds
}

// drain expects and acks these messages, one after the other.
func drain(t *testing.T, c model.Consumer, ids ...string) {
	t.Helper()
	for _, id := range ids {
		ok(t, c.Ack(t.Context(), expect(t, c, id)...))
	}
}
