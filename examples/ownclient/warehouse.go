package ownclient

import (
	"context"
	"database/sql"
	"time"
)

// Schema creates the warehouse's tables.
const Schema = `
	CREATE TABLE stock (sku TEXT PRIMARY KEY, n INTEGER NOT NULL);
	CREATE TABLE seen (id TEXT PRIMARY KEY);
	INSERT INTO stock VALUES ('mug', 100)`

// takeStock applies an order once, however often it is delivered.
func takeStock(ctx context.Context, db *sql.DB, id string, pieces []byte) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	first, err := tx.ExecContext(ctx, `INSERT INTO seen VALUES ($1) ON CONFLICT DO NOTHING`, id)
	if err != nil {
		return err
	}
	if n, err := first.RowsAffected(); n == 0 {
		return err
	}
	if _, err := tx.ExecContext(ctx, `UPDATE stock SET n = n - $1`, string(pieces)); err != nil {
		return err
	}
	return tx.Commit()
}

// insist calls f until it succeeds or ctx ends.
func insist(ctx context.Context, f func() error) error {
	for f() != nil {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
