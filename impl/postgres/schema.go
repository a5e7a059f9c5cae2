package postgres

import (
	"context"
	"crypto/sha256"
	"embed"
	"encoding/binary"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

const format = 4

// The scripts in sql make the schema, in the order of their names.
//
//go:embed sql
var scripts embed.FS

// inspect returns the schema's format, or 0 if there is no schema, and whether
// its messages are unlogged.
func (d *driver) inspect(ctx context.Context, db *pgx.Conn) (version int, unlogged bool, err error) {
	var exists bool
	err = db.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", d.schema).Scan(&exists)
	if err == nil && exists {
		err = db.QueryRow(ctx, d.sql(`SELECT version, EXISTS (
			SELECT FROM pg_class WHERE relnamespace = '{schema}'::regnamespace AND relkind = 'r' AND relpersistence <> 'p'
		) FROM {schema}.format`)).Scan(&version, &unlogged)
	}
	if err != nil {
		return 0, false, fmt.Errorf("read schema %s: %w", d.schema, err)
	}
	return version, unlogged, nil
}

// install creates the schema or migrates it, unless another process has done so
// meanwhile. It is one transaction, so a failure leaves all as it was.
func (d *driver) install(ctx context.Context, conn *pgx.Conn, unlogged bool) error {
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		// Every format takes this same lock.
		sum := sha256.Sum256([]byte(d.schema))
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", int64(binary.BigEndian.Uint64(sum[:]))); err != nil {
			return err
		}
		version, wasUnlogged, err := d.inspect(ctx, conn)
		switch {
		case err != nil:
			return err
		case version == 0:
			if _, err := tx.Exec(ctx, d.sql(fmt.Sprintf(`CREATE SCHEMA {schema};
				CREATE TABLE {schema}.format (version integer PRIMARY KEY); INSERT INTO {schema}.format VALUES (%d)`, format))); err != nil {
				return err
			}
			return d.run(ctx, tx, unlogged, "sql/*.sql")
		case version == 3:
			return d.run(ctx, tx, wasUnlogged, "sql/format3/before.sql", "sql/*.sql", "sql/format3/after.sql")
		}
		return nil
	})
}

// run runs the scripts that match patterns.
func (d *driver) run(ctx context.Context, tx pgx.Tx, unlogged bool, patterns ...string) error {
	var script strings.Builder
	for _, pattern := range patterns {
		paths, err := fs.Glob(scripts, pattern)
		if err != nil {
			return err
		}
		for _, path := range paths {
			text, err := scripts.ReadFile(path)
			if err != nil {
				return err
			}
			script.Write(text)
		}
	}
	persistence := ""
	if unlogged {
		persistence = "UNLOGGED"
	}
	words := strings.NewReplacer(
		"{name}", d.schema,
		"{unlogged}", persistence,
		"{planner}", "SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan",
		"{max name}", fmt.Sprint(remote.MaxName),
		"{max batch}", fmt.Sprint(remote.MaxBatch),
		"{max payload}", fmt.Sprint(maxPayload),
		"{max delay}", fmt.Sprint(int(model.MaxDelay.Seconds())),
		"{max headers}", fmt.Sprint(model.MaxHeaders),
		"{max header name}", fmt.Sprint(model.MaxHeaderName),
		"{max header bytes}", fmt.Sprint(model.MaxHeaderBytes),
		"{reserved}", model.ReservedHeaderPrefix,
	)
	_, err := tx.Exec(ctx, d.sql(words.Replace(script.String())))
	return err
}
