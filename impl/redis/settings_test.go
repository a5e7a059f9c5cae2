package redis_test

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/impl/redis"
	"github.com/ackward-dev/ackward/model"
)

const (
	durable     = model.SurvivesKill | model.SurvivesPowerLoss
	withReplica = model.Ordered | model.DeadLetters | model.Leases | model.KeepsHeaders | model.Delays
)

func declares(t *testing.T, n *node, want model.Guarantees) {
	t.Helper()
	if got := n.open(t, redis.Options{}).Guarantees(); got != want {
		t.Errorf("it declares %q, want %q", got, want)
	}
}

func refuses(t *testing.T, hosts, cause string) {
	t.Helper()
	b, err := redis.Open(t.Context(), "redis://"+hosts, redis.Options{ConnectTimeout: patience})
	if err == nil {
		b.Close()
	}
	if !strings.Contains(fmt.Sprint(err), cause) {
		t.Errorf("got %v, want an error with %q", err, cause)
	}
}

func TestDeclaresWhatTheServerSupports(t *testing.T) {
	t.Parallel()
	for setting, lacks := range map[string]model.Guarantees{
		"maxmemory-policy volatile-lru": 0,
		"appendonly no":                 durable,
		"appendfsync everysec":          durable,
		"no-appendfsync-on-rewrite yes": model.SurvivesPowerLoss,
		`rename-command CONFIG ""`:      durable,
	} {
		t.Run(setting, func(t *testing.T) {
			name, value, _ := strings.Cut(setting, " ")
			declares(t, start(t, map[string]string{name: value, "maxmemory": "64mb"}), redis.Guarantees&^lacks)
		})
	}
}

func TestUnfitServers(t *testing.T) {
	t.Parallel()
	refuses(t, start(t, map[string]string{"maxmemory": "64mb", "maxmemory-policy": "allkeys-lru"}).addr, "noeviction")

	master, other := start(t, nil), start(t, map[string]string{"replica-read-only": "no"})
	refuses(t, master.addr+","+other.addr, "name one host")

	host, port, _ := net.SplitHostPort(master.addr)
	other.do(t, "replicaof", host, port)
	refuses(t, other.addr, "it is a replica")
	await(t, "the replica has connected", func() bool { return master.InfoMap(t.Context()).Item("Replication", "connected_slaves") == "1" })
	declares(t, master, withReplica)
}

func TestIDsAreNotEvicted(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	n := start(t, map[string]string{"maxmemory-policy": "volatile-lru"})
	b := n.open(t, redis.Options{})
	c := subscribe(t, b)
	ok(t, b.Publish(ctx, messages("k", "a")...))
	drain(t, c, "a")

	n.do(t, "set", "cached", "value", "ex", 3600)
	n.do(t, "config", "set", "maxmemory", "1")
	await(t, "all that can be evicted is", func() bool {
		return strings.Contains(fmt.Sprint(n.Set(ctx, "more", "value", 0).Err()), "OOM") && n.Exists(ctx, "cached").Val() == 0
	})
	n.do(t, "config", "set", "maxmemory", "0")

	ok(t, b.Publish(ctx, messages("k", "a", "b")...))
	drain(t, c, "b")
}

func TestIDsOfAQuietTopicAreFreed(t *testing.T) {
	t.Parallel()
	n := start(t, nil)
	b := open(t, redis.Config{DedupWindow: time.Millisecond}, "redis://"+n.addr, redis.Options{})
	subscribe(t, b)
	ok(t, b.Publish(t.Context(), messages("k", "a")...))
	await(t, "no set of ids is left", func() bool {
		return len(n.Keys(t.Context(), "*:seen:*").Val())+len(n.Keys(t.Context(), "*:expiry").Val()) == 0
	})
}

// A script that fails is not undone, so it must not leave the ids behind.
func TestFailedPublishCanBeRepeated(t *testing.T) {
	t.Parallel()
	n := start(t, nil)
	b := n.open(t, redis.Options{})
	c := subscribe(t, b)
	n.do(t, "acl", "setuser", "default", "-xadd")
	if err := b.Publish(t.Context(), messages("k", "a")...); err == nil {
		t.Fatal("a publish without the right to XADD was confirmed")
	}
	n.do(t, "acl", "setuser", "default", "+xadd")
	ok(t, b.Publish(t.Context(), messages("k", "a", "b")...))
	drain(t, c, "a", "b")
}
