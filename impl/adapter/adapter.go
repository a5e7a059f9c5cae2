package adapter

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/ackward-dev/ackward/model"
)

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
	// ConnectTimeout bounds making a connection and logging in. 0 means 5 seconds.
	ConnectTimeout time.Duration
	// TLS, if set, is used for every connection in place of what the URL says.
	TLS *tls.Config
	// Dial, if set, makes the connections.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// A Broker is a broker on a server. It reconnects by itself, and its consumers
// are [model.Extender]s.
type Broker interface {
	model.Broker
	model.DeadLetterer
	// PublishAfter is that of a [model.Delayer]. Unless Guarantees has
	// [model.Delays], it is refused with an error that also wraps
	// [errors.ErrUnsupported].
	PublishAfter(ctx context.Context, delay time.Duration, msgs ...model.Message) error
	// Guarantees returns what this broker promises, given its configuration
	// and what the server told of its own.
	Guarantees() model.Guarantees
	// Drop closes the broker and deletes everything under its prefix from the
	// server: messages, subscriptions and dead letters. Close the prefix's
	// other brokers first. If it fails, call it again or call Close. After
	// Close it is refused.
	Drop(context.Context) error
}
