package pgxenv_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
	"github.com/ackward-dev/ackward/props/pgxenv"
)

func TestMain(m *testing.M) { sqltest.Main(m) }

func ledger(t *testing.T, work func(context.Context, pgx.Tx, model.Message) error) props.Service {
	return props.Service{
		Database: props.SQL{Driver: "pgx", URL: sqltest.PostgresURL(t), Schema: `
			CREATE TABLE balance (n int); INSERT INTO balance VALUES (0);
			CREATE TABLE lines (id bigserial PRIMARY KEY, event text, at timestamptz DEFAULT now());
			CREATE TABLE seen (id text PRIMARY KEY)`},
		Start: func(env *props.Env) {
			pool := pgxenv.Pool(env)
			env.Subscribe("payments", "ledger", onPaid(pool, work))
		},
		Input:   props.Messages("payments", model.Message{}, model.Message{}),
		Observe: props.Tables("balance", "lines"),
		Search:  props.Search{Schedules: 100},
	}
}

func onPaid(pool *pgxpool.Pool, work func(context.Context, pgx.Tx, model.Message) error) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, `INSERT INTO seen VALUES ($1)`, m.ID); err != nil {
				return err
			}
			return work(ctx, tx, m)
		})
		if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == "23505" {
			return nil
		}
		return err
	}
}

func readThenWrite(query string) func(context.Context, pgx.Tx, model.Message) error {
	return func(ctx context.Context, tx pgx.Tx, _ model.Message) error {
		var n int
		if err := tx.QueryRow(ctx, query).Scan(&n); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `UPDATE balance SET n = $1`, n+1)
		return err
	}
}

func TestLostUpdateIsFound(t *testing.T) {
	s := ledger(t, readThenWrite(`SELECT n FROM balance`))
	s.Search.Expect = model.WrongState
	props.CheckService(t, s)
}

func TestRowLockHolds(t *testing.T) {
	props.CheckService(t, ledger(t, readThenWrite(`SELECT n FROM balance FOR UPDATE`)))
}

func TestBatchAndCopyHold(t *testing.T) {
	s := ledger(t, func(ctx context.Context, tx pgx.Tx, m model.Message) error {
		var batch pgx.Batch
		batch.Queue(`UPDATE balance SET n = n + $1`, 1)
		batch.Queue(`INSERT INTO lines (event) VALUES ($1)`, m.ID)
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"lines"}, []string{"event"}, pgx.CopyFromRows([][]any{{m.ID + " copied"}}))
		return err
	})
	s.Finally = func(state *props.State) error {
		var n int
		if err := state.DB.QueryRow(`SELECT count(*) FROM lines`).Scan(&n); err != nil || n == 4 {
			return err
		}
		return fmt.Errorf("%d lines", n)
	}
	props.CheckService(t, s)
}

// A handler that takes any error of the server's for a repeat meets pgx's own
// error type when a conflict is injected.
func TestConflictIsAPgError(t *testing.T) {
	s := ledger(t, nil)
	s.Start = func(env *props.Env) {
		pool := pgxenv.Pool(env)
		env.Subscribe("payments", "ledger", func(ctx context.Context, m model.Message) error {
			_, err := pool.Exec(ctx, `WITH new AS (INSERT INTO seen VALUES ($1)) UPDATE balance SET n = n + 1`, m.ID)
			if _, ok := errors.AsType[*pgconn.PgError](err); ok {
				return nil
			}
			return err
		})
	}
	s.Search.Expect = model.Lost
	props.CheckService(t, s)
}

// The handler refuses an empty list, so only one that is cut short gets through.
func TestRowsBreakOffMidway(t *testing.T) {
	summing := func(asksErr bool) props.Service {
		s := ledger(t, nil)
		s.Input = s.Input[:1]
		s.Start = func(env *props.Env) {
			pool := pgxenv.Pool(env)
			env.Subscribe("payments", "ledger", func(ctx context.Context, _ model.Message) error {
				rows, _ := pool.Query(ctx, `VALUES (1), (2), (3), (4)`) // pgx repeats the error in rows
				n := 0
				for rows.Next() {
					n++
				}
				if n == 0 || asksErr && rows.Err() != nil {
					return fmt.Errorf("%d rows: %w", n, rows.Err())
				}
				_, err := pool.Exec(ctx, `UPDATE balance SET n = $1`, n)
				return err
			})
		}
		return s
	}
	props.CheckService(t, summing(true))
	s := summing(false)
	s.Search.Expect = model.WrongState
	if story := props.CheckService(t, s).Story; !strings.Contains(story, "n = 2, but 4") {
		t.Errorf("the story is:\n%s", story)
	}
}
