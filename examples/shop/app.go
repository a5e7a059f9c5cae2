package shop

import (
	"context"
	"database/sql"

	"github.com/ackward-dev/ackward/model"
)

// App keeps the status that the customer's app shows. Nothing follows a
// cancellation, so the events may come in any order and any number of times.
func App(db *sql.DB) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		e, err := Decode(m)
		if err != nil {
			return err
		}
		_, err = db.ExecContext(ctx, `INSERT INTO statuses VALUES ($1, $2)
			ON CONFLICT (order_id) DO UPDATE SET status = excluded.status
			WHERE statuses.status <> 'cancelled'`, e.Order.ID, e.Type)
		return err
	}
}
