package redis_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/impl/redis"
	"github.com/ackward-dev/ackward/model"
)

func startNode(t *testing.T) *node {
	return start(t, map[string]string{"cluster-enabled": "yes", "repl-diskless-sync-delay": "0"})
}

func (n *node) id(t *testing.T) string { return n.ClusterMyID(t.Context()).Val() }

// join returns once n and members know each other, and n serves.
func (n *node) join(t *testing.T, members ...*node) {
	ctx := t.Context()
	host, port, _ := net.SplitHostPort(n.addr)
	for _, m := range members {
		m.do(t, "cluster", "meet", host, port, n.ConfigGet(ctx, "cluster-port").Val()["cluster-port"])
	}
	await(t, "the node has joined", func() bool {
		return strings.Contains(n.ClusterInfo(ctx).Val(), "cluster_state:ok") && !slices.ContainsFunc(members, func(m *node) bool {
			return !strings.Contains(m.ClusterNodes(ctx).Val(), n.id(t)) || !strings.Contains(n.ClusterNodes(ctx).Val(), m.id(t))
		})
	})
}

func TestCluster(t *testing.T) {
	t.Parallel()
	first, second, stranger := startNode(t), startNode(t), startNode(t)
	// The second has a slot too, or it would not count as a master.
	first.do(t, "cluster", "addslotsrange", 1, 16383)
	second.do(t, "cluster", "addslots", 0)
	second.join(t, first)
	first.join(t)

	t.Run("lost replies", func(t *testing.T) { lostReplies(t, first) })
	t.Run("a slot migrates", func(t *testing.T) { slotMigrates(t, first, second) })
	t.Run("several hosts", func(t *testing.T) {
		ok(t, stranger.server.Kill())
		b := open(t, redis.Config{}, "redis://"+stranger.addr+","+second.addr, redis.Options{})
		if subscribe(t, b); b.Guarantees() != redis.Guarantees {
			t.Errorf("it declares %v", b.Guarantees())
		}
		ok(t, stranger.server.Restart(t.Context()))
		refuses(t, first.addr+","+stranger.addr, "not nodes of the same cluster")
	})
	t.Run("the settings of every master count", func(t *testing.T) {
		second.do(t, "config", "set", "appendfsync", "everysec")
		declares(t, first, redis.Guarantees&^durable)
		second.do(t, "config", "set", "appendfsync", "always", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
		refuses(t, first.addr, "noeviction")
		second.do(t, "config", "set", "maxmemory", "0")
	})
	t.Run("a replica takes over", func(t *testing.T) { replicaTakesOver(t, first, second, stranger) })
}

// slotMigrates makes every kind of call at each step of a migration. A call may
// fail, but what is confirmed must be true.
func slotMigrates(t *testing.T, from, to *node) {
	ctx := t.Context()
	o := redis.Options{Prefix: "moving", MaxAttempts: 1}
	b := from.open(t, o)
	c := subscribe(t, b)
	ok(t, b.Publish(ctx, messages("", "dead", "held")...))
	ok(t, c.Nack(ctx, expect(t, c, "dead")...))
	held := expect(t, c, "held")

	slot := from.do(t, "cluster", "keyslot", "moving")
	host, port, _ := net.SplitHostPort(to.addr)
	move := func(n int) {
		for _, key := range from.do(t, "cluster", "getkeysinslot", slot, n).([]any) {
			from.do(t, "migrate", host, port, key, 0, patience.Milliseconds())
		}
	}
	to.do(t, "cluster", "setslot", slot, "importing", from.id(t))
	from.do(t, "cluster", "setslot", slot, "migrating", to.id(t))
	var unsure []model.Message
	for step, keys := range []int{0, 4, 100} {
		move(keys)
		m := messages("", fmt.Sprint("step-", step))
		for name, call := range map[string]func(context.Context) error{
			"publish": func(ctx context.Context) error { return b.Publish(ctx, m...) },
			"extend":  func(ctx context.Context) error { return c.(model.Extender).Extend(ctx, held...) },
			"revive":  func(ctx context.Context) error { return b.Revive(ctx, "s", "dead") },
			"drop":    func(ctx context.Context) error { return from.open(t, o).Drop(ctx) },
			"subscribe": func(ctx context.Context) error {
				_, err := b.Subscribe(ctx, "t", fmt.Sprint("s", step))
				return err
			},
			"receive": func(ctx context.Context) error {
				_, err := c.Receive(ctx, make([]model.Delivery, 1))
				return err
			},
		} {
			brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			if err := call(brief); err == nil || strings.Contains(err.Error(), "lease has ended") {
				t.Errorf("step %d: %s ran on a part of the slot, with the result %v", step, name, err)
			}
			cancel()
		}
		unsure = append(unsure, m...)
	}
	err := b.Publish(ctx, messages("", "refused")...)
	if model.OutcomeOf(err, 0) != model.Refused || !strings.Contains(err.Error(), "migrating") {
		t.Errorf("a publish that outwaits the migration returned %v", err)
	}
	to.do(t, "cluster", "setslot", slot, "node", to.id(t))
	from.do(t, "cluster", "setslot", slot, "node", to.id(t))

	ok(t, b.Publish(ctx, unsure...))
	ok(t, c.Ack(ctx, held...))
	ok(t, b.Revive(ctx, "s", "dead"))
	expect(t, c, "step-0", "step-1", "step-2", "dead")
	ok(t, b.Drop(ctx))
	if left := to.do(t, "cluster", "countkeysinslot", slot); left != int64(0) {
		t.Errorf("Drop left %v keys", left)
	}
}

func replicaTakesOver(t *testing.T, master, other, replica *node) {
	ctx := t.Context()
	replica.join(t, master, other)
	replica.do(t, "cluster", "replicate", master.id(t))
	await(t, "the replica is in step, and known to be one", func() bool {
		return replica.InfoMap(ctx).Item("Replication", "master_link_status") == "up" && strings.Contains(other.ClusterNodes(ctx).Val(), "slave")
	})
	declares(t, other, withReplica)

	b := other.open(t, redis.Options{Prefix: "failover"})
	c := subscribe(t, b)
	ok(t, b.Publish(ctx, messages("k", "before")...))
	await(t, "the replica has the message", func() bool {
		return len(replica.Keys(ctx, "ackward:{failover}:sub:s").Val()) == 1
	})
	ok(t, master.server.Kill())
	replica.do(t, "cluster", "failover", "takeover")
	await(t, "a publish finds the new master", func() bool { return b.Publish(ctx, messages("k", "after")...) == nil })
	drain(t, c, "before", "after")
}
