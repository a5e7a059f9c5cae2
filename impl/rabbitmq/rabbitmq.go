package rabbitmq

import (
	"context"
	"fmt"
	"net/url"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/watch"
	"github.com/ackward-dev/ackward/impl/internal/window"
	"github.com/ackward-dev/ackward/model"
)

// Guarantees are those of the default options.
const Guarantees = window.Guarantees | model.SurvivesKill | model.SurvivesPowerLoss | model.KeepsHeaders

// maxPayload is the default limit of RabbitMQ 4.
const maxPayload = 16 << 20

// Options are the same for every adapter.
type Options = adapter.Options

// A Config holds what is particular to RabbitMQ. The zero value is safe.
// Brokers that share a prefix must agree on Unordered and Transient.
type Config struct {
	// Prefetch is the most messages of a subscription that this process holds
	// in memory, and so the most keys in flight. 0 means 4,096.
	Prefetch int
	// Unordered lets several consumers, in any number of processes, work on
	// one key at once.
	Unordered bool
	// Transient uses classic queues and messages that are not persistent. That
	// is faster, and a restart of the server deletes them.
	Transient bool
	// Management is the URL of the server's management API, such as
	// https://host:15671. Unless it names a user, that of the broker's URL logs in.
	// Only there can the adapter read a policy's expires or message-ttl, or a
	// policy for single queues, and so refuse it. Empty means that it is not asked.
	Management string
}

// Open connects to a URL such as amqp://user:password@host1:5672,host2:5672/vhost,
// or amqps:// for TLS.
func Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return Config{}.Open(ctx, url, o)
}

// Open is like [Open], with the settings of c.
func (c Config) Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return remote.Open(ctx, "RabbitMQ", url, []string{"amqp", "amqps"}, o, c.open)
}

func (c Config) open(ctx context.Context, addr remote.Address, config remote.Config) (_ *remote.Broker, err error) {
	d := &driver{
		config: config, exchange: "ackward." + config.Prefix,
		unordered: c.Unordered, transient: c.Transient,
	}
	if d.prefetch, err = window.Limit(c.Prefetch); err != nil {
		return nil, err
	}
	if config.TLS != nil {
		addr.Scheme = "amqps"
	}
	uri, err := amqp.ParseURI(addr.String())
	if err != nil {
		return nil, err
	}
	if d.user = uri.Username; c.Management != "" {
		if d.management, err = newManagement(d, c.Management, uri.Vhost, url.UserPassword(uri.Username, uri.Password)); err != nil {
			return nil, err
		}
		// Only that it answers. Under an unsafe policy, Drop must still work.
		if err := d.management.check(ctx); err != nil {
			return nil, err
		}
	}
	d.line = newLine(addr.URLs(), config)
	d.sender = newSender(d)
	d.storing = watch.New(config.Timeout/2, d.checkStoring)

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
	if c.Unordered {
		g &^= model.Ordered
	}
	if c.Transient {
		g &^= model.SurvivesKill | model.SurvivesPowerLoss
	}
	return remote.New(d, config, g, maxPayload), nil
}
