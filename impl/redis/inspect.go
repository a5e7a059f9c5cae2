package redis

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/ackward-dev/ackward/model"
)

const (
	durable = model.SurvivesKill | model.SurvivesPowerLoss
	// Replication is asynchronous, so a replica that takes over may lack the
	// last publishes, leases, acks and nacks. A pause is enough to make it take over.
	lostInFailover = durable | model.AcksStick | model.NacksStick | model.Exclusive | model.StaleAcksRefused | model.Dedup
)

// replicaFlag finds a replica in the reply of CLUSTER NODES.
var replicaFlag = regexp.MustCompile(`(?m)^\S+ \S+ \S*\bslave\b`)

// errUnfit marks a server that would lose messages while it runs.
var errUnfit = errors.New("this server cannot keep messages")

// inspect returns the guarantees that the server's settings support. In a
// cluster they are those of every master, since the slot may move to any.
func (d *driver) inspect(ctx context.Context) (g model.Guarantees, err error) {
	err = d.onNode(ctx, func(node *goredis.Client) (err error) {
		g, err = supports(ctx, node)
		return err
	})
	cluster, ok := d.client.(*goredis.ClusterClient)
	if err != nil || !ok {
		return g, err
	}
	ctx, cancel := context.WithTimeout(ctx, d.config.ConnectTimeout)
	defer cancel()
	var mu sync.Mutex
	err = cluster.ForEachMaster(ctx, func(ctx context.Context, node *goredis.Client) error {
		own, err := supports(ctx, node)
		if errors.Is(err, errUnfit) {
			return fmt.Errorf("node %s: %w", node.Options().Addr, err)
		}
		// Unlike INFO, this lists a replica that is down just now.
		if nodes, listErr := node.ClusterNodes(ctx).Result(); err != nil || listErr != nil || replicaFlag.MatchString(nodes) {
			own = Guarantees &^ lostInFailover
		}
		mu.Lock()
		defer mu.Unlock()
		g &= own
		return nil
	})
	return g, err
}

// supports returns the guarantees of one server.
func supports(ctx context.Context, node *goredis.Client) (model.Guarantees, error) {
	info := node.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return 0, err
	}
	mode, policy := info.Item("Server", "redis_mode"), info.Item("Memory", "maxmemory_policy")
	isReplica := info.Item("Replication", "role") == "slave"
	switch {
	case mode == "sentinel":
		return 0, fmt.Errorf("%w: it is a Sentinel, so name the master instead", errUnfit)
	// A cluster may list a node as a master for a while after it has ceased to be
	// one. Such a node takes no writes, and sends its clients on.
	case isReplica && info.Item("Cluster", "cluster_enabled") != "1":
		return 0, fmt.Errorf("%w: it is a replica, so name the master instead", errUnfit)
	case strings.HasPrefix(policy, "allkeys") && info.Item("Memory", "maxmemory") != "0":
		// The volatile policies do no harm, because no key of ours has a time to live.
		return 0, fmt.Errorf("%w: maxmemory-policy is %s, which deletes them when memory is short: set it to noeviction", errUnfit, policy)
	}
	if replicas := info.Item("Replication", "connected_slaves"); isReplica || replicas != "" && replicas != "0" {
		return Guarantees &^ lostInFailover, nil
	}
	// Hosted servers often forbid CONFIG; then nothing is known, or promised.
	settings, err := node.ConfigGet(ctx, "*append*").Result()
	if _, forbidden := errors.AsType[goredis.Error](err); err != nil && !forbidden {
		return 0, err
	}
	switch {
	case settings["appendonly"] != "yes" || settings["appendfsync"] != "always":
		// With "everysec" even the write can be put off, so a kill loses data too.
		return Guarantees &^ durable, nil
	case settings["no-appendfsync-on-rewrite"] != "no":
		return Guarantees &^ model.SurvivesPowerLoss, nil
	}
	return Guarantees, nil
}
