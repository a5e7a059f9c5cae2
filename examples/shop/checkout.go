package shop

import (
	"context"
	"database/sql"

	"github.com/ackward-dev/ackward/impl/outbox"
)

// Checkout takes orders. It waits for nobody who listens to it, not even for
// the broker.
type Checkout struct {
	DB     *sql.DB
	Outbox *outbox.Outbox
}

// Pay saves the order and its event in one transaction, so that there is never
// one without the other. The outbox's relay publishes the event.
func (c Checkout) Pay(ctx context.Context, o Order) error {
	tx, err := c.DB.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, `INSERT INTO orders VALUES ($1, 'New')`, o.ID); err != nil {
		return err
	}
	if err := c.Outbox.Add(ctx, tx, Event{OrderPaid, o}.Message()); err != nil {
		return err
	}
	return tx.Commit()
}
