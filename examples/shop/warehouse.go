package shop

import (
	"context"
	"database/sql"

	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/model"
)

// Warehouse takes a paid order's pieces from the stock. The inbox records the
// event's id in the same transaction, so a second delivery takes nothing.
func Warehouse(in *inbox.Inbox) model.Handler {
	return in.Handler("warehouse", func(ctx context.Context, tx *sql.Tx, m model.Message) error {
		e, err := Decode(m)
		if err != nil || e.Type != OrderPaid {
			return err
		}
		_, err = tx.ExecContext(ctx, `UPDATE stock SET n = n - $1 WHERE sku = $2`, e.Order.Pieces, e.Order.SKU)
		return err
	})
}
