package broken

import (
	"context"
	"database/sql"

	"github.com/ackward-dev/ackward/examples/shop"
	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/model"
)

// App shows the status of whichever event came last. That is right only on a
// broker that keeps each key in order.
func App(in *inbox.Inbox) model.Handler {
	return in.Handler("app", func(ctx context.Context, tx *sql.Tx, m model.Message) error {
		e, err := shop.Decode(m)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO statuses VALUES ($1, $2)
			ON CONFLICT (order_id) DO UPDATE SET status = excluded.status`, e.Order.ID, e.Type)
		return err
	})
}
