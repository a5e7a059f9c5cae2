package props_test

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// Replacing the row gives it another number than the one that the first attempt has mailed.
func TestAPaddedNumberIsLinkedToItsRow(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.WrongState, "generated ids link other records", func(broken bool) props.Service {
		query := `INSERT INTO invoices (k) VALUES ('a') ON CONFLICT DO UPDATE SET k = k RETURNING id`
		if broken {
			query = `INSERT OR REPLACE INTO invoices (k) VALUES ('a') RETURNING id`
		}
		s := withNotes(func(ctx context.Context, env *props.Env) error {
			var id int
			if err := env.DB.QueryRowContext(ctx, query).Scan(&id); err != nil {
				return err
			}
			return env.Call(ctx, props.Call{Name: "mail", Key: "a", Args: fmt.Sprintf("INV-%06d", id)}, nil)
		})
		s.Database.Schema += `; CREATE TABLE invoices (id INTEGER PRIMARY KEY AUTOINCREMENT, k UNIQUE)`
		s.Observe = props.Tables("invoices")
		return s
	})
}

func TestChanceMayPickTheRowThatCounts(t *testing.T) {
	sqltest.SkipUnderRace(t)
	const count = `UPDATE notes SET v = v + 1 WHERE id = $1`
	twins(t, model.WrongState, "notes.v: taken together", func(broken bool) props.Service {
		s := withNotes(func(ctx context.Context, env *props.Env) error {
			_, err := env.DB.ExecContext(ctx, count, rand.IntN(3))
			return err
		})
		if !broken {
			s.Start = warehouse(func(db *sql.DB) model.Handler {
				return once(db, func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
					_, err := tx.ExecContext(ctx, count, rand.IntN(3))
					return err
				})
			}).Start
		}
		s.Database.Schema += `; INSERT INTO notes VALUES (0, 0), (1, 0), (2, 0)`
		return s
	})
}
