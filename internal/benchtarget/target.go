// Package benchtarget makes a broker of the catalog a target of the benchmark.
package benchtarget

import (
	"context"
	"errors"
	"time"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/internal/catalog"
	"github.com/ackward-dev/ackward/model"
)

// dropTimeout bounds the clean-up of a round, which goes on after an interruption.
const dropTimeout = 30 * time.Second

// New returns a target whose every round has data of its own, which it removes
// from the server afterwards. A lease of 0 is the broker's default.
func New(name string, started *catalog.Target, lease time.Duration) bench.Target {
	t := bench.Target{
		Name: name, Durability: started.Durability() + "; across a socket", Guarantees: started.Declared(),
		Open: func(ctx context.Context) (model.Broker, error) {
			// A message that went to a dead-letter queue would never be acked.
			return started.Open(ctx, catalog.Setup{Prefix: catalog.FreshPrefix(), Lease: lease, MaxAttempts: -1})
		},
		Close: func(b model.Broker) (err error) {
			if remote, ok := b.(adapter.Broker); ok {
				ctx, cancel := context.WithTimeout(context.Background(), dropTimeout)
				defer cancel()
				err = remote.Drop(ctx)
			}
			return errors.Join(err, b.Close())
		},
	}
	if started.Embedded() {
		t.Durability = started.Durability() + "; embedded"
	}
	if server := started.Server(); server != nil {
		t.Durability = started.Durability() + "; version " + started.Version() + ", across loopback"
		t.Crash = func(ctx context.Context, b model.Broker) (model.Broker, error) {
			if err := server.Kill(); err != nil {
				return nil, err
			}
			return b, server.Restart(ctx) // the adapter connects again by itself
		}
	}
	return t
}
