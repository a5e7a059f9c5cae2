// Package shop is a small shop whose parts talk through events. It is ordinary
// application code: only its tests know that it is being checked.
//
// [Checkout] announces each paid order. [Warehouse], [Email], [Accounting],
// [App], [Loyalty] and [Picking] each subscribe to the announcements. Package
// broken holds the versions that people write first, and the tests show how
// each of them fails and that the one here holds.
//
// The SQL runs on SQLite and on PostgreSQL.
package shop

import (
	"encoding/json"
	"fmt"

	"github.com/ackward-dev/ackward/model"
)

// Schema creates the shop's own tables.
const Schema = `
CREATE TABLE orders   (id TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE stock    (sku TEXT PRIMARY KEY, n INTEGER NOT NULL);
CREATE TABLE ledger   (order_id TEXT NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE statuses (order_id TEXT PRIMARY KEY, status TEXT NOT NULL);
CREATE TABLE points   (customer TEXT PRIMARY KEY, n INTEGER NOT NULL);
INSERT INTO stock VALUES ('mug', 10);
`

// An Order is what a customer bought.
type Order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	SKU      string `json:"sku"`
	Pieces   int    `json:"pieces"`
	Cents    int    `json:"cents"`
}

// A Type says what happened to an order.
type Type string

// What can happen to an order.
const (
	OrderPaid      Type = "paid"
	OrderCancelled Type = "cancelled"
	PickingStarted Type = "picking"
)

// An Event is something that happened to an order.
type Event struct {
	Type  Type  `json:"type"`
	Order Order `json:"order"`
}

// Message returns e as a message. Its id follows from the event, so that a
// repeat can be recognised, and its key keeps one order's events in order.
func (e Event) Message() model.Message {
	topic := "orders"
	if e.Type == PickingStarted {
		topic = "picking"
	}
	payload, _ := json.Marshal(e) // strings and numbers cannot fail
	return model.Message{ID: string(e.Type) + "-" + e.Order.ID, Topic: topic, Key: e.Order.ID, Payload: payload}
}

// Decode reads the event in m. A handler returns its error, so that the broker
// moves m to the dead-letter queue after a few attempts and goes on.
func Decode(m model.Message) (Event, error) {
	var e Event
	if err := json.Unmarshal(m.Payload, &e); err != nil {
		return e, fmt.Errorf("decode %q: %w", m.ID, err)
	}
	return e, nil
}
