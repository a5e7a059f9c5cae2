package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// Guarantees are those of a server with its default settings.
const Guarantees = remote.Guarantees | model.KeepsHeaders | model.Delays

const maxPayload = 64 << 20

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
// It takes pgx's parameters, among them sslmode and pool_max_conns. Of several
// hosts it uses the first that accepts writes.
//
// Migrating a schema takes time in step with its messages, so only ctx bounds it,
// and not the option Timeout.
func Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return Config{}.Open(ctx, url, o)
}

// Open is like [Open], with the settings of c.
func (c Config) Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return remote.Open(ctx, "PostgreSQL", url, []string{"postgres", "postgresql"}, o,
		func(bounded context.Context, addr remote.Address, config remote.Config) (*remote.Broker, error) {
			return c.open(bounded, ctx, addr, config)
		})
}

func (c Config) open(ctx, unbounded context.Context, addr remote.Address, config remote.Config) (*remote.Broker, error) {
	dedup, err := remote.DedupWindow(c.DedupWindow)
	if err != nil {
		return nil, err
	}
	d, g, err := newDriver(ctx, unbounded, addr, config, c.Unlogged)
	if err != nil {
		return nil, err
	}
	d.janitor.Go(func() { d.tidy(dedup) })
	return remote.New(d, config, g, maxPayload), nil
}

func poolConfig(addr remote.Address, config remote.Config) (*pgxpool.Config, error) {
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
	conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	conn.RuntimeParams["client_encoding"] = "UTF8"
	conn.DescriptionCacheCapacity = max(conn.DescriptionCacheCapacity, 32)
	if config.TLS != nil {
		conn.TLSConfig = remote.ForHost(config.TLS, conn.Host)
		for _, fallback := range conn.Fallbacks {
			fallback.TLSConfig = remote.ForHost(config.TLS, fallback.Host)
		}
	}
	return pool, nil
}

// newDriver returns a driver whose schema is ready, and the guarantees that the
// schema and the server's settings support.
func newDriver(ctx, unbounded context.Context, addr remote.Address, config remote.Config, unlogged bool) (*driver, model.Guarantees, error) {
	pool, err := poolConfig(addr, config)
	if err != nil {
		return nil, 0, err
	}
	d := &driver{schema: "ackward_" + config.Prefix, config: config, littered: remote.NewBell()}
	d.life, d.end = context.WithCancel(context.Background())
	conn := pool.ConnConfig
	conn.DialFunc = remote.Scoped(d.life, config.Dial)

	// This mode suits every pooler, since it leaves no statement in a session, and
	// the procedures, which could not commit if sent in one text with another. So
	// it stands in for all but the default, and for that too behind a pooler.
	wanted := conn.DefaultQueryExecMode
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	if err = d.prepare(ctx, unbounded, conn, unlogged); err == nil {
		if wanted == pgx.QueryExecModeCacheStatement && !d.pooled && conn.StatementCacheCapacity > 0 {
			conn.DefaultQueryExecMode = wanted
		}
		d.pool, err = pgxpool.NewWithConfig(d.life, pool)
	}
	if err != nil {
		d.end()
		return nil, 0, err
	}
	if len(addr.Hosts) > 1 && !d.replicated {
		// Another host may take over without the last commits.
		return d, model.Ordered | model.DeadLetters | model.Leases | model.KeepsHeaders | model.Delays, nil
	}
	lost := [...]model.Guarantees{model.SurvivesKill | model.SurvivesPowerLoss, model.SurvivesPowerLoss, 0}
	return d, Guarantees &^ lost[d.durability], nil
}

// prepare creates or migrates the schema if need be, and reads the settings.
func (d *driver) prepare(ctx, unbounded context.Context, config *pgx.ConnConfig, unlogged bool) error {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	version, wasUnlogged, err := d.inspect(ctx, conn)
	if err == nil && (version == 0 || version == 3) {
		what := "create schema %s: %w"
		if version == 3 {
			ctx, what = unbounded, "migrate schema %s from format 3, which only its owner can: %w"
		}
		if err := despiteDeadlocks(func() error { return d.install(ctx, conn, unlogged) }); err != nil {
			return fmt.Errorf(what, d.schema, err)
		}
		version, wasUnlogged, err = d.inspect(ctx, conn)
	}
	if err != nil {
		return err
	}
	if version != format {
		return fmt.Errorf("schema %s has format %d, and this version reads only 3 and %d", d.schema, version, format)
	}
	// A pooler makes up the process id that it tells its client.
	if err := conn.QueryRow(ctx, d.sql(`SELECT {schema}.durability(), current_setting('server_encoding') <> 'UTF8', pg_backend_pid() <> $1::bigint,
		current_setting('synchronous_standby_names') <> '' AND current_setting('synchronous_commit') NOT IN ('off', 'local')`),
		conn.PgConn().PID()).Scan(&d.durability, &d.asciiOnly, &d.pooled, &d.replicated); err != nil {
		return fmt.Errorf("read the server's settings: %w", err)
	}
	if wasUnlogged {
		d.durability = 0
	}
	return nil
}
