package sqlseam

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// sqlite runs everything on one connection to a database in memory. A run is
// one transaction, so a reset is a rollback, and the service's transactions
// are savepoints. That hides no anomaly: SQLite's transactions are serializable.
type sqlite struct {
	db   *sql.DB
	wire *wire
	busy error
	// wallClock says that the schema reads the real clock.
	wallClock bool
	// pinned says that this run has rewritten it to read another.
	pinned bool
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

func openSQLite(cfg Config) (_ engine, err error) {
	e := &sqlite{}
	if e.db, err = sql.Open(cfg.Driver, "file:/ackward-"+rand.Text()+"?vfs=memdb"); err != nil {
		return nil, err
	}
	if e.wire, err = newWire(e.db); err != nil {
		return nil, errors.Join(err, e.db.Close())
	}
	e.wire.prepared = map[string]*sql.Stmt{}
	if err = cfg.build(e.db, e.wire.conn); err == nil {
		err = e.ready()
	}
	if err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

func (e *sqlite) ready() error {
	schema, err := e.wire.strings("SELECT sql FROM sqlite_master WHERE sql NOT NULL")
	if err != nil {
		return err
	}
	e.wallClock = strings.Contains(withSQLiteNow(strings.Join(schema, "\n")), sqliteNow)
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
func (e *sqlite) abort(w *wire) error    { return w.run("ROLLBACK TO ackward_tx", sqliteCommit) }

func (e *sqlite) close() error {
	e.wire.forget()
	return errors.Join(e.wire.conn.Close(), e.db.Close())
}

func (e *sqlite) tables() ([]string, error) {
	return e.wire.strings("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%' ORDER BY name")
}

func (e *sqlite) reset() error {
	if err := e.wire.run("ROLLBACK", "BEGIN"); err != nil || !e.pinned {
		return err
	}
	e.pinned = false
	return e.reloadSchema()
}

func (e *sqlite) shift() error {
	keys, err := e.wire.query(`SELECT m.name, min(c.name), m.sql LIKE '%AUTOINCREMENT%'
		FROM sqlite_master m, pragma_table_info(m.name) c
		WHERE m.type = 'table' AND c.pk > 0 AND m.sql NOT LIKE '%WITHOUT ROWID%' AND m.sql NOT LIKE 'CREATE VIRTUAL%'
		GROUP BY m.name HAVING count(*) = 1 AND upper(min(c.type)) = 'INTEGER'`)
	if err != nil {
		return err
	}
	var script string
	for i, key := range keys.Values {
		table := fmt.Sprint(key[0])
		if key[2] == int64(1) {
			script += fmt.Sprintf("DELETE FROM sqlite_sequence WHERE name = %s; INSERT INTO sqlite_sequence VALUES (%[1]s, %d);", literal(table), (i+1)*sequenceGap)
		}
	}
	return e.wire.run(script + "SELECT 0")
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
		text := withSQLiteNow(s.SQL)
		s.SQL, s.clock = text, text != s.SQL
	}
	return nil
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
