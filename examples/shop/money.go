package shop

import (
	"context"
	"database/sql"

	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/model"
)

// Accounting books each payment once.
func Accounting(in *inbox.Inbox) model.Handler {
	return onPaid(in, "accounting", func(ctx context.Context, tx *sql.Tx, o Order) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO ledger VALUES ($1, $2)`, o.ID, o.Cents)
		return err
	})
}

// Loyalty gives one point for every full 10 € of an order, once.
func Loyalty(in *inbox.Inbox) model.Handler {
	return onPaid(in, "loyalty", func(ctx context.Context, tx *sql.Tx, o Order) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO points VALUES ($1, $2)
			ON CONFLICT (customer) DO UPDATE SET n = points.n + excluded.n`, o.Customer, o.Cents/1000)
		return err
	})
}

func onPaid(in *inbox.Inbox, subscription string, apply func(context.Context, *sql.Tx, Order) error) model.Handler {
	return in.Handler(subscription, func(ctx context.Context, tx *sql.Tx, m model.Message) error {
		e, err := Decode(m)
		if err != nil || e.Type != OrderPaid {
			return err
		}
		return apply(ctx, tx, e.Order)
	})
}
