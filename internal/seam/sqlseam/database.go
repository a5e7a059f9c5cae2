package sqlseam

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/chaos/seam"
)

// Config describes a database.
type Config struct {
	// Driver names a registered driver. "" means "sqlite".
	Driver string
	// URL locates a PostgreSQL server. Without one the driver is SQLite's.
	URL     string
	Schema  string
	Migrate func(*sql.DB) error
}

// A database is thrown away after the check, and serves one run at a time.
type database struct {
	engine engine
	// exclusive is SQLite's way: one connection, and one transaction at a time.
	exclusive bool
	tables    []string
	stage     atomic.Pointer[stage]

	mu         sync.Mutex
	statements map[string]*Statement
}

// An engine is what differs between databases. Its methods run outside any
// bubble, except that SQLite's calls on a wire are safe inside one.
type engine interface {
	// borrow returns an idle connection, and giveBack takes it again.
	borrow() (*wire, error)
	giveBack(w *wire, sticky bool)
	// reset restores what the schema left, for a run that begins at now.
	reset(run seam.Run, now time.Time) error
	// shift moves every sequence to a far range of its own.
	shift() error
	// adapt rewrites a statement for the engine, once.
	adapt(*Statement) error
	// prepare returns the SQL to run for s at the run's time now.
	prepare(s *Statement, now time.Time) (string, error)
	// conflict returns the driver's own error for a transaction to try again.
	conflict(*wire) error
	abort(*wire) error
	tables() ([]string, error)
	close() error
}

// Open creates the database and its schema. The result is also a
// [seam.Sequencer], a [seam.Lister] of tables and a [seam.Inspector].
func Open(cfg Config) (seam.Resource[*sql.DB], error) {
	cfg.Driver = cmp.Or(cfg.Driver, "sqlite")
	d := &database{exclusive: strings.Contains(cfg.Driver, "sqlite"), statements: map[string]*Statement{}}
	var err error
	switch {
	case !slices.Contains(sql.Drivers(), cfg.Driver):
		err = fmt.Errorf(`no SQL driver is registered as %q: import one in the test, such as _ "modernc.org/sqlite" for "sqlite" or _ "github.com/jackc/pgx/v5/stdlib" for "pgx"`, cfg.Driver)
	case strings.HasSuffix(cfg.Schema, ".sql"):
		err = errors.New("the schema is SQL text, and not the name of a file; embed the file, or run it in Migrate")
	case d.exclusive && cfg.URL != "":
		err = errors.New("SQLite runs in memory and takes no URL; for PostgreSQL, name its driver")
	case d.exclusive:
		d.engine, err = openSQLite(cfg)
	case cfg.URL == "":
		err = fmt.Errorf("driver %q needs the URL of a PostgreSQL server", cfg.Driver)
	default:
		d.engine, err = openPostgres(cfg)
	}
	if err != nil {
		return nil, err
	}
	if d.tables, err = d.engine.tables(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close removes the database.
func (d *database) Close() error {
	if s := d.stage.Load(); s != nil {
		s.close()
	}
	return d.engine.close()
}

// Names lists the tables that the schema created.
func (d *database) Names() []string { return d.tables }

// Reset ends the last run's sessions and restores what the schema left.
func (d *database) Reset(run seam.Run) (err error) {
	s := &stage{db: d, run: run}
	last, now := d.stage.Swap(s), run.Now()
	s.outside(func() {
		if last != nil {
			last.close()
		}
		err = d.engine.reset(run, now)
	})
	if err != nil {
		return fmt.Errorf("resetting the database: %w", err)
	}
	run.OnAbandon(s.close)
	return nil
}

// Connect returns the pool of an instance, whose driver is a [*Client].
func (d *database) Connect(gate seam.Gate) *sql.DB {
	c := &Client{stage: d.stage.Load(), gate: gate}
	db := sql.OpenDB(c)
	gate.OnCrash(c.fence)
	gate.OnEnd(func() { db.Close() })
	return db
}

// ShiftSequences implements [seam.Sequencer].
func (d *database) ShiftSequences() (err error) {
	s := d.stage.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outside(func() { err = d.engine.shift() })
	return err
}

func (d *database) statement(text string) (*Statement, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s, ok := d.statements[text]
	if !ok {
		s = parse(text)
		if err := d.engine.adapt(s); err != nil {
			return nil, err
		}
		if len(d.statements) >= cacheSize {
			clear(d.statements)
		}
		d.statements[text] = s
	}
	return s, nil
}

// build gives the schema to run, and then db to the migration.
func (c Config) build(db *sql.DB, run func(script string) error) error {
	if strings.TrimSpace(c.Schema) != "" {
		if err := run(c.Schema); err != nil {
			return fmt.Errorf("the schema fails on driver %q: %w", c.Driver, err)
		}
	}
	if c.Migrate != nil {
		if err := c.Migrate(db); err != nil {
			return fmt.Errorf("the migration fails: %w", err)
		}
	}
	return nil
}

// quote returns name as an SQL identifier.
func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
