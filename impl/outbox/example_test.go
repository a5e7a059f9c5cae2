package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/model"
)

func placeOrder(ctx context.Context, db *sql.DB, box *outbox.Outbox, order string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := box.Add(ctx, tx, model.Message{ID: "paid-" + order, Topic: "orders", Key: order}); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO orders (id) VALUES ($1)`, order); err != nil {
		return err
	}
	return tx.Commit()
}

// printer stands where a model.Broker would.
type printer struct{}

func (printer) Publish(_ context.Context, msgs ...model.Message) error {
	for _, m := range msgs {
		fmt.Println("published", m.ID)
	}
	return nil
}

func Example() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection to :memory: is a database of its own
	if _, err := db.Exec(`CREATE TABLE orders (id TEXT PRIMARY KEY)`); err != nil {
		log.Fatal(err)
	}

	box := outbox.New(db, outbox.SQLite, outbox.Options{})
	if err := box.Migrate(ctx); err != nil {
		log.Fatal(err)
	}
	for _, order := range []string{"1001", "1001", "1002"} {
		if err := placeOrder(ctx, db, box, order); err != nil {
			fmt.Println("order", order, "was rolled back")
		}
	}

	// A service keeps box.Relay running instead.
	if _, err := box.Flush(ctx, printer{}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// order 1001 was rolled back
	// published paid-1001
	// published paid-1002
}
