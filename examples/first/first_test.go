// A whole first check, to copy into a module of your own.
package first

import (
	"context"
	"database/sql"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

const schema = `
CREATE TABLE stock (sku TEXT PRIMARY KEY, n INTEGER);
INSERT INTO stock VALUES ('mug', 10);`

// takeStock stands for your handler. It forgets that a message can come twice.
func takeStock(db *sql.DB) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		_, err := db.ExecContext(ctx, `UPDATE stock SET n = n - 1 WHERE sku = ?`, string(m.Payload))
		return err
	}
}

func TestWarehouse(t *testing.T) {
	props.CheckService(t, props.Service{
		Database: props.SQL{Schema: schema},
		Start: func(env *props.Env) {
			env.Subscribe("orders", "warehouse", takeStock(env.DB))
		},
		Input:   props.Messages("orders", model.Message{Payload: []byte("mug")}),
		Observe: props.Tables("stock"),

		// Delete this line, and the test fails with the story of the bug.
		Search: props.Search{Expect: model.DuplicateEffect},
	})
}
