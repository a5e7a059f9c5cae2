package postgres

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// Guarantees are those of a server with its default settings.
const Guarantees = remote.Guarantees

const (
	maxPayload = 64 << 20
	format     = 3
	planner    = "SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan"
)

// scripts make the schema, in the order of their names.
//
//go:embed sql
var scripts embed.FS

// Options are the same for every adapter.
type Options = adapter.Options

// A Config holds what is particular to PostgreSQL. The zero value is safe.
type Config struct {
	// DedupWindow is how long an id is remembered at least. 0 means 2 minutes.
	DedupWindow time.Duration
	// Unlogged keeps a new prefix's messages out of the write-ahead log. That
	// is faster, and a crash of the server deletes them all.
	Unlogged bool
}

// Open connects to a URL such as postgres://user:password@host:5432/database.
// It takes pgx's parameters, among them sslmode and pool_max_conns.
func Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return Config{}.Open(ctx, url, o)
}

// Open is like [Open], with the settings of c.
func (c Config) Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return remote.Open(ctx, "PostgreSQL", url, []string{"postgres", "postgresql"}, o, c.open)
}

func (c Config) open(ctx context.Context, addr remote.Address, config remote.Config) (*remote.Broker, error) {
	dedup, err := remote.DedupWindow(c.DedupWindow)
	if err != nil {
		return nil, err
	}
	d, err := newDriver(addr, config)
	if err != nil {
		return nil, err
	}
	g, err := d.prepare(ctx, c.Unlogged)
	if err != nil {
		d.Close()
		return nil, err
	}
	d.janitor.Go(func() { d.tidy(dedup) })
	return remote.New(d, config, g, maxPayload), nil
}

func newDriver(addr remote.Address, config remote.Config) (*driver, error) {
	pool, err := pgxpool.ParseConfig(addr.Raw)
	if parse, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		parse.ConnString = "the URL" // a parameter can hold a password too
	}
	if err != nil {
		return nil, err
	}
	if !addr.Query().Has("pool_max_conns") {
		pool.MaxConns = max(pool.MaxConns, 10) // commits share a sync only if they overlap
	}
	conn := pool.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, config.ConnectTimeout)
	if config.TLS != nil {
		conn.TLSConfig = remote.ForHost(config.TLS, conn.Host)
		for _, fallback := range conn.Fallbacks {
			fallback.TLSConfig = remote.ForHost(config.TLS, fallback.Host)
		}
	}

	d := &driver{schema: "ackward_" + config.Prefix, config: config, littered: remote.NewBell()}
	d.life, d.end = context.WithCancel(context.Background())
	conn.DialFunc = remote.Scoped(d.life, config.Dial)
	if d.pool, err = pgxpool.NewWithConfig(d.life, pool); err != nil {
		d.end()
		return nil, err
	}
	return d, nil
}

// prepare creates the schema if need be, and returns the guarantees that it
// and the server's settings support.
func (d *driver) prepare(ctx context.Context, unlogged bool) (g model.Guarantees, err error) {
	err = pgx.BeginTxFunc(ctx, d.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", hash(d.schema)); err != nil {
			return err
		}
		var exists bool
		if err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", d.schema).Scan(&exists); err != nil {
			return err
		}
		if !exists {
			if err := d.create(ctx, tx, unlogged); err != nil {
				return err
			}
		}
		var version int
		var written, synced bool
		if err := tx.QueryRow(ctx, d.sql(`
			SELECT version, relpersistence = 'p' AND current_setting('synchronous_commit') <> 'off', current_setting('fsync')::boolean
			FROM {schema}.format, pg_class WHERE pg_class.oid = '{schema}.turns'::regclass`),
		).Scan(&version, &written, &synced); err != nil {
			return fmt.Errorf("read schema %s: %w", d.schema, err)
		}
		switch g = Guarantees; {
		case version != format:
			return fmt.Errorf("schema %s has format %d, and this version reads only %d", d.schema, version, format)
		case !written:
			g &^= model.SurvivesKill | model.SurvivesPowerLoss
		case !synced:
			g &^= model.SurvivesPowerLoss
		}
		return nil
	})
	return g, err
}

func (d *driver) create(ctx context.Context, tx pgx.Tx, unlogged bool) error {
	persistence := ""
	if unlogged {
		persistence = "UNLOGGED"
	}
	words := strings.NewReplacer("{unlogged}", persistence, "{planner}", planner)
	return fs.WalkDir(scripts, "sql", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		script, err := scripts.ReadFile(path)
		if err == nil {
			_, err = tx.Exec(ctx, d.sql(words.Replace(string(script))))
		}
		return err
	})
}
