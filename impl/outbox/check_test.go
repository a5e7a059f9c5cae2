package outbox_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A mirror appends each request's id to the trail of a key, and sends it through
// outbox, broker and inbox to be appended to copies. A loss, a repeat or a swap
// anywhere leaves a copy different.
type mirror struct {
	requests []model.Message
	// copies names the subscriptions, each after its column.
	copies []string
	// leases has one for each relay.
	leases []time.Duration
	// refused is an id that the broker never takes.
	refused string
}

// The suite stays quick by searching one shard. ACKWARD_SCHEDULES asks for the whole search.
var quick = map[string]props.Search{"sqlite": {Schedules: 30, Shard: "1/24"}, "pgx": {Schedules: 10, Shard: "1/72"}}

func budget(t *testing.T, driver string) props.Search {
	if search.Tune(t, search.Tuning{Grow: true}); os.Getenv("ACKWARD_SCHEDULES") != "" {
		return props.Search{}
	}
	return quick[driver]
}

func (m mirror) check(t *testing.T) {
	for _, driver := range sqltest.Drivers {
		t.Run(driver, func(t *testing.T) {
			db := props.SQL{Driver: driver, Schema: dialects[driver].Schema() + inbox.Schema() + `
				CREATE TABLE trails (key TEXT PRIMARY KEY, original TEXT DEFAULT '', one TEXT DEFAULT '', two TEXT DEFAULT '');
				INSERT INTO trails (key) VALUES ('a'), ('b');`}
			if driver == "pgx" {
				db.URL = sqltest.PostgresURL(t)
			}
			props.CheckService(t, props.Service{
				Database: db,
				Start:    func(env *props.Env) { m.start(env, dialects[driver]) },
				Input:    props.Requests("append", m.requests...),
				Observe:  props.Tables("trails"),
				Finally:  m.copied,
				// An event that comes back from the dead letters would be out of order.
				Broker: props.Queue{MaxAttempts: 1000},
				Search: budget(t, driver),
			})
		})
	}
}

func (m mirror) start(env *props.Env, dialect outbox.Dialect) {
	var box *outbox.Outbox
	for i, lease := range m.leases {
		relay := outbox.New(env.DB, dialect, outbox.Options{Lease: lease, Logger: slog.New(slog.DiscardHandler)})
		env.Go(fmt.Sprint("relay-", i+1), func(ctx context.Context) error { return relay.Relay(ctx, picky{env.Broker, m.refused}) })
		box = relay
	}
	env.Handle("append", func(ctx context.Context, request model.Message) error {
		tx, err := env.DB.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		// Adding before the row is locked leaves the order to the outbox.
		event := named(request.ID)[0]
		if err := box.Add(ctx, tx, event); err != nil {
			return err
		}
		// A caller may send a request again, and its event then keeps its id.
		const extendOnce = `UPDATE trails SET original = original || $1 WHERE key = $2 AND original NOT LIKE $3`
		if _, err := tx.ExecContext(ctx, extendOnce, event.ID, event.Key, "%"+event.ID+"%"); err != nil {
			return err
		}
		return tx.Commit()
	})
	in := inbox.New(env.DB, inbox.Options{Retention: 24 * time.Hour})
	for _, column := range m.copies {
		env.Subscribe("t", column, in.Handler(column, func(ctx context.Context, tx *sql.Tx, event model.Message) error {
			// This can fail and leave the transaction sound.
			if err := env.Call(ctx, props.Call{Name: "look something up", Ignored: true}, nil); err != nil {
				return err
			}
			return extend(ctx, tx, column, event)
		}))
	}
}

func extend(ctx context.Context, tx *sql.Tx, column string, event model.Message) error {
	_, err := tx.ExecContext(ctx, `UPDATE trails SET `+column+` = `+column+` || $1 WHERE key = $2`, event.ID, event.Key)
	return err
}

// copied catches what would be wrong without any fault too. A copy ends where
// its original has the refused id.
func (m mirror) copied(s *props.State) error {
	for _, column := range m.copies {
		for _, key := range []string{"a", "b"} {
			var original, got string
			if err := s.DB.QueryRow(`SELECT original, `+column+` FROM trails WHERE key = $1`, key).Scan(&original, &got); err != nil {
				return err
			}
			if want, _, _ := strings.Cut(original, cmp.Or(m.refused, "none")); got != want {
				return fmt.Errorf("copy %s of %q is %q", column, original, got)
			}
		}
	}
	return nil
}

// picky refuses one id, and what follows it in the call.
type picky struct {
	outbox.Publisher
	refused string
}

func (p picky) Publish(ctx context.Context, msgs ...model.Message) error {
	at := slices.IndexFunc(msgs, func(m model.Message) bool { return m.ID == p.refused })
	if at < 0 {
		return p.Publisher.Publish(ctx, msgs...)
	}
	errs := slices.Repeat(model.BatchError{errLarge}, len(msgs))
	if at > 0 {
		err := p.Publisher.Publish(ctx, msgs[:at]...)
		for i := range at {
			errs[i] = model.ErrorOf(err, i)
		}
	}
	return errs
}

var (
	oneCopy  = []string{"one"}
	oneRelay = []time.Duration{0}
)

// The first relay takes the second one's claim for expired long before that one
// does, as if their clocks disagreed.
func TestCheckTwoRelays(t *testing.T) {
	mirror{requests: named("a1 a2 b1"), copies: oneCopy, leases: []time.Duration{2 * time.Second, 40 * time.Second}}.check(t)
}

func TestCheckOverlappingWritersOfOneKey(t *testing.T) {
	mirror{requests: []model.Message{{ID: "a1"}, {ID: "a2"}, {ID: "b1"}}, copies: oneCopy, leases: oneRelay}.check(t)
}

func TestCheckTwoSubscriptions(t *testing.T) {
	mirror{requests: named("a1"), copies: []string{"one", "two"}, leases: oneRelay}.check(t)
}

func TestCheckRefusedMessage(t *testing.T) {
	mirror{requests: named("a1 a2 a3 b1"), copies: oneCopy, leases: oneRelay, refused: "a2"}.check(t)
}
