package shop

import (
	"context"
	"database/sql"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/impl/consumer"
	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/model"
)

// A Shop is all the parts, wired to one database and one broker.
type Shop struct {
	Checkout
	broker model.Broker
	log    *slog.Logger
	parts  []part
}

// A part has a subscription of its own, so one that is slow or fails holds up
// no other.
type part struct {
	name    string
	handler model.Handler
}

// Open wires the shop to db, which has the tables of [Schema].
func Open(ctx context.Context, db *sql.DB, dialect outbox.Dialect, broker model.Broker, mailer Mailer, log *slog.Logger) (*Shop, error) {
	in, box := inbox.New(db, inbox.Options{}), outbox.New(db, dialect, outbox.Options{Logger: log})
	if err := in.Migrate(ctx); err != nil {
		return nil, err
	}
	if err := box.Migrate(ctx); err != nil {
		return nil, err
	}
	s := &Shop{Checkout{db, box}, broker, log, []part{
		{"warehouse", Warehouse(in)},
		{"email", Email(mailer)},
		{"accounting", Accounting(in)},
		{"app", App(db)},
		{"loyalty", Loyalty(in)},
		{"picking", Picking(db, broker)},
	}}
	// A subscription is owed only what is published after its creation, so
	// create them all before the relay starts.
	for _, p := range s.parts {
		c, err := broker.Subscribe(ctx, "orders", p.name)
		if err != nil {
			return nil, err
		}
		if err := c.Close(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Run relays and handles events until ctx ends.
func (s *Shop) Run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return s.Outbox.Relay(ctx, s.broker) })
	for _, p := range s.parts {
		options := consumer.Options{OnError: func(err error) { s.log.Warn("it will be tried again", "part", p.name, "error", err) }}
		g.Go(func() error { return consumer.Run(ctx, s.broker, "orders", p.name, p.handler, options) })
	}
	return g.Wait()
}
