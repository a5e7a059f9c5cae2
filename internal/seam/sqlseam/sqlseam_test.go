package sqlseam_test

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/seam/seamtest"
	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
	"github.com/ackward-dev/ackward/internal/sqltest"
)

func TestMain(m *testing.M) { sqltest.Main(m) }

var start = time.Date(2024, 1, 10, 5, 6, 7, 0, time.UTC)

// A fixture is a database in a run, with one instance connected.
type fixture struct {
	seam.Resource[*sql.DB]
	t    testing.TB
	run  *seamtest.Run
	gate *seamtest.Gate
	db   *sql.DB
}

func open(t *testing.T, driver, schema string) *fixture {
	t.Helper()
	cfg := sqlseam.Config{Driver: driver, Schema: schema}
	if driver == "pgx" {
		cfg.URL = sqltest.PostgresURL(t) + "&timezone=UTC"
	}
	r, err := sqlseam.Open(cfg)
	sqltest.Must(t, err)
	t.Cleanup(func() { sqltest.Must(t, r.Close()) })
	f := &fixture{Resource: r, t: t}
	f.begin(start)
	return f
}

func each(t *testing.T, schema string, test func(t *testing.T, f *fixture, driver string)) {
	for _, driver := range sqltest.Drivers {
		t.Run(driver, func(t *testing.T) { test(t, open(t, driver, schema), driver) })
	}
}

// begin begins another run.
func (f *fixture) begin(at time.Time) {
	f.t.Helper()
	f.run, f.gate = &seamtest.Run{Time: at}, seamtest.NewGate(f.t, "first")
	sqltest.Must(f.t, f.Reset(f.run))
	f.db = f.Connect(f.gate)
}

func (f *fixture) exec(statements ...string) {
	f.t.Helper()
	for _, statement := range statements {
		if _, err := f.db.Exec(statement); err != nil {
			f.t.Fatalf("%s: %v", statement, err)
		}
	}
}

// transaction returns one that has run statement.
func (f *fixture) transaction(statement string) *sql.Tx {
	f.t.Helper()
	tx, err := f.db.Begin()
	sqltest.Must(f.t, err)
	f.t.Cleanup(func() { _ = tx.Rollback() })
	_, err = tx.Exec(statement)
	sqltest.Must(f.t, err)
	return tx
}

// holds checks the records of name, each given as its values with commas between.
func (f *fixture) holds(name string, want ...string) {
	f.t.Helper()
	records, err := f.Records(name)
	var got []string
	for _, r := range records {
		var values []string
		for _, field := range r {
			if at, ok := field.Value.(time.Time); ok {
				field.Value = at.UTC().Format(time.DateTime)
			}
			values = append(values, fmt.Sprint(field.Value))
		}
		got = append(got, strings.Join(values, ","))
	}
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		f.t.Errorf("%s holds %q, %v; want %q", name, got, err, want)
	}
}

const (
	stock = `CREATE TABLE stock (sku text, n int); INSERT INTO stock VALUES ('it''s', 5); CREATE TABLE "order" (id int); CREATE TABLE "Odd name" (id int)`
	take  = `UPDATE Stock SET n = n - 1`
)

func TestStateIsReadAndReset(t *testing.T) {
	each(t, stock, func(t *testing.T, f *fixture, _ string) {
		f.exec(take, `INSERT INTO "order" VALUES (1)`, `CREATE TABLE later (id int)`)
		f.holds("stock", "it's,4")
		f.holds("order", "1")
		f.holds("-- twice\nSELECT 2 * n FROM stock", "8")
		names := f.Resource.(seam.Lister).Names()
		for _, name := range names {
			_, err := f.Records(name)
			sqltest.Must(t, err)
		}
		if _, err := f.Records("DELETE FROM stock RETURNING n"); err == nil || len(names) != 3 {
			t.Errorf("an observation may write, or the tables are not %q", names)
		}
		sqltest.Must(t, f.Resource.(seam.Inspector[*sql.DB]).Inspect(func(db *sql.DB) {
			if n := sqltest.Count(t, db, `SELECT n FROM stock`); n != 4 || len(f.gate.Calls()) != 3 {
				t.Errorf("an invariant reads %d, after %d steps", n, len(f.gate.Calls()))
			}
		}))

		f.begin(start)
		f.holds("stock", "it's,5")
		f.holds("order")
		if _, err := f.Records("later"); err == nil {
			t.Error("a table of the last run is left")
		}
	})
}

func TestWritesAreToldWhenTheyCommit(t *testing.T) {
	each(t, stock, func(t *testing.T, f *fixture, driver string) {
		tx := f.transaction(take)
		if call := f.gate.Last(); call.Writes != nil || !call.Open || !call.Inside || !call.Pinned || call.Sealed != (driver == "sqlite") {
			t.Errorf("the write is told as %+v", call)
		}
		if driver == "pgx" {
			f.holds("stock", "it's,5")
		} else if _, err := f.Records("stock"); !errors.Is(err, seam.ErrUncommitted) {
			t.Errorf("a transaction that is half done gives %v", err)
		}
		sqltest.Must(t, tx.Commit())
		want := []seam.Write{{Text: take, Names: []string{"stock"}, Count: 1}}
		if call := f.gate.Last(); call.Op != chaos.OpCommit || !reflect.DeepEqual(call.Writes, want) || len(f.gate.Calls()) != 3 {
			t.Errorf("the commit is told as %+v", call)
		}

		sqltest.Must(t, f.db.QueryRow(`SELECT sku, n FROM stock`).Scan(new(string), new(int)))
		before := f.gate.Last()
		f.exec(take)
		sqltest.Must(t, f.db.QueryRow(`SELECT sku, n FROM stock`).Scan(new(string), new(int)))
		if !bytes.Contains(before.Answer, []byte("it's")) || before.Empty || bytes.Equal(before.Answer, f.gate.Last().Answer) {
			t.Errorf("the answers are %q and %q", before.Answer, f.gate.Last().Answer)
		}
	})
}

func TestFaultsActAsTheirClassSays(t *testing.T) {
	each(t, stock, func(t *testing.T, f *fixture, _ string) {
		for _, fault := range []chaos.Fault{chaos.ConnectionBroken, chaos.Outage, chaos.TxConflict, chaos.CommitReplyLost} {
			f.begin(start)
			f.gate.Inject(fault)
			_, err := f.db.Exec(take)
			if acted := fault.Class() == chaos.Unknown; err == nil || acted != (f.gate.Last().Writes != nil) {
				t.Errorf("%v: got %v, told as %+v", fault, err, f.gate.Last())
			} else {
				f.holds("SELECT n FROM stock", map[bool]string{true: "4", false: "5"}[acted])
			}
		}
	})
}

func TestACrashFreesTheLockThatAnotherWaitsFor(t *testing.T) {
	each(t, stock, func(t *testing.T, f *fixture, driver string) {
		f.transaction(`UPDATE stock SET n = 0`)
		second, done := seamtest.NewGate(t, "second"), make(chan error)
		db := f.Connect(second)
		go func() {
			_, err := db.Exec(take)
			done <- err
		}()
		want := map[string]string{"sqlite": "the database's write lock that first holds", "pgx": "a row lock that first holds"}[driver]
		if got := <-second.Waits; got != want {
			t.Errorf("it waits for %s", got)
		}
		f.gate.Crash()
		sqltest.Must(t, <-done)
		if _, err := f.db.Exec(take); err == nil {
			t.Error("a dead instance can write")
		}
		f.holds("stock", "it's,4")
	})
}

func TestAPanicIsOfferedOnlyWhereThePoolSurvivesIt(t *testing.T) {
	f := open(t, "sqlite", stock)
	f.db.SetMaxOpenConns(1)
	tx, err := f.db.Begin()
	sqltest.Must(t, err)
	sqltest.Must(t, tx.Commit())
	sqltest.Count(t, f.db, `SELECT n FROM stock`)
	stmt, err := f.db.Prepare(take)
	sqltest.Must(t, err)
	defer stmt.Close()
	_, err = stmt.Exec()
	sqltest.Must(t, err)
	for _, call := range f.gate.Calls() {
		if call.Offer.Has(chaos.HandlerPanic) {
			t.Errorf("%s offers a panic", call.Text)
		}
	}

	panics := func(exec func()) {
		defer func() {
			if recover() == nil || f.db.Stats().InUse != 0 {
				t.Fatal("there was no panic, or the connection is still taken")
			}
		}()
		exec()
	}
	panics(func() {
		f.gate.Inject(chaos.HandlerPanic)
		f.exec(take)
	})
	panics(func() {
		tx := f.transaction(take)
		defer func() { _ = tx.Rollback() }()
		f.gate.Inject(chaos.HandlerPanic)
		_, _ = tx.Exec(take) // it panics
	})
	f.exec(take)
	f.holds("stock", "it's,3")
}
