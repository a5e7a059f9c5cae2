package redis

import (
	"context"
	"fmt"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// Guarantees are those of a server that syncs every write to its append-only file.
const Guarantees = remote.Guarantees

const maxPayload = 64 << 20

// Options are the same for every adapter.
type Options = adapter.Options

// A Config holds what is particular to Redis. The zero value is safe.
type Config struct {
	// DedupWindow is how long an id is remembered at least. 0 means 2 minutes.
	DedupWindow time.Duration
}

// Open connects to a server or cluster at a URL such as
// redis://user:password@host:6379/0, or rediss:// for TLS.
func Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return Config{}.Open(ctx, url, o)
}

// Open is like [Open], with the settings of c.
func (c Config) Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return remote.Open(ctx, "Redis", url, []string{"redis", "rediss"}, o, c.open)
}

func (c Config) open(ctx context.Context, addr remote.Address, config remote.Config) (_ *remote.Broker, err error) {
	dedup, err := remote.DedupWindow(c.DedupWindow)
	if err != nil {
		return nil, err
	}
	life, sever := context.WithCancel(context.Background())
	config.Dial = remote.Scoped(life, config.Dial)
	client, err := connect(ctx, addr, config)
	if err != nil {
		sever()
		return nil, err
	}
	// The braces put all keys in one slot of a cluster, as scripts need.
	d := &driver{
		client: client, sever: sever, root: "ackward:{" + config.Prefix + "}:",
		config: config, dedup: dedup,
	}
	g, err := d.inspect(ctx)
	if err != nil {
		d.Close()
		return nil, err
	}
	return remote.New(d, config, g, maxPayload), nil
}

func connect(ctx context.Context, addr remote.Address, c remote.Config) (goredis.UniversalClient, error) {
	o, err := goredis.ParseURL(addr.String())
	if err != nil {
		return nil, err
	}
	secure := c.TLS
	if secure == nil && o.TLSConfig != nil {
		secure = o.TLSConfig.Clone()
		secure.ServerName = "" // each node of a cluster has its own
	}
	o.Dialer = c.Secure(c.Dial, secure)
	// A repeated script would lease a second batch under the same token.
	o.MaxRetries, o.DialerRetries = -1, 1
	o.ContextTimeoutEnabled = true
	o.ReadTimeout, o.WriteTimeout, o.DialTimeout = c.Timeout, c.Timeout, c.ConnectTimeout
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	ctx, cancel := context.WithTimeout(ctx, c.ConnectTimeout)
	defer cancel()
	single := goredis.NewClient(o)
	info, err := single.Info(ctx, "cluster").Result()
	if err == nil && !strings.Contains(info, "cluster_enabled:1") {
		return single, nil
	}
	single.Close()
	if err != nil {
		return nil, err
	}
	return goredis.NewClusterClient(&goredis.ClusterOptions{
		Addrs: addr.Hosts, Username: o.Username, Password: o.Password, Dialer: o.Dialer,
		ContextTimeoutEnabled: true, ReadTimeout: c.Timeout, WriteTimeout: c.Timeout, DialTimeout: c.ConnectTimeout,
		MaintNotificationsConfig: o.MaintNotificationsConfig,
	}), nil
}

// inspect returns the guarantees that the server's settings support.
func (d *driver) inspect(ctx context.Context) (model.Guarantees, error) {
	node, err := d.node(ctx)
	if err != nil {
		return 0, err
	}
	info := node.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return 0, err
	}
	if policy := info.Item("Memory", "maxmemory_policy"); strings.HasPrefix(policy, "allkeys") && info.Item("Memory", "maxmemory") != "0" {
		return 0, fmt.Errorf("maxmemory-policy is %s, which deletes messages when memory is short: set it to noeviction", policy)
	}
	// Hosted servers often forbid CONFIG; then nothing is known, or promised.
	// With "everysec" even the write can be put off, so a kill loses data too.
	settings := node.ConfigGet(ctx, "append*").Val()
	if settings["appendonly"] != "yes" || settings["appendfsync"] != "always" {
		return Guarantees &^ (model.SurvivesKill | model.SurvivesPowerLoss), nil
	}
	return Guarantees, nil
}

// node returns the server that holds the prefix.
func (d *driver) node(ctx context.Context) (*goredis.Client, error) {
	if cluster, ok := d.client.(*goredis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, d.root)
	}
	return d.client.(*goredis.Client), nil
}
