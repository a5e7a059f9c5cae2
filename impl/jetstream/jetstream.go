package jetstream

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	njs "github.com/nats-io/nats.go/jetstream"

	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/watch"
	"github.com/ackward-dev/ackward/impl/internal/window"
	"github.com/ackward-dev/ackward/model"
)

// Guarantees are those of the default options. They leave out power loss: a stock
// server syncs every two minutes, and a client cannot see its sync_interval.
const Guarantees = window.Guarantees | model.SurvivesKill | model.KeepsHeaders

// headerRoom is what the largest id, key and topic need beside the payload.
const headerRoom = 16 << 10

// Options are the same for every adapter.
type Options = adapter.Options

// A Config holds what is particular to JetStream. The zero value is safe.
type Config struct {
	// Prefetch is the most messages of a subscription that this process holds
	// in memory, and so the most keys in flight. 0 means 4,096.
	Prefetch int
	// Replicas is how many servers of a cluster hold a new prefix. 0 means 3
	// in a cluster, and otherwise 1.
	Replicas int
	// Memory keeps a new prefix in the server's memory. That is faster, and a
	// restart deletes everything.
	Memory bool
	// Domain is the JetStream domain to use, as from a leaf node that has no
	// JetStream of its own. Empty means that of the server.
	Domain string
	// Connect holds further options of the client, such as credentials.
	Connect []nats.Option
}

// Open connects to a URL such as nats://user:password@host1:4222,host2:4222,
// or tls:// for TLS.
func Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return Config{}.Open(ctx, url, o)
}

// Open is like [Open], with the settings of c.
func (c Config) Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return remote.Open(ctx, "NATS", url, []string{"nats", "tls"}, o, c.open)
}

func (c Config) open(ctx context.Context, addr remote.Address, config remote.Config) (_ *remote.Broker, err error) {
	d := &driver{config: config, replicas: c.Replicas, root: "ackward." + config.Prefix + "."}
	if d.prefetch, err = window.Limit(c.Prefetch); err != nil {
		return nil, err
	}
	if c.Memory {
		d.storage = njs.MemoryStorage
	}
	d.settings = watch.New(config.ConnectTimeout, d.checkStreams)
	life, sever := context.WithCancel(context.Background())
	d.life, d.sever = life, sever
	opened := context.AfterFunc(ctx, sever)
	g, err := d.connect(ctx, addr, c)
	if !opened() && err == nil {
		err = ctx.Err()
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return remote.New(d, config, g, d.maxPayload), nil
}

// A dialer is a [nats.CustomDialer].
type dialer remote.DialFunc

func (d dialer) Dial(network, addr string) (net.Conn, error) {
	return d(context.Background(), network, addr)
}

func (d *driver) connect(ctx context.Context, addr remote.Address, c Config) (g model.Guarantees, err error) {
	options := []nats.Option{
		nats.Name("ackward"),
		nats.SetCustomDialer(dialer(remote.Scoped(d.life, d.config.Dial))),
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(100 * time.Millisecond), nats.ReconnectJitter(100*time.Millisecond, time.Second),
		// What is sent while disconnected must fail, and not arrive minutes later.
		nats.ReconnectBufSize(-1),
		nats.Timeout(d.config.ConnectTimeout), nats.PingInterval(remote.KeepAlive),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // the calls report them
	}
	if d.config.TLS != nil {
		options = append(options, nats.Secure(d.config.TLS))
	}
	// The client splits its URLs at commas, which a password may hold.
	urls := addr.URLs()
	for i := range urls {
		urls[i] = strings.ReplaceAll(urls[i], ",", "%2C")
	}
	if d.conn, err = nats.Connect(strings.Join(urls, ","), append(options, c.Connect...)...); err != nil {
		return 0, err
	}
	var major, minor int
	version := d.conn.ConnectedServerVersion()
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && major*1000+minor < 2014 {
		return 0, fmt.Errorf("the server is version %s, and resetting a consumer needs 2.14 or later", version)
	}
	if d.api = njs.DefaultAPIPrefix; c.Domain != "" {
		d.api = "$JS." + c.Domain + ".API."
	}
	d.js, err = njs.NewWithAPIPrefix(d.conn, d.api, njs.WithPublishAsyncTimeout(d.config.Timeout), njs.WithPublishAsyncMaxPending(1<<20))
	if err != nil {
		return 0, err
	}
	streams, err := d.createStreams(ctx)
	if err != nil {
		return 0, err
	}
	d.maxPayload, d.survivesKill = int(d.conn.MaxPayload())-headerRoom, true
	for _, stream := range streams {
		have := stream.CachedInfo().Config
		if have.MaxMsgSize > 0 {
			d.maxPayload = min(d.maxPayload, int(have.MaxMsgSize)-headerRoom)
		}
		d.survivesKill = d.survivesKill && survivesKill(have)
	}
	if d.maxPayload <= 0 {
		return 0, fmt.Errorf("the server's max_payload and the streams' max_msg_size must be above %d bytes", headerRoom)
	}
	if !d.survivesKill {
		return Guarantees &^ model.SurvivesKill, nil
	}
	return Guarantees, nil
}
