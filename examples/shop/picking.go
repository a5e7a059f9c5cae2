package shop

import (
	"context"
	"database/sql"

	"github.com/ackward-dev/ackward/model"
)

// Picking moves a paid order to Processing and announces that. It goes on if
// the order is Processing already: an earlier attempt may have saved that and
// then failed to publish. The event's id is the same each time.
func Picking(db *sql.DB, broker model.Broker) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		e, err := Decode(m)
		if err != nil || e.Type != OrderPaid {
			return err
		}
		result, err := db.ExecContext(ctx,
			`UPDATE orders SET state = 'Processing' WHERE id = $1 AND state IN ('New', 'Processing')`, e.Order.ID)
		if err != nil {
			return err
		}
		if n, err := result.RowsAffected(); n == 0 || err != nil {
			return err
		}
		return broker.Publish(ctx, Event{PickingStarted, e.Order}.Message())
	}
}
