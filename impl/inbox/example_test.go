package inbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/model"
)

func Example() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection to :memory: is a database of its own
	if _, err := db.Exec(`CREATE TABLE stock AS SELECT 10 AS n`); err != nil {
		log.Fatal(err)
	}

	in := inbox.New(db, inbox.Options{})
	if err := in.Migrate(ctx); err != nil {
		log.Fatal(err)
	}
	onPaid := in.Handler("warehouse", func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
		_, err := tx.ExecContext(ctx, `UPDATE stock SET n = n - 2`)
		return err
	})

	for range 3 {
		if err := onPaid(ctx, model.Message{ID: "paid-1001"}); err != nil {
			log.Fatal(err)
		}
	}
	var left int
	if err := db.QueryRow(`SELECT n FROM stock`).Scan(&left); err != nil {
		log.Fatal(err)
	}
	fmt.Println(left, "left")
	// Output: 8 left
}
