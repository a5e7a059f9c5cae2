package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/ackward-dev/ackward/impl/internal/remote"
)

// connect returns a client of the one server or the one cluster at addr.
func connect(ctx context.Context, addr remote.Address, c remote.Config) (goredis.UniversalClient, error) {
	var hosts []*host
	for _, url := range addr.URLs() {
		o, err := options(url, c)
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, &host{options: o})
	}
	ctx, cancel := context.WithTimeout(ctx, c.ConnectTimeout)
	defer cancel()
	var probes sync.WaitGroup
	for _, h := range hosts {
		probes.Go(func() { h.err = h.probe(ctx, len(hosts) > 1) })
	}
	probes.Wait()

	var first *host // that answered
	var seeds []string
	var errs []error
	for _, h := range hosts {
		switch {
		case h.err != nil:
			errs = append(errs, h.err)
			continue
		case !h.clustered && len(hosts) > 1:
			return nil, fmt.Errorf("only the nodes of a cluster can share a URL, and %s is not one: name one host", h.options.Addr)
		case first == nil:
			first = h
		case first.nodes != "" && !strings.Contains(first.nodes, h.id):
			return nil, fmt.Errorf("%s and %s are not nodes of the same cluster", first.options.Addr, h.options.Addr)
		}
		seeds = append(seeds, h.options.Addr)
	}
	if first == nil {
		return nil, errors.Join(errs...)
	}
	o := first.options
	if !first.clustered {
		return goredis.NewClient(o), nil
	}
	return goredis.NewClusterClient(&goredis.ClusterOptions{
		Addrs: seeds, Dialer: o.Dialer, DialTimeout: c.ConnectTimeout, MaintNotificationsConfig: o.MaintNotificationsConfig,
		TLSConfig: o.TLSConfig, // which makes it choose the nodes' TLS ports
		NewClient: func(node *goredis.Options) *goredis.Client {
			own := *o
			own.Addr = node.Addr
			return goredis.NewClient(&own)
		},
	}), nil
}

func options(url string, c remote.Config) (*goredis.Options, error) {
	o, err := goredis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	if o.TLSConfig != nil {
		o.TLSConfig.ServerName = "" // each node of a cluster has its own
	}
	o.TLSConfig = cmp.Or(c.TLS, o.TLSConfig)
	o.Dialer = c.Secure(c.Dial, o.TLSConfig)
	o.MaxRetries, o.DialerRetries = -1, 1 // see onNode
	o.ContextTimeoutEnabled = true
	o.ReadTimeout, o.WriteTimeout, o.DialTimeout = c.Timeout, c.Timeout, c.ConnectTimeout
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return o, nil
}

// A host is one of those in the URL, and what it said of itself.
type host struct {
	options   *goredis.Options
	err       error
	clustered bool
	id, nodes string // its own in the cluster, and the list of those that it knows
}

func (h *host) probe(ctx context.Context, identify bool) error {
	o := *h.options
	client := goredis.NewClient(&o)
	defer client.Close()
	info, err := client.Info(ctx, "cluster").Result()
	if h.clustered = strings.Contains(info, "cluster_enabled:1"); h.clustered && identify {
		// They stay empty on a server that forbids these commands.
		h.id, h.nodes = client.ClusterMyID(ctx).Val(), client.ClusterNodes(ctx).Val()
	}
	return err
}

// maxDetour is how long a call waits for its slot to come to rest.
const maxDetour = 3 * time.Second

// onNode runs f on the server that holds the whole prefix. It runs f again only
// after a command that the cluster has turned away unread.
//
// The cluster client is asked for the node and is never given a command on keys,
// for two reasons. It repeats a command whose reply was lost: a second take would
// overwrite the first one's leases, and a second ack would be called stale.
// And it follows ASK to a node that has only a part of a migrating slot, where
// a script finds no subscriptions. Scripts declare the root, a key that never
// exists, so the old node answers ASK to all of them until the slot has moved.
func (d *driver) onNode(ctx context.Context, f func(*goredis.Client) error) error {
	cluster, ok := d.client.(*goredis.ClusterClient)
	if !ok {
		return f(d.client.(*goredis.Client))
	}
	start := time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		node, err := cluster.MasterForKey(ctx, d.root)
		if err == nil {
			err = f(node)
		}
		_, answered := errors.AsType[goredis.Error](err)
		if err == nil || answered && !turnedAway(err) {
			return err
		}
		cluster.ReloadState(ctx)
		if !answered {
			return err
		}
		if remote.Sleep(ctx, pause); ctx.Err() != nil || time.Since(start) > maxDetour {
			return remote.Refuse("the slot of the prefix is migrating, or has no node: %w", err)
		}
	}
}

func turnedAway(err error) bool {
	_, moved := goredis.IsMovedError(err)
	_, ask := goredis.IsAskError(err)
	return moved || ask || goredis.IsTryAgainError(err) || goredis.IsClusterDownError(err)
}
