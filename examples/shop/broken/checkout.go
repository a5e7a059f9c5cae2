package broken

import (
	"context"
	"database/sql"

	"github.com/ackward-dev/ackward/examples/shop"
	"github.com/ackward-dev/ackward/model"
)

// Checkout writes to the database and to the broker, one after the other.
// Neither order of the two is safe.
type Checkout struct {
	DB     *sql.DB
	Broker model.Broker
}

// SaveThenPublish can leave an order that nobody hears of.
func (c Checkout) SaveThenPublish(ctx context.Context, o shop.Order) error {
	if _, err := c.DB.ExecContext(ctx, `INSERT INTO orders VALUES ($1, 'New')`, o.ID); err != nil {
		return err
	}
	return c.Broker.Publish(ctx, shop.Event{Type: shop.OrderPaid, Order: o}.Message())
}

// PublishThenSave can announce an order that does not exist.
func (c Checkout) PublishThenSave(ctx context.Context, o shop.Order) error {
	if err := c.Broker.Publish(ctx, shop.Event{Type: shop.OrderPaid, Order: o}.Message()); err != nil {
		return err
	}
	_, err := c.DB.ExecContext(ctx, `INSERT INTO orders VALUES ($1, 'New')`, o.ID)
	return err
}
