package broken

import (
	"context"
	"database/sql"

	"github.com/ackward-dev/ackward/examples/shop"
	"github.com/ackward-dev/ackward/model"
)

// Loyalty gives the points and then records the id. If it stops in between, it
// gives them again.
func Loyalty(db *sql.DB) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		e, err := shop.Decode(m)
		if err != nil || e.Type != shop.OrderPaid {
			return err
		}
		var seen bool
		err = db.QueryRowContext(ctx, `SELECT count(*) > 0 FROM seen WHERE id = $1`, m.ID).Scan(&seen)
		if err != nil || seen {
			return err
		}
		if _, err := db.ExecContext(ctx, `INSERT INTO points VALUES ($1, $2)
			ON CONFLICT (customer) DO UPDATE SET n = points.n + excluded.n`, e.Order.Customer, e.Order.Cents/1000); err != nil {
			return err
		}
		_, err = db.ExecContext(ctx, `INSERT INTO seen VALUES ($1)`, m.ID)
		return err
	}
}
