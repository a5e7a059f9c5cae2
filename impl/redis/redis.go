package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// Guarantees are those of a server that syncs every write to its append-only file.
const Guarantees = remote.Guarantees

const maxPayload = 64 << 20

// Options configure a [Broker]. The zero value is safe.
type Options struct {
	// Prefix keeps this broker's data apart from everything else on the
	// server. Brokers with the same prefix share it. Empty means "default".
	Prefix string
	// Lease is how long a consumer may hold a message. 0 means 30 seconds.
	Lease time.Duration
	// MaxAttempts is how many nacks and expired leases make a message a dead
	// letter. 0 means 5, and a negative one means never.
	MaxAttempts int
	// Backoff is the wait after a first nack. It doubles up to a minute. 0
	// means 100 milliseconds.
	Backoff time.Duration
	// Timeout bounds each call to the server. 0 means 30 seconds.
	Timeout time.Duration
	// TLS, if set, is used for every connection in place of what the URL says.
	TLS *tls.Config
	// Dial, if set, makes the connections.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// DedupWindow is how long an id is remembered at least. 0 means 2 minutes.
	DedupWindow time.Duration
}

// A Broker is a [model.Broker] and a [model.DeadLetterer] whose consumers are
// [model.Extender]s. It reconnects by itself. It has two more methods:
//
//	Guarantees() model.Guarantees // given these options and this server
//	Drop(context.Context) error   // deletes all that is under the prefix, and closes
type Broker struct{ *core }

type core = remote.Broker

// Open connects to a server or cluster at a URL such as
// redis://user:password@host:6379/0, or rediss:// for TLS.
func Open(ctx context.Context, url string, o Options) (*Broker, error) {
	shared := remote.Config{Prefix: o.Prefix, Lease: o.Lease, MaxAttempts: o.MaxAttempts, Backoff: o.Backoff, Timeout: o.Timeout, Dial: o.Dial}
	b, err := remote.Open("Redis", url, []string{"redis", "rediss"}, shared, func(addr remote.Address, c remote.Config) (*core, error) {
		return open(ctx, addr, c, o)
	})
	if err != nil {
		return nil, err
	}
	return &Broker{b}, nil
}

func open(ctx context.Context, addr remote.Address, config remote.Config, o Options) (_ *core, err error) {
	if o.DedupWindow < 0 {
		return nil, errors.New("the option DedupWindow must not be negative")
	}
	ctx, cancel := context.WithTimeout(ctx, remote.ConnectTimeout)
	defer cancel()
	life, sever := context.WithCancel(context.Background())
	config.Dial = remote.Scoped(life, config.Dial)
	client, err := connect(ctx, addr, config, o.TLS)
	if err != nil {
		sever()
		return nil, err
	}
	// The braces put all keys in one slot of a cluster, as scripts need.
	d := &driver{
		client: client, sever: sever, root: "ackward:{" + config.Prefix + "}:",
		lease: config.Lease, dedup: cmp.Or(o.DedupWindow, 2*time.Minute),
	}
	g, err := d.inspect(ctx)
	if err != nil {
		d.Close()
		return nil, err
	}
	return remote.New(d, config, g, maxPayload), nil
}

func connect(ctx context.Context, addr remote.Address, c remote.Config, secure *tls.Config) (goredis.UniversalClient, error) {
	o, err := goredis.ParseURL(addr.String())
	if err != nil {
		return nil, err
	}
	if secure == nil && o.TLSConfig != nil {
		secure = o.TLSConfig.Clone()
		secure.ServerName = "" // each node of a cluster has its own
	}
	o.Dialer = remote.Secure(c.Dial, secure)
	// A repeated script would lease a second batch under the same token.
	o.MaxRetries, o.DialerRetries = -1, 1
	o.ContextTimeoutEnabled = true
	o.ReadTimeout, o.WriteTimeout = c.Timeout, c.Timeout
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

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
		ContextTimeoutEnabled: true, ReadTimeout: c.Timeout, WriteTimeout: c.Timeout,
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
