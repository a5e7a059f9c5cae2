package props_test

import (
	"context"
	"database/sql"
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

// mirroring sends an order's two states to a host. shape may change each request.
func mirroring(method string, shape func(*http.Request) (*http.Request, func())) props.Service {
	return props.Service{
		Input: props.Messages("orders",
			model.Message{ID: "paid", Key: "1001", Payload: []byte(`{"state":"paid"}`)},
			model.Message{ID: "shipped", Key: "1001", Payload: []byte(`{"state":"shipped"}`)}),
		Start: subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				req, _ := http.NewRequestWithContext(ctx, method, "https://crm.example/orders/"+m.Key, strings.NewReader(string(m.Payload)))
				req, done := shape(req)
				defer done()
				return send(env, req)
			}
		}),
	}
}

func asItIs(req *http.Request) (*http.Request, func()) { return req, func() {} }

func TestAStaleWriteLandsLast(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := mirroring(http.MethodPut, asItIs)
	caught(t, s, model.OutOfOrder, "called PUT crm.example/orders/1001 for paid, and overwrote", "state = paid, but shipped", "If-Match")
	s.Receivers = map[string]props.Receiver{"crm.example": {Versioned: true}}
	cleared(t, s, "trusted to refuse a stale version: PUT crm.example")

	twins(t, model.OutOfOrder, "overwrote", func(broken bool) props.Service {
		return mirroring(http.MethodPut, func(req *http.Request) (*http.Request, func()) {
			if req.Header.Set("If-Match", fmt.Sprint(req.ContentLength)); broken {
				req.Header.Set("If-Match", "*")
			}
			return asItIs(req)
		})
	})
	cleared(t, mirroring(http.MethodPut, func(req *http.Request) (*http.Request, func()) {
		ctx, cancel := context.WithTimeout(req.Context(), 5*time.Second)
		return req.WithContext(ctx), cancel
	}))

	s = mirroring(http.MethodPatch, asItIs)
	s.Receivers = map[string]props.Receiver{"crm.example": {Repeatable: true}}
	caught(t, s, model.OutOfOrder, "called PATCH crm.example/orders/1001 for paid")

	storing := func(replaces string) func(*props.Env) {
		return subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				return env.Call(ctx, props.Call{Name: "SET", Args: m.Payload, Repeatable: true, Replaces: replaces}, nil)
			}
		})
	}
	s.Start = storing("order:1001")
	caught(t, s, model.OutOfOrder, "called SET/order:1001 for paid")
	s.Start = storing("") // a repeat of one that overwrites nothing changes nothing
	cleared(t, s)
}

func TestAPutUnderANewIDIsADuplicate(t *testing.T) {
	sqltest.SkipUnderRace(t)
	caught(t, mirroring(http.MethodPut, func(req *http.Request) (*http.Request, func()) {
		req.URL.Path = "/notes/" + uuid.New().String()
		return asItIs(req)
	}), model.DuplicateEffect, "called PUT crm.example/notes/… twice")
}

// briefly cuts short the search that comes before the runs at midnight.
func briefly(s props.Service) props.Service {
	s.Search.Schedules = 40
	return s
}

func TestAKeyMadeFromTheClock(t *testing.T) {
	sqltest.SkipUnderRace(t)
	stamp := func(layout string, broken bool) string {
		if broken {
			return time.Now().Format(layout)
		}
		return ""
	}
	twins(t, model.DuplicateEffect, "called POST pay.example/charges twice", func(broken bool) props.Service {
		return briefly(charging(func(m model.Message) string { return m.ID + stamp(time.DateOnly, broken) }))
	})
	twins(t, model.DuplicateEffect, "applied evt-1001 twice", func(broken bool) props.Service {
		return briefly(warehouse(func(db *sql.DB) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				m.ID += stamp("15", broken)
				return takeStockOnce(db)(ctx, m)
			}
		}))
	})
}

func TestADefaultDateInAUniqueKey(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.DuplicateEffect, "midnight passes", func(broken bool) props.Service {
		s := withNotes(func(ctx context.Context, env *props.Env) error {
			return execAll(ctx, env.DB, `INSERT OR IGNORE INTO usage (id) VALUES (1)`)
		})
		s.Database.Schema = fmt.Sprintf(`CREATE TABLE usage (id, day DEFAULT CURRENT_DATE); CREATE UNIQUE INDEX once ON usage (id, iif(%t, day, 0))`, broken)
		s.Observe = props.Tables("usage")
		return briefly(s)
	})
}

func TestAClientsRetryComesAfterMidnight(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.DuplicateEffect, "it comes after a while", func(broken bool) props.Service {
		s := warehouse(nil)
		s.Input = props.Requests("pay", paid("1001", "2"), paid("1001", "2"))
		s.Start = func(env *props.Env) {
			env.Handle("pay", func(ctx context.Context, m model.Message) error {
				if broken {
					m.ID += time.Now().Format(time.DateOnly)
				}
				return takeStockOnce(env.DB)(ctx, m)
			})
		}
		return briefly(s)
	})
}

func TestASignedURLNamesOneResource(t *testing.T) {
	sqltest.SkipUnderRace(t)
	cleared(t, mirroring(http.MethodPut, func(req *http.Request) (*http.Request, func()) {
		ctx, cancel := context.WithTimeout(req.Context(), 5*time.Second)
		req.URL.RawQuery = "signature=" + uuid.New().String()
		return req.WithContext(ctx), cancel
	}))
}

func TestOnlyTheNewestVersionHasToArrive(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.Lost, "PUT board.example/stock", func(broken bool) props.Service {
		s := warehouse(nil)
		s.Receivers = map[string]props.Receiver{"board.example": {Versioned: true}}
		s.Start = subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				var body string
				err := takeStockOnce(env.DB)(ctx, m)
				if err == nil {
					err = env.DB.QueryRowContext(ctx, `SELECT json_object('n', n, 'version', 10 - n) FROM stock`).Scan(&body)
				}
				if err != nil {
					return err
				}
				req, _ := http.NewRequestWithContext(ctx, http.MethodPut, "https://board.example/stock", strings.NewReader(body))
				if err := send(env, req); !broken {
					return err
				}
				return nil
			}
		})
		return s
	})
}

// Two handlers may both send the later total, which skips the earlier one.
func TestATotalThatIsOutOfDateMayBeSkipped(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.OutOfOrder, "called PUT board.example/stock", func(broken bool) props.Service {
		s := warehouse(nil)
		s.Start = subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				if err := takeStockOnce(env.DB)(ctx, m); err != nil {
					return err
				}
				tx, err := env.DB.BeginTx(ctx, nil)
				if err != nil {
					return err
				}
				defer func() { _ = tx.Rollback() }()
				var n string
				if err := tx.QueryRowContext(ctx, `UPDATE stock SET n = n RETURNING n`).Scan(&n); err != nil {
					return err
				}
				if broken {
					_ = tx.Rollback()
				}
				req, _ := http.NewRequestWithContext(ctx, http.MethodPut, "https://board.example/stock", strings.NewReader(n))
				return send(env, req)
			}
		})
		return s
	})
}

func TestAnInboxMayForgetButNotAtMidnight(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.DuplicateEffect, "remember it past midnight", func(broken bool) props.Service {
		s := warehouse(func(db *sql.DB) model.Handler {
			purge := `DELETE FROM seen WHERE id IN (SELECT id FROM ages WHERE at < datetime('now', '-6 hours'))`
			if broken {
				purge = `DELETE FROM seen WHERE id IN (SELECT id FROM ages WHERE at < date('now'))`
			}
			return func(ctx context.Context, m model.Message) error {
				if _, err := db.ExecContext(ctx, `INSERT OR IGNORE INTO ages VALUES ($1, datetime('now'));`+purge, m.ID); err != nil {
					return err
				}
				return takeStockOnce(db)(ctx, m)
			}
		})
		s.Database.Schema += `; CREATE TABLE ages (id PRIMARY KEY, at)`
		return briefly(s)
	})
}

func TestWhatDependsOnTheDateRaisesNoAlarm(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := inTx(`CREATE TABLE days (day PRIMARY KEY, n); CREATE TABLE invoices (number, hour)`, props.Tables("days", "invoices"),
		func(ctx context.Context, tx *sql.Tx, m model.Message) error {
			now := time.Now()
			_, err := tx.ExecContext(ctx, `INSERT OR IGNORE INTO days VALUES ($1, 0)`, now.Format(time.DateOnly))
			if err == nil {
				_, err = tx.ExecContext(ctx, `UPDATE days SET n = n + 1 WHERE day = $1`, now.Format(time.DateOnly))
			}
			if err == nil {
				_, err = tx.ExecContext(ctx, `INSERT INTO invoices VALUES ($1, $2)`, fmt.Sprint(now.Format("20060102-"), m.Key), now.UTC().Hour())
			}
			return err
		})
	cleared(t, s, "midnight")

	if _, offset := time.Now().Zone(); offset%3600 != 0 {
		t.Skip("in this zone, no hour is clear of a turn in both local time and UTC")
	}
	// Whenever this test runs, the stall takes it into the next hour.
	s.Broker.Lease, s.Search.Script = time.Hour-2*time.Second, "stall at warehouse/1 sql 1"
	cleared(t, s)
}

func TestOneIDForTwoMessages(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.Lost, "two different messages under one id", func(broken bool) props.Service {
		return props.Service{Input: warehouse(nil).Input, Start: subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				if m.Topic = "picks"; broken {
					m.ID = "pick-mug"
				}
				return env.Broker.Publish(ctx, m)
			}
		})}
	})
}
