package props_test

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"testing"

	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func orders(n int) (in props.Input) {
	for i := range n {
		in = append(in, props.Messages("orders", paid(strconv.Itoa(i+1), "1"))...)
	}
	return in
}

// fanOut counts the orders in five subscriptions. The third has no inbox.
func fanOut(messages int) props.Service {
	s := warehouse(nil)
	s.Database.Schema += `; INSERT INTO stock VALUES ('s0', 0), ('s1', 0), ('s2', 0), ('s3', 0), ('s4', 0)`
	s.Input, s.Start = orders(messages), func(env *props.Env) {
		for i := range 5 {
			name, deliveries := fmt.Sprint("s", i), 0
			count := once(env.DB, func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
				_, err := tx.ExecContext(ctx, `UPDATE stock SET n = n + 1 WHERE sku = $1`, name)
				return err
			})
			env.Subscribe("orders", name, func(ctx context.Context, m model.Message) error {
				if m.ID += name; name == "s2" {
					deliveries++
					m.ID += strconv.Itoa(deliveries)
				}
				return count(ctx, m)
			})
		}
	}
	return s
}

func TestABugAmongFiftyUnits(t *testing.T) {
	sqltest.SkipUnderRace(t)
	caught(t, fanOut(10), model.DuplicateEffect, "s2 applied evt-1 twice")

	// A script runs the whole input, whose orders could never all be tried.
	s := fanOut(10)
	s.Search.Script = "ack-lost at s2/1 ack 1"
	caught(t, s, model.DuplicateEffect, "stock (sku = s2): n = 11, but 10")
	s.Search.Script = "ack-lost at s3/1 ack 1"
	cleared(t, s)
}

// numbering gives each of eight orders the next invoice number. If it is broken, that is drawn outside the transaction.
func numbering(broken bool) props.Service {
	s := inTx(`CREATE TABLE invoices (ord PRIMARY KEY, number)`, props.Tables("invoices"), func(ctx context.Context, tx *sql.Tx, m model.Message) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO invoices SELECT $1, count(*) + 1 FROM invoices`, m.Key)
		return err
	})
	if s.Input = orders(8); broken {
		s.Start = subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				var number int
				if err := env.DB.QueryRowContext(ctx, `UPDATE stock SET n = n + 1 RETURNING n`).Scan(&number); err != nil {
					return err
				}
				_, err := env.DB.ExecContext(ctx, `INSERT OR IGNORE INTO invoices VALUES ($1, $2)`, m.Key, number)
				return err
			}
		})
	}
	return s
}

func TestNumbersWithoutGapsForEightKeys(t *testing.T) {
	sqltest.SkipUnderRace(t)
	cleared(t, numbering(false))

	// Every record depends on the order, so the gap is shown on a part of the input.
	s := numbering(true)
	s.Search.Script = "connection-broken at warehouse/1 sql 6"
	caught(t, s, model.WrongState, "number = 12, but 11")
}

// It takes four of the buyers to show this, and every order of them ends in another way.
func TestSeatsThatAreOversoldAmongTwelveBuyers(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := withNotes(nil)
	s.Input = orders(12)
	s.Start = subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			var sold int
			if err := env.DB.QueryRowContext(ctx, `SELECT count(*) FROM notes WHERE v`).Scan(&sold); err != nil {
				return err
			}
			_, err := env.DB.ExecContext(ctx, `INSERT OR IGNORE INTO notes VALUES ($1, $2)`, m.Key, sold < 3)
			return err
		}
	})
	search.Tune(t, search.Tuning{KeepAsFound: true})
	caught(t, s, model.WrongState, "v = 1, but 0")
}
