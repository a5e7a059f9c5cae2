package shop

import (
	"database/sql"

	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/model"
)

// A Subscription is one listener to the topic "orders".
type Subscription struct {
	Name    string
	Handler model.Handler
}

// Subscriptions returns the shop's listeners. Each has a queue of its own, so
// one that is slow or fails holds up no other.
func Subscriptions(db *sql.DB, broker model.Broker, mailer Mailer) []Subscription {
	in := inbox.New(db, inbox.Options{})
	return []Subscription{
		{"warehouse", Warehouse(in)},
		{"email", Email(mailer)},
		{"accounting", Accounting(in)},
		{"app", App(db)},
		{"loyalty", Loyalty(in)},
		{"picking", Picking(db, broker)},
	}
}
