package sqlseam

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/chaos/seam"
)

// postgres works in a database of its own making.
type postgres struct {
	server, db *sql.DB
	name       string

	mu      sync.Mutex // guards the rest
	admin   *wire
	wires   []*wire
	idle    []*wire
	seed    seed
	resets  int
	altered bool // a run has sent DDL
	// The clock is a sequence, which every session reads whatever its snapshot.
	clockInSchema bool
	clockAt       time.Time
}

var (
	defines = regexp.MustCompile(`(?i)\b(CREATE|ALTER)\b`)
	listens = regexp.MustCompile(`(?i)^LISTEN\b`)
	// A query that only calls a function, other than the server's own, may write.
	callsFunction = regexp.MustCompile(`(?i)^SELECT (\* FROM )?[\w.]+\([^()]*\);?$`)
	callsBuiltIn  = regexp.MustCompile(`(?i)\b(pg_\w+|current_\w+|version|now|set_config|nextval)\(`)
)

func openPostgres(cfg Config) (_ engine, err error) {
	e := &postgres{name: "ackward_" + strings.ToLower(rand.Text())}
	own, password, err := relocate(cfg.URL, e.name)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil && password != "" && strings.Contains(err.Error(), ":"+password+"@") {
			err = errors.New(strings.ReplaceAll(err.Error(), ":"+password+"@", ":xxxxx@"))
		}
	}()
	if e.server, err = sql.Open(cfg.Driver, cfg.URL); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err = e.server.PingContext(ctx); err == nil {
		_, err = e.server.Exec("CREATE DATABASE " + e.name + " TEMPLATE template0")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("creating a throw-away database: %w", err), e.server.Close())
	}
	if err = e.build(cfg, own); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

// relocate returns the address of another database on the same server.
func relocate(address, database string) (moved, password string, err error) {
	if !strings.Contains(address, "://") {
		return address + " dbname=" + database, "", nil // the last value of a keyword counts
	}
	u, err := url.Parse(address)
	if err != nil {
		return "", "", errors.New("the database URL is malformed") // the cause would quote it
	}
	query := u.Query()
	query.Del("dbname")
	query.Del("database")
	// libpq's URLs take no + for a space.
	u.Path, u.RawQuery = "/"+database, strings.ReplaceAll(query.Encode(), "+", "%20")
	password, _ = u.User.Password()
	return u.String(), password, nil
}

func (e *postgres) build(cfg Config, address string) (err error) {
	if _, err = e.server.Exec("ALTER DATABASE " + e.name + " SET synchronous_commit = off"); err != nil {
		return err
	}
	// Only a superuser may. For others a deadlock takes a second to show.
	_, _ = e.server.Exec("ALTER DATABASE " + e.name + " SET deadlock_timeout = '5ms'")
	if e.db, err = sql.Open(cfg.Driver, address); err != nil {
		return err
	}
	if e.admin, err = e.dial(); err != nil {
		return err
	}
	// The schema can only be run once it is certain where it would go.
	if at, err := e.admin.strings("SELECT current_database()"); err != nil || at[0] != e.name {
		return errors.Join(errors.New("the URL does not lead to the throw-away database"), err)
	}
	began, err := e.admin.strings("SELECT clock_timestamp()::text")
	if err != nil {
		return err
	}
	if err = cfg.build(e.db, func(script string) error { return e.admin.run(script) }); err != nil {
		return err
	}
	if err = e.admin.run("RESET ALL", postgresClock); err != nil {
		return err
	}
	if e.seed, err = saveSeed(e.admin, began[0]); err != nil {
		return err
	}
	return e.followClockInSchema()
}

func (e *postgres) dial() (*wire, error) {
	w, err := newWire(e.db)
	if err != nil {
		return nil, err
	}
	e.wires = append(e.wires, w)
	return w, w.conn.QueryRowContext(context.Background(), "SELECT pg_backend_pid()").Scan(&w.pid)
}

func (e *postgres) borrow() (*wire, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.idle) == 0 {
		return e.dial()
	}
	w := e.idle[len(e.idle)-1]
	e.idle = e.idle[:len(e.idle)-1]
	return w, nil
}

func (e *postgres) giveBack(w *wire, sticky bool) {
	if sticky && w.run("RESET ALL; DISCARD TEMP; SELECT pg_advisory_unlock_all()") != nil {
		return // it is broken, and its locks went with it
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.idle = append(e.idle, w)
}

func (e *postgres) close() error {
	var errs []error
	for _, w := range e.wires {
		_ = w.conn.Close() // a broken one has closed itself
	}
	if e.db != nil {
		errs = append(errs, e.db.Close())
	}
	_, err := e.server.Exec("DROP DATABASE " + e.name + " WITH (FORCE)")
	return errors.Join(append(errs, err, e.server.Close())...)
}

func (e *postgres) tables() ([]string, error) { return e.seed.tables, nil }

func (e *postgres) reset(_ seam.Run, now time.Time) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.altered {
		if err := e.seed.dropNewTables(e.admin); err != nil {
			return err
		}
	}
	if e.resets++; e.resets%200 == 0 {
		if err := e.seed.vacuum(e.admin); err != nil {
			return err
		}
	}
	if e.seed.stamped {
		if err := e.setClock(now); err != nil {
			return err
		}
	}
	return e.admin.run(e.seed.restore)
}

func (e *postgres) adapt(s *Statement) error {
	if listens.MatchString(s.whole) {
		return errors.New("LISTEN cannot be checked, since no notification would arrive: have the service poll")
	}
	if callsFunction.MatchString(s.whole) && !callsBuiltIn.MatchString(s.whole) {
		s.kind = writes
	}
	text := followClock(s.SQL)
	s.SQL, s.clock = text, text != s.SQL
	e.mu.Lock()
	defer e.mu.Unlock()
	e.altered = e.altered || s.kind == alters
	e.clockInSchema = e.clockInSchema || s.clock && defines.MatchString(s.whole)
	return nil
}

func (e *postgres) prepare(s *Statement, now time.Time) (string, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s.clock || e.clockInSchema {
		return s.SQL, e.setClock(now)
	}
	return s.SQL, nil
}

const raiseConflict = `DO $$ BEGIN RAISE EXCEPTION 'could not serialize access due to concurrent update' USING ERRCODE = '40001'; END $$`

func (e *postgres) conflict(w *wire) error { return w.run(raiseConflict) }

func (e *postgres) abort(w *wire) error {
	if w.run("ROLLBACK") == nil {
		return nil
	}
	return w.run("ROLLBACK") // a cancel that came late may have hit the first
}

// blocked reports whether w waits for a lock that only another call can free.
// The server breaks a deadlock by itself, so waiting on one does not count.
func (e *postgres) blocked(w *wire) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	all, err := e.admin.query(`WITH RECURSIVE blockers (pid) AS (
		SELECT unnest(pg_blocking_pids($1)) UNION SELECT unnest(pg_blocking_pids(pid)) FROM blockers) SELECT pid::bigint FROM blockers`, w.pid)
	return err == nil && len(all.Values) > 0 && !slices.ContainsFunc(all.Values, func(row []any) bool { return row[0] == w.pid })
}

// awaited returns the kind of lock that w waits for, and the processes that are in its way.
func (e *postgres) awaited(w *wire) (what string, blockers []int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	// It is only for the story, which can do without.
	all, _ := e.admin.query(`SELECT CASE locktype WHEN 'advisory' THEN 'an advisory lock' WHEN 'relation' THEN 'a table lock'
			WHEN 'tuple' THEN 'a row lock' WHEN 'transactionid' THEN 'a row lock' ELSE 'a lock' END, unnest(pg_blocking_pids(pid))::bigint
		FROM pg_locks WHERE pid = $1 AND NOT granted`, w.pid)
	for _, row := range all.Values {
		pid, _ := row[1].(int64)
		what, blockers = textOf(row[0]), append(blockers, pid)
	}
	return what, blockers
}

// cancel interrupts the statement that w is running.
func (e *postgres) cancel(w *wire) {
	e.mu.Lock()
	defer e.mu.Unlock()
	_, _ = e.admin.exec("SELECT pg_cancel_backend($1)", w.pid) // the caller tries until the statement ends
}
