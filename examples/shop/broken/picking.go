package broken

import (
	"context"
	"database/sql"

	"github.com/ackward-dev/ackward/examples/shop"
	"github.com/ackward-dev/ackward/model"
)

// Picking ignores an order that is no longer New. If its publish fails, the
// next attempt finds the order Processing, and the event is never sent.
func Picking(db *sql.DB, broker model.Broker) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		e, err := shop.Decode(m)
		if err != nil || e.Type != shop.OrderPaid {
			return err
		}
		result, err := db.ExecContext(ctx, `UPDATE orders SET state = 'Processing' WHERE id = $1 AND state = 'New'`, e.Order.ID)
		if err != nil {
			return err
		}
		if n, err := result.RowsAffected(); n == 0 || err != nil {
			return err
		}
		return broker.Publish(ctx, shop.Event{Type: shop.PickingStarted, Order: e.Order}.Message())
	}
}
