package broken

import (
	"context"

	"github.com/ackward-dev/ackward/examples/shop"
	"github.com/ackward-dev/ackward/model"
)

// Email gives the provider no idempotency key, so each delivery sends an email.
func Email(mailer shop.Mailer) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		e, err := shop.Decode(m)
		if err != nil || e.Type != shop.OrderPaid {
			return err
		}
		return mailer.Confirm(ctx, e.Order, "")
	}
}

// OneAfterAnother runs several parts in one subscription, so that while one
// fails, those after it get nothing.
func OneAfterAnother(parts ...model.Handler) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		for _, part := range parts {
			if err := part(ctx, m); err != nil {
				return err
			}
		}
		return nil
	}
}
