// Package service holds the zoo's bugs that live in a service. Each exported
// function returns one: the broken version, or its twin, which differs only in
// the mistake.
package service

import (
	"context"
	"database/sql"
	"time"

	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// Most services here add each payment to a balance, and to a trail that shows
// the order of one key's payments.
var ledger = `CREATE TABLE accounts (key TEXT PRIMARY KEY, balance INTEGER NOT NULL, trail TEXT NOT NULL);
INSERT INTO accounts VALUES ('a', 0, ''), ('b', 0, '');
` + inbox.Schema()

// events makes messages whose key is the first letter of their id.
func events(ids ...string) []model.Message {
	msgs := make([]model.Message, len(ids))
	for i, id := range ids {
		msgs[i] = model.Message{ID: id, Key: id[:1], Payload: []byte(id)}
	}
	return msgs
}

// billing is a service that keeps the ledger, with further tables of its own.
func billing(tables string, start func(*props.Env)) props.Service {
	return props.Service{
		Database: props.SQL{Schema: ledger + tables},
		Start:    start,
		Input:    props.Messages("payments", events("a1", "a2", "b1")...),
		Observe:  props.Tables("accounts"),
	}
}

// subscriber is billing with one handler.
func subscriber(tables string, build func(*props.Env) model.Handler) props.Service {
	return billing(tables, func(env *props.Env) { env.Subscribe("payments", "billing", build(env)) })
}

// twoKeys is for workers that promise no order.
func twoKeys(s props.Service) props.Service {
	s.Input = props.Messages("payments", events("a1", "b1")...)
	return s
}

// A handle is a database or a transaction.
type handle interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

func exec(ctx context.Context, h handle, statement string, args ...any) error {
	_, err := h.ExecContext(ctx, statement, args...)
	return err
}

// changed runs a statement and reports whether it changed a row.
func changed(ctx context.Context, h handle, statement string, args ...any) (bool, error) {
	result, err := h.ExecContext(ctx, statement, args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

func credit(ctx context.Context, h handle, m model.Message) error {
	return exec(ctx, h, `UPDATE accounts SET balance = balance + 5, trail = trail || $1 WHERE key = $2`, string(m.Payload), m.Key)
}

// once runs apply in the transaction that records the message's id.
func once(db *sql.DB, apply inbox.TxHandler) model.Handler {
	return inbox.New(db, inbox.Options{}).Handler("billing", apply)
}

// creditOnce is the correct handler.
func creditOnce(db *sql.DB) model.Handler {
	return once(db, func(ctx context.Context, tx *sql.Tx, m model.Message) error { return credit(ctx, tx, m) })
}

func transact(ctx context.Context, db *sql.DB, f func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// sleep waits for d or for wake, and reports whether ctx is still alive.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	return model.SystemClock{}.Wait(ctx, wake, time.Now().Add(d)) == nil && ctx.Err() == nil
}

// persist retries f each second until it succeeds or ctx ends.
func persist(ctx context.Context, f func() error) error {
	for {
		if err := f(); err == nil || !sleep(ctx, time.Second, nil) {
			return err
		}
	}
}

// A bell wakes a poller early.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// poll runs round in the background: at the start, when b rings, and every five
// seconds. What a round fails to do is left for the next.
func poll(env *props.Env, name string, b bell, round func(context.Context) error) {
	env.Go(name, func(ctx context.Context) error {
		for again := true; again; again = sleep(ctx, 5*time.Second, b) {
			_ = round(ctx)
		}
		return nil
	})
}

// A stored is a message in a table.
type stored struct {
	model.Message
	seq int64
}

// load runs a query for the columns seq, id and key.
func load(ctx context.Context, db *sql.DB, query string, args ...any) ([]stored, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []stored
	for rows.Next() {
		s := stored{Message: model.Message{Topic: "payments"}}
		if err := rows.Scan(&s.seq, &s.ID, &s.Key); err != nil {
			return nil, err
		}
		s.Payload = []byte(s.ID)
		all = append(all, s)
	}
	return all, rows.Err()
}
