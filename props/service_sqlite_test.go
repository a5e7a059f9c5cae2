package props_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// aroundItsTransaction runs before in a transaction, does something beside it, and runs after.
func aroundItsTransaction(before, after string, beside func(context.Context, *props.Env) error) props.Service {
	return withNotes(func(ctx context.Context, env *props.Env) error {
		tx, err := env.DB.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if _, err = tx.ExecContext(ctx, before); err == nil {
			err = beside(ctx, env)
		}
		if err == nil {
			_, err = tx.ExecContext(ctx, after)
		}
		if err == nil {
			err = tx.Commit()
		}
		return err
	})
}

func TestSQLiteIsLockedOnlyWhereAFileWouldBe(t *testing.T) {
	const read, write = `SELECT n FROM stock`, `INSERT OR REPLACE INTO notes VALUES (2, 2)`
	writes := func(_ context.Context, env *props.Env) error { return note(env, 1) }
	cleared(t, aroundItsTransaction(read, read, writes))
	cleared(t, aroundItsTransaction(write, write, func(ctx context.Context, env *props.Env) error {
		done := make(chan error)
		go func() { done <- env.DB.QueryRowContext(ctx, read).Scan(new(int)) }()
		return <-done
	}))
	caught(t, aroundItsTransaction(read, read, func(ctx context.Context, env *props.Env) error {
		_, err := env.DB.ExecContext(ctx, `INSERT INTO notes (v) VALUES (1)`)
		return err
	}), model.DuplicateEffect)

	for before, cause := range map[string]string{write: "has written in a transaction that is still open", read: "has since written outside it"} {
		s := aroundItsTransaction(before, write, writes)
		s.Search.ReportOnly = true
		says(t, props.CheckService(t, s), "inconclusive", "database is locked", cause)
	}
}

// What a crash leaves behind keeps the next instance from starting.
func TestAStartThatFailsAfterAFaultIsAViolation(t *testing.T) {
	twins(t, model.Stuck, "exits again and again", func(broken bool) props.Service {
		s := warehouse(nil)
		// A handler that outlasts its lease and then crashes leaves the mark behind in the twin too.
		s.Input, s.Observe = s.Input[:1], props.Query(`SELECT * FROM stock WHERE sku <> 'busy'`)
		s.Start = func(env *props.Env) {
			var half int
			if err := env.DB.QueryRow(`SELECT count(*) FROM stock WHERE sku = 'busy'`).Scan(&half); err != nil || half > 0 && broken {
				panic("half done")
			}
			env.Subscribe("orders", "warehouse", func(ctx context.Context, _ model.Message) error {
				return execAll(ctx, env.DB, `INSERT OR IGNORE INTO stock VALUES ('busy', 0)`, `UPDATE stock SET n = 1`, `DELETE FROM stock WHERE sku = 'busy'`)
			})
		}
		return s
	})
}

func execAll(ctx context.Context, db *sql.DB, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func TestARowThatATriggerAddsTwice(t *testing.T) {
	twins(t, model.DuplicateEffect, "applied evt-1001 twice", func(broken bool) props.Service {
		s := withNotes(func(ctx context.Context, env *props.Env) error {
			_, err := env.DB.ExecContext(ctx, `UPDATE stock SET n = 0 WHERE n > 0 OR $1`, broken)
			return err
		})
		s.Database.Schema += `; CREATE TRIGGER audit AFTER UPDATE ON stock BEGIN INSERT INTO notes (v) VALUES (new.sku); END`
		return s
	})
}
