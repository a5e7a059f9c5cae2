package props_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"
	_ "modernc.org/sqlite"
	"pgregory.net/rapid"

	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

const stockSchema = `
	CREATE TABLE stock (sku TEXT PRIMARY KEY, n INTEGER NOT NULL);
	CREATE TABLE seen (id TEXT PRIMARY KEY);
	INSERT INTO stock VALUES ('mug', 10)`

func paid(id, pieces string) model.Message {
	return model.Message{ID: "evt-" + id, Key: id, Payload: []byte(pieces)}
}

// takeStock is the bug that most consumers start with.
func takeStock(db *sql.DB) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		_, err := db.ExecContext(ctx, `UPDATE stock SET n = n - $1`, string(m.Payload))
		return err
	}
}

func takeStockOnce(db *sql.DB) model.Handler {
	return once(db, func(ctx context.Context, tx *sql.Tx, m model.Message) error {
		_, err := tx.ExecContext(ctx, `UPDATE stock SET n = n - $1`, string(m.Payload))
		return err
	})
}

// once records each id in the transaction of its effect.
func once(db *sql.DB, work func(context.Context, *sql.Tx, model.Message) error) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		res, err := tx.ExecContext(ctx, `INSERT INTO seen VALUES ($1) ON CONFLICT DO NOTHING`, m.ID)
		if err != nil {
			return err
		}
		if n, err := res.RowsAffected(); n == 0 {
			return err
		}
		if err := work(ctx, tx, m); err != nil {
			return err
		}
		return tx.Commit()
	}
}

func warehouse(handler func(*sql.DB) model.Handler) props.Service {
	return props.Service{
		Database: props.SQL{Schema: stockSchema},
		Start:    func(env *props.Env) { env.Subscribe("orders", "warehouse", handler(env.DB)) },
		Input:    props.Messages("orders", paid("1001", "2"), paid("1002", "1")),
		Observe:  props.Tables("stock"),
	}
}

// caught checks s, and requires a violation of that kind whose report has the given texts.
func caught(t *testing.T, s props.Service, kind model.Kind, texts ...string) props.Report {
	t.Helper()
	s.Search.Expect = kind
	return says(t, props.CheckService(t, s), texts...)
}

// cleared checks s on a small budget, which a test under the race detector can afford.
func cleared(t *testing.T, s props.Service, texts ...string) {
	t.Helper()
	if s.Search.Schedules == 0 {
		s.Search.Schedules = 100
	}
	search.Tune(t, search.Tuning{Grow: true})
	says(t, props.CheckService(t, s), texts...)
}

// undecided checks s, and requires no verdict, with a report that has the given texts.
func undecided(t *testing.T, s props.Service, texts ...string) {
	t.Helper()
	s.Search.ReportOnly, s.Search.Schedules = true, 100
	if r := says(t, props.CheckService(t, s), texts...); r.Verdict != model.Inconclusive {
		t.Errorf("there is a verdict:\n%s", r)
	}
}

func says(t *testing.T, r props.Report, texts ...string) props.Report {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.String(), text) {
			t.Errorf("the report lacks %q:\n%s", text, r)
		}
	}
	return r
}

func TestServiceWithoutInbox(t *testing.T) {
	caught(t, warehouse(takeStock), model.DuplicateEffect,
		"warehouse applied evt-1001 twice", "stock (sku = mug): n = 6, but 8 without faults", "service_test.go:", "impl/inbox")
}

func TestServiceWithInbox(t *testing.T) {
	s := warehouse(takeStockOnce)
	s.Search.Schedules = 1500
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	if r := props.CheckService(t, s); !r.Singles.Complete || !r.Pairs.Complete {
		t.Errorf("the search did not cover every pair:\n%s", r)
	}
}

func TestServiceFollowsAScript(t *testing.T) {
	s := warehouse(takeStock)
	s.Search.Script = "ack-lost at warehouse/1 ack 1"
	caught(t, s, model.DuplicateEffect, "the ack is lost", "n = 5, but 7")

	s = warehouse(takeStockOnce)
	s.Search.Script = "ack-lost at warehouse/1 ack 1"
	says(t, props.CheckService(t, s), "receives evt-1001 again")
}

func TestServiceShrinksAGeneratedInput(t *testing.T) {
	s := warehouse(takeStock)
	s.Input, s.Generate = nil, rapid.Custom(func(t *rapid.T) (in props.Input) {
		for i := range rapid.IntRange(3, 6).Draw(t, "orders") {
			in = append(in, props.Messages("orders", paid(fmt.Sprint(i), fmt.Sprint(rapid.IntRange(1, 3).Draw(t, "pieces"))))...)
		}
		return in
	})
	if r := caught(t, s, model.DuplicateEffect); strings.Count(r.Schedule, `"ID"`) != 1 {
		t.Errorf("the input was not shrunk to one message:\n%s", r.Schedule)
	}
	s.Start = warehouse(takeStockOnce).Start
	cleared(t, s)
}
