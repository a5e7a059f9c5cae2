package sqlseam

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos/seam"
)

// sqlite runs everything on one connection to a database in memory. A run is
// one transaction, so a reset is a rollback, and the service's transactions
// are savepoints. That hides no anomaly: SQLite's transactions are serializable.
type sqlite struct {
	cfg  Config
	db   *sql.DB
	wire *wire
	busy error

	// first is the schema with which each run begins, and schemas holds all by their text.
	first, schema *schema
	schemas       map[string]*schema
	// outdated says that schema is to be learnt anew. altered says that this run has
	// sent DDL, and edited that it has had definitions changed in place.
	outdated, altered, edited bool
	// seededAt is the time at which the first rows were made, if they have read the clock.
	seededAt    time.Time
	clockWasSet bool
}

const (
	sqliteBegin  = "SAVEPOINT ackward_tx"
	sqliteCommit = "RELEASE ackward_tx"
)

var (
	// SQLite refuses these inside a transaction, and they mean nothing in memory.
	sqliteTuning    = regexp.MustCompile(`(?i)^(PRAGMA (journal_mode|synchronous|wal_\w+|busy_timeout)|VACUUM)\b`)
	sqliteRollsBack = regexp.MustCompile(`(?i)\b(OR|CONFLICT|RAISE ?\() ?ROLLBACK\b`)
	sqliteScript    = regexp.MustCompile(`(?is)^\s*BEGIN\b[^;]*;(.*;)\s*(COMMIT|END)\b[^;]*;?\s*$`)
	sqliteEager     = regexp.MustCompile(`(?i)^BEGIN (IMMEDIATE|EXCLUSIVE)`)
	errOrRollback   = errors.New("SQLite's ROLLBACK conflict clause cannot be checked; use ABORT")
)

func openSQLite(cfg Config) (engine, error) {
	e := &sqlite{cfg: cfg, schemas: map[string]*schema{}}
	if err := e.build(time.Now()); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

// build makes a new database at the time now.
func (e *sqlite) build(now time.Time) (err error) {
	e.schema, e.outdated, e.clockWasSet = &schema{}, false, false
	if e.db, err = sql.Open(e.cfg.Driver, "file:/ackward-"+rand.Text()+"?vfs=memdb"); err != nil {
		return err
	}
	if e.wire, err = newWire(e.db); err != nil {
		return err
	}
	if err := e.wire.run(createClock + literal(now.UTC().Format(sqliteLayout)) + " AS now"); err != nil {
		return err
	}
	err = e.cfg.build(e.db, func(script string) error {
		last, err := e.follow(script, now)
		if err != nil {
			return err
		}
		return e.wire.run(last)
	})
	if err != nil {
		return err
	}
	if e.clockWasSet {
		e.seededAt = now
	}
	if err := e.learnSchema(); err != nil {
		return err
	}
	e.first, e.altered, e.edited = e.schema, false, false
	e.wire.prepared = map[string]*sql.Stmt{}
	return e.ready()
}

func (e *sqlite) ready() error {
	schema, err := e.wire.strings("SELECT sql FROM sqlite_master WHERE sql NOT NULL")
	if err != nil {
		return err
	}
	if sqliteRollsBack.MatchString(strings.Join(schema, " ")) {
		return errOrRollback
	}
	if err := e.wire.run("PRAGMA temp_store = MEMORY", "BEGIN IMMEDIATE"); err != nil {
		return fmt.Errorf("the schema leaves a transaction open: %w", err)
	}
	// A second writer gets the driver's own SQLITE_BUSY.
	if _, e.busy = e.db.Exec("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE"); e.busy == nil {
		return errors.New("the driver does not share a database in memory between connections")
	}
	return nil
}

func (e *sqlite) borrow() (*wire, error) { return e.wire, nil }
func (e *sqlite) giveBack(*wire, bool)   {}
func (e *sqlite) conflict(*wire) error   { return e.busy }

func (e *sqlite) abort(w *wire) error {
	e.outdated = e.altered
	return w.run("ROLLBACK TO ackward_tx", sqliteCommit)
}

func (e *sqlite) close() (err error) {
	if e.wire != nil && e.wire.conn != nil {
		e.wire.forget()
		err = e.wire.conn.Close()
	}
	if e.db != nil {
		err = errors.Join(err, e.db.Close())
	}
	return err
}

func (e *sqlite) tables() ([]string, error) {
	return e.wire.strings("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%' AND name <> ? ORDER BY name", clockTable)
}

func (e *sqlite) reset(run seam.Run, now time.Time) (err error) {
	if !e.seededAt.IsZero() && !e.seededAt.Equal(now) {
		// A row that was made to be due in an hour must be so for a run at any date.
		run.Outside(func() {
			if err = e.close(); err == nil {
				err = e.build(now)
			}
		})
		return err
	}
	if err = e.wire.run("ROLLBACK", "BEGIN"); err == nil && e.edited {
		err = e.reloadSchema()
	}
	e.schema, e.outdated, e.altered, e.edited = e.first, false, false, false
	return err
}

func (e *sqlite) adapt(s *Statement) error {
	if s.kind == reads {
		s.takes = readLock
	} else if s.kind != begins || sqliteEager.MatchString(s.whole) {
		s.takes = writeLock
	}
	switch {
	case s.kind == begins:
		s.SQL = sqliteBegin
	case s.kind == commits:
		s.SQL = sqliteCommit
	case sqliteTuning.MatchString(s.whole):
		s.SQL = "SELECT 0"
	case sqliteRollsBack.MatchString(s.whole):
		return errOrRollback
	case s.kind != alters:
		s.SQL = sqliteScript.ReplaceAllString(s.SQL, "$1")
	}
	return nil
}

func (e *sqlite) prepare(s *Statement, now time.Time) (string, error) { return e.follow(s.SQL, now) }

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
