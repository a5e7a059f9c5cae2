package rabbitmq

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/window"
	"github.com/ackward-dev/ackward/model"
)

// Guarantees are those of the default options.
const Guarantees = window.Guarantees | model.SurvivesKill | model.SurvivesPowerLoss

// maxPayload is the default limit of RabbitMQ 4.
const maxPayload = 16 << 20

// Options configure a [Broker]. The zero value is safe. Brokers that share a
// prefix must agree on Unordered and Transient.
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
	// Prefetch is the most messages of a subscription that this process holds
	// in memory, and so the most keys in flight. 0 means 4,096.
	Prefetch int
	// Unordered lets several consumers, in any number of processes, work on
	// one key at once.
	Unordered bool
	// Transient uses classic queues and messages that are not persistent. That
	// is faster, and a restart of the server deletes them.
	Transient bool
}

// A Broker is a [model.Broker] and a [model.DeadLetterer] whose consumers are
// [model.Extender]s. It reconnects by itself. It has two more methods:
//
//	Guarantees() model.Guarantees // given these options and this server
//	Drop(context.Context) error   // deletes all that is under the prefix, and closes
type Broker struct{ *core }

type core = remote.Broker

// Open connects to a URL such as amqp://user:password@host1:5672,host2:5672/vhost,
// or amqps:// for TLS.
func Open(ctx context.Context, url string, o Options) (*Broker, error) {
	shared := remote.Config{Prefix: o.Prefix, Lease: o.Lease, MaxAttempts: o.MaxAttempts, Backoff: o.Backoff, Timeout: o.Timeout, Dial: o.Dial}
	b, err := remote.Open("RabbitMQ", url, []string{"amqp", "amqps"}, shared, func(addr remote.Address, c remote.Config) (*core, error) {
		return open(ctx, addr, c, o)
	})
	if err != nil {
		return nil, err
	}
	return &Broker{b}, nil
}

func open(ctx context.Context, addr remote.Address, config remote.Config, o Options) (_ *core, err error) {
	d := &driver{
		config: config, exchange: "ackward." + config.Prefix,
		unordered: o.Unordered, transient: o.Transient,
	}
	if d.prefetch, err = window.Limit(o.Prefetch); err != nil {
		return nil, err
	}
	if o.TLS != nil {
		addr.Scheme = "amqps"
	}
	d.line = newLine(addr.URLs(), config, o.TLS)
	d.sender = newSender(d)

	ctx, cancel := context.WithTimeout(ctx, remote.ConnectTimeout*time.Duration(len(addr.Hosts)))
	defer cancel()
	opened := context.AfterFunc(ctx, d.line.sever)
	_, err = d.sender.get(ctx)
	if !opened() {
		err = fmt.Errorf("no answer from the server: %w", ctx.Err())
	}
	if err != nil {
		d.Close()
		return nil, err
	}

	g := Guarantees
	if o.Unordered {
		g &^= model.Ordered
	}
	if o.Transient {
		g &^= model.SurvivesKill | model.SurvivesPowerLoss
	}
	return remote.New(d, config, g, maxPayload), nil
}
