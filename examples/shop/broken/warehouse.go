// Package broken holds the shop's parts as people write them first. Each works
// until something goes wrong. Do not copy them: package shop has the fixes.
package broken

import (
	"context"
	"database/sql"
	"time"

	"github.com/ackward-dev/ackward/examples/shop"
	"github.com/ackward-dev/ackward/model"
)

// Warehouse takes the stock at every delivery, and a lost ack brings a second.
func Warehouse(db *sql.DB) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		e, err := shop.Decode(m)
		if err != nil || e.Type != shop.OrderPaid {
			return err
		}
		_, err = db.ExecContext(ctx, `UPDATE stock SET n = n - $1 WHERE sku = $2`, e.Order.Pieces, e.Order.SKU)
		return err
	}
}

// Schema creates the table in which some of these parts keep ids.
const Schema = `CREATE TABLE seen (id TEXT PRIMARY KEY);`

// RecordFirst skips the ids that it has seen. It commits the id before the
// work, so work that fails is skipped for good.
func RecordFirst(db *sql.DB, work model.Handler) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		result, err := db.ExecContext(ctx, `INSERT INTO seen VALUES ($1) ON CONFLICT DO NOTHING`, m.ID)
		if err != nil {
			return err
		}
		if n, err := result.RowsAffected(); n == 0 || err != nil {
			return err
		}
		return work(ctx, m)
	}
}

// NeverGiveUp retries until the work succeeds. An event that can never succeed
// then never leaves, and those behind it wait for ever.
func NeverGiveUp(work model.Handler) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		for work(ctx, m) != nil {
			select {
			case <-time.After(5 * time.Second):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}
}
