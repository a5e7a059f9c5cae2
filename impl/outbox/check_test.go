package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A mirror appends each request's id to the trail of a key, and sends it through
// outbox, broker and inbox to be appended to a copy. A loss, a repeat or a swap
// anywhere leaves the copy different.
type mirror struct {
	requests []model.Message
	// refused is an id that the broker never takes.
	refused string
}

func (m mirror) check(t *testing.T) {
	for _, driver := range sqltest.Drivers {
		t.Run(driver, func(t *testing.T) {
			db := props.SQL{Driver: driver, Schema: dialects[driver].Schema() + inbox.Schema() + `
				CREATE TABLE trails (key TEXT PRIMARY KEY, original TEXT NOT NULL, copy TEXT NOT NULL);
				INSERT INTO trails VALUES ('a', '', ''), ('b', '', '');`}
			if driver == "pgx" {
				db.URL = sqltest.PostgresURL(t)
			}
			props.CheckService(t, props.Service{
				Database:  db,
				Instances: 2,
				Start:     func(env *props.Env) { m.start(env, dialects[driver]) },
				Input:     props.Requests("append", m.requests...),
				Observe:   props.Tables("trails"),
				Finally:   m.copied,
				Search:    props.Search{Schedules: 100},
			})
		})
	}
}

func (m mirror) start(env *props.Env, dialect outbox.Dialect) {
	box := outbox.New(env.DB, dialect, outbox.Options{Logger: slog.New(slog.DiscardHandler)})
	env.Go("relay", func(ctx context.Context) error { return box.Relay(ctx, picky{env.Broker, m.refused}) })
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
		if _, err := tx.ExecContext(ctx, `UPDATE trails SET original = original || $1 WHERE key = $2`, event.ID, event.Key); err != nil {
			return err
		}
		return tx.Commit()
	})
	env.Subscribe("t", "copy", inbox.New(env.DB, inbox.Options{}).Handler("copy", func(ctx context.Context, tx *sql.Tx, event model.Message) error {
		_, err := tx.ExecContext(ctx, `UPDATE trails SET copy = copy || $1 WHERE key = $2`, event.ID, event.Key)
		return err
	}))
}

// copied catches what would be wrong without any fault too.
func (m mirror) copied(s *props.State) error {
	var behind int
	err := s.DB.QueryRow(`SELECT count(*) FROM trails WHERE length(copy) <> length(original)
		AND ($1 = '' OR original NOT LIKE '%' || $1 || '%')`, m.refused).Scan(&behind)
	if behind > 0 {
		return fmt.Errorf("%d copies lack events or have too many", behind)
	}
	return err
}

// picky refuses every call that carries one id.
type picky struct {
	outbox.Publisher
	refused string
}

func (p picky) Publish(ctx context.Context, msgs ...model.Message) error {
	if slices.ContainsFunc(msgs, func(m model.Message) bool { return m.ID == p.refused }) {
		return errLarge
	}
	return p.Publisher.Publish(ctx, msgs...)
}

func TestCheckKeysInOrder(t *testing.T) { mirror{requests: named("a1 a2 b1")}.check(t) }

func TestCheckOverlappingWritersOfOneKey(t *testing.T) {
	mirror{requests: []model.Message{{ID: "a1"}, {ID: "a2"}, {ID: "b1"}}}.check(t)
}

func TestCheckRefusedMessage(t *testing.T) {
	mirror{requests: named("a1 a2 b1 b2"), refused: "a1"}.check(t)
}
