package props_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

type txWork = func(context.Context, *sql.Tx, model.Message) error

// inTx is a service that does work once for each message, on more tables.
func inTx(schema string, observe props.Observations, work txWork) props.Service {
	s := warehouse(func(db *sql.DB) model.Handler { return once(db, work) })
	s.Database.Schema, s.Observe = stockSchema+";"+schema, observe
	return s
}

func TestGeneratedValuesRaiseNoAlarm(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := inTx(`
		CREATE TABLE invoices (id INTEGER PRIMARY KEY AUTOINCREMENT, token, body, day, created DEFAULT CURRENT_TIMESTAMP);
		CREATE TABLE lines (id INTEGER PRIMARY KEY, invoice, at)`,
		props.Tables("invoices", "lines"),
		func(ctx context.Context, tx *sql.Tx, m model.Message) error {
			var invoice int
			body := fmt.Sprintf(`{"order":%q,"trace":%q,"at":%q}`, m.Key, uuid.New(), time.Now().Format(time.RFC3339Nano))
			err := tx.QueryRowContext(ctx, `INSERT INTO invoices (token, body, day) VALUES ($1, $2, date('now')) RETURNING id`, uuid.New(), body).Scan(&invoice)
			if err == nil {
				_, err = tx.ExecContext(ctx, `INSERT INTO lines (invoice, at) VALUES ($1, $2)`, invoice, time.Now().UnixMilli())
			}
			return err
		})
	cleared(t, s,
		"under any name: invoices.body.trace, invoices.id, invoices.token, lines.id, lines.invoice",
		"follow the clock: invoices.body.at, invoices.created, lines.at")
}

// Generated ids are renamed and not dropped, so a reference to the wrong one shows.
func TestAGeneratedIDMustStayLinked(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := warehouse(func(db *sql.DB) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			id := uuid.New()
			_, err := db.ExecContext(ctx, `INSERT INTO invoices VALUES ($1, $2) ON CONFLICT DO NOTHING`, m.Key, id)
			if err == nil {
				_, err = db.ExecContext(ctx, `INSERT INTO letters VALUES ($1, $2) ON CONFLICT DO NOTHING`, m.Key, id)
			}
			return err
		}
	})
	s.Database.Schema = `CREATE TABLE invoices (ord PRIMARY KEY, id); CREATE TABLE letters (ord PRIMARY KEY, invoice)`
	s.Observe = props.Tables("invoices", "letters")
	caught(t, s, model.WrongState, "generated ids link other records", "Make an id once")
}

func TestAnyOrderOfKeysIsRight(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := inTx(`CREATE TABLE queue (ids); INSERT INTO queue VALUES ('')`, props.Tables("queue"),
		func(ctx context.Context, tx *sql.Tx, m model.Message) error {
			_, err := tx.ExecContext(ctx, `UPDATE queue SET ids = ids || $1`, m.ID)
			return err
		})
	cleared(t, s)

	// Within a key only one is, whatever the broker promises.
	s.Input[1].Key = s.Input[0].Key
	cleared(t, s)
	s.Broker.Unordered = true
	caught(t, s, model.OutOfOrder, "evt-1002 took effect before evt-1001")
	s.Broker.Consumers = 1
	caught(t, s, model.OutOfOrder, "it overtakes an earlier message")
}

func charging(key func(model.Message) string) props.Service {
	return props.Service{
		Start: func(env *props.Env) {
			env.Subscribe("orders", "billing", func(ctx context.Context, m model.Message) error {
				req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://pay.example/charges", strings.NewReader(`{"order":`+m.Key+`}`))
				req.Header.Set("Idempotency-Key", key(m))
				res, err := env.HTTP.Do(req)
				if err != nil {
					return err
				}
				if res.Body.Close(); res.StatusCode != http.StatusOK {
					return errors.New(res.Status)
				}
				return nil
			})
		},
		Input:     props.Messages("orders", paid("1001", "2")),
		Receivers: map[string]props.Receiver{"pay.example": {}},
	}
}

func TestACallWithoutAKeyMayHaveOneInItsBody(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := charging(func(model.Message) string { return "" })
	caught(t, s, model.DuplicateEffect, `{"pay.example": {Key: findKey}}`)
	s.Receivers = map[string]props.Receiver{"pay.example": {Key: func(_ *http.Request, body []byte) string { return string(body) }}}
	cleared(t, s)
}

func TestCallsCollapseByIdempotencyKey(t *testing.T) {
	sqltest.SkipUnderRace(t)
	caught(t, charging(func(model.Message) string { return uuid.New().String() }), model.DuplicateEffect, "called POST pay.example/charges twice")

	s := charging(func(m model.Message) string { return m.ID })
	cleared(t, s)
	s.Receivers = map[string]props.Receiver{"pay.example": {IgnoresKeys: true}}
	caught(t, s, model.DuplicateEffect, "honours an idempotency key")
	s.Receivers = map[string]props.Receiver{"pay.example": {IgnoresKeys: true, Repeatable: true}}
	cleared(t, s)
}

func TestAnUnreadStatusIsALoss(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := charging(nil)
	s.Start = func(env *props.Env) {
		env.Subscribe("orders", "billing", func(context.Context, model.Message) error {
			res, err := env.HTTP.Post("https://pay.example/charges", "", nil)
			if err == nil {
				res.Body.Close()
			}
			return err
		})
	}
	s.Receivers = map[string]props.Receiver{"pay.example": {Repeatable: true}}
	caught(t, s, model.Lost, "billing never called POST pay.example/charges")
}

func TestPublishesCollapseByID(t *testing.T) {
	sqltest.SkipUnderRace(t)
	forwarding := func(id func(model.Message) string) props.Service {
		s := charging(nil)
		s.Start = func(env *props.Env) {
			env.Subscribe("orders", "picking", func(ctx context.Context, m model.Message) error {
				return env.Broker.Publish(ctx, model.Message{ID: id(m), Topic: "picks", Key: m.Key})
			})
		}
		return s
	}
	cleared(t, forwarding(func(m model.Message) string { return "pick-" + m.ID }))
	s := forwarding(func(model.Message) string { return uuid.New().String() })
	caught(t, s, model.DuplicateEffect, "under two ids")
	s.Repeatable = []string{"picks"}
	cleared(t, s)
}

// A relay that finds two rows at once shows its bug without any fault, and so
// in a serial run too.
func TestARelayMustKeepOrder(t *testing.T) {
	sqltest.SkipUnderRace(t)
	relaying := func(order string) props.Service {
		return props.Service{
			Database: props.SQL{Schema: `CREATE TABLE outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, id); CREATE TABLE orders (id)`},
			Start: func(env *props.Env) {
				env.Handle("pay", func(ctx context.Context, m model.Message) error {
					_, err := env.DB.ExecContext(ctx, `INSERT INTO outbox (id) VALUES ($1)`, m.ID)
					return err
				})
				env.Go("relay", func(ctx context.Context) error {
					for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
						m := model.Message{Topic: "payments", Key: "a"}
						if env.DB.QueryRowContext(ctx, `SELECT id FROM outbox ORDER BY seq `+order).Scan(&m.ID) == nil && env.Broker.Publish(ctx, m) == nil {
							_, _ = env.DB.ExecContext(ctx, `DELETE FROM outbox WHERE id = $1`, m.ID)
						}
					}
					return nil
				})
			},
			Input:   props.Requests("pay", model.Message{ID: "a1", Key: "a"}, model.Message{ID: "a2", Key: "a"}),
			Observe: props.Tables("orders"),
		}
	}
	caught(t, relaying("DESC"), model.OutOfOrder, "a2 reached payments ahead")
	cleared(t, relaying("ASC"))
}

func TestAFailedRequestCountsWhollyOrNotAtAll(t *testing.T) {
	sqltest.SkipUnderRace(t)
	transfer := func(statements ...string) props.Service {
		return props.Service{
			Database: props.SQL{Schema: `CREATE TABLE accounts (name, n); INSERT INTO accounts VALUES ('a', 5), ('b', 0)`},
			Start: func(env *props.Env) {
				mux := http.NewServeMux()
				mux.HandleFunc("POST /transfers", func(w http.ResponseWriter, r *http.Request) {
					for _, statement := range statements {
						if _, err := env.DB.ExecContext(r.Context(), statement); err != nil {
							http.Error(w, err.Error(), http.StatusInternalServerError)
							return
						}
					}
				})
				env.Serve(mux)
			},
			Input:   props.Requests("POST /transfers", model.Message{}, model.Message{}),
			Observe: props.Tables("accounts"),
		}
	}
	const debit, credit = `UPDATE accounts SET n = n - 1 WHERE name = 'a';`, `UPDATE accounts SET n = n + 1 WHERE name = 'b';`
	caught(t, transfer(debit, credit), model.WrongState, "was left half done")
	cleared(t, transfer("BEGIN;"+debit+credit+"COMMIT"))
}

func TestInvariants(t *testing.T) {
	sqltest.SkipUnderRace(t)
	atLeast := func(least int) func(*props.State) error {
		return func(s *props.State) error {
			var n int
			if err := s.DB.QueryRow(`SELECT n FROM stock`).Scan(&n); err != nil || n >= least {
				return err
			}
			return fmt.Errorf("only %d left", n)
		}
	}
	s := warehouse(takeStockOnce)
	s.Finally = atLeast(8)
	caught(t, s, model.Invariant, "only 7 left", "needs no fault")

	// A state that is wrong only for a while shows to Always, unless a transaction hides it.
	dip := func(ctx context.Context, exec func(context.Context, string, ...any) (sql.Result, error)) error {
		_, err := exec(ctx, `UPDATE stock SET n = 0`)
		if err == nil {
			_, err = exec(ctx, `UPDATE stock SET n = 9`)
		}
		return err
	}
	s = warehouse(func(db *sql.DB) model.Handler {
		return func(ctx context.Context, _ model.Message) error { return dip(ctx, db.ExecContext) }
	})
	s.Always = atLeast(1)
	caught(t, s, model.Invariant, "only 0 left")
	s = inTx("", s.Observe, func(ctx context.Context, tx *sql.Tx, _ model.Message) error { return dip(ctx, tx.ExecContext) })
	s.Always = atLeast(1)
	cleared(t, s)
}
