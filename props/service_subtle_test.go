package props_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// twins requires that the broken form of a service is caught, and the sound one cleared.
func twins(t *testing.T, kind model.Kind, text string, service func(broken bool) props.Service) {
	t.Helper()
	caught(t, service(true), kind, text)
	cleared(t, service(false))
}

// withNotes is a service for one message, whose handler writes to a table of notes.
func withNotes(handle func(context.Context, *props.Env) error) props.Service {
	s := warehouse(nil)
	s.Database.Schema += `; CREATE TABLE notes (id PRIMARY KEY, v)`
	s.Input, s.Observe = s.Input[:1], props.Tables("notes")
	s.Start = subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, _ model.Message) error { return handle(ctx, env) }
	})
	return s
}

func note(env *props.Env, v any) error {
	_, err := env.DB.ExecContext(context.Background(), `INSERT OR REPLACE INTO notes VALUES (1, $1)`, v)
	return err
}

func send(env *props.Env, req *http.Request) error {
	res, err := env.HTTP.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("refused: %s", res.Status)
	}
	return nil
}

// The time in the note must not hide the count beside it.
func TestRowsBreakOff(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.WrongState, "1 items at 2024-01-10 10:00:20 +0000 UTC, but 2 items at", func(broken bool) props.Service {
		return withNotes(func(ctx context.Context, env *props.Env) error {
			rows, err := env.DB.QueryContext(ctx, `SELECT sku FROM stock, (VALUES (1), (2))`)
			if err != nil {
				return err
			}
			defer rows.Close()
			n := 0
			for rows.Next() {
				n++
			}
			if err := rows.Err(); err != nil && !broken {
				return err
			}
			return note(env, fmt.Sprint(n, " items at ", time.Now()))
		})
	})
}

func TestAnswersThatAreNoAnswers(t *testing.T) {
	sqltest.SkipUnderRace(t)
	fetching := func(accepts func(status int, decoding error) bool) props.Service {
		s := withNotes(func(ctx context.Context, env *props.Env) error {
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "https://rates.example/eur", nil)
			res, err := env.HTTP.Do(req)
			if err != nil {
				return err
			}
			defer res.Body.Close()
			var rate struct{ Cents int }
			if !accepts(res.StatusCode, json.NewDecoder(res.Body).Decode(&rate)) {
				return fmt.Errorf("no rate: %s", res.Status)
			}
			return note(env, rate.Cents)
		})
		s.Receivers = map[string]props.Receiver{"rates.example": {Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"Cents":108}`)
		})}}
		return s
	}
	caught(t, fetching(func(status int, _ error) bool { return status == 200 }), model.WrongState, "the reply is lost")
	caught(t, fetching(func(status int, err error) bool { return err == nil || status == 500 }), model.WrongState, "outage")
	cleared(t, fetching(func(status int, err error) bool { return status == 200 && err == nil }))
}

func TestZeroIsNoTime(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.Lost, "v = 0, but a time", func(broken bool) props.Service {
		return withNotes(func(ctx context.Context, env *props.Env) error {
			res, err := env.DB.ExecContext(ctx, `INSERT OR IGNORE INTO notes VALUES (1, 0)`)
			if err != nil {
				return err
			}
			if n, _ := res.RowsAffected(); n == 0 && broken {
				return nil
			}
			return note(env, time.Now().Unix())
		})
	})
}

func TestAnExpiryKeepsItsDay(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.DuplicateEffect, "v = 1710064820, but about 1707472820", func(broken bool) props.Service {
		return withNotes(func(ctx context.Context, env *props.Env) error {
			again := "NOTHING"
			if broken {
				again = "UPDATE SET v = v + 30*86400"
			}
			_, err := env.DB.ExecContext(ctx, `INSERT INTO notes VALUES (1, unixepoch() + 30*86400) ON CONFLICT DO `+again)
			return err
		})
	})
}

func TestDurationsAndGeneratedKeysRaiseNoAlarm(t *testing.T) {
	sqltest.SkipUnderRace(t)
	cleared(t, withNotes(func(ctx context.Context, env *props.Env) error {
		began := time.Now()
		if err := env.Call(ctx, props.Call{Name: "look up", Ignored: true}, nil); err != nil {
			return err
		}
		return note(env, fmt.Sprintf(`{"took_ms":%d,%q:%q}`, time.Since(began).Milliseconds(), uuid.New(), time.Now().Format("3:04PM")))
	}), "notes.v.took_ms")
}

func TestOneKeyForTwoCalls(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.Lost, "under one idempotency key", func(broken bool) props.Service {
		return props.Service{Input: warehouse(nil).Input, Receivers: charging(nil).Receivers, Start: subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://pay.example/charges", strings.NewReader(string(m.Payload)))
				if req.Header.Set("Idempotency-Key", m.ID); broken {
					req.Header.Set("Idempotency-Key", "customer-7")
				}
				return send(env, req)
			}
		})}
	})
}

func TestOneInboxForTwoSubscriptions(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.Lost, "shuts the other out", func(broken bool) props.Service {
		s := withNotes(nil)
		s.Start = func(env *props.Env) {
			for _, name := range []string{"billing", "shipping"} {
				handle := once(env.DB, func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
					_, err := tx.ExecContext(ctx, `INSERT INTO notes VALUES ($1, 1)`, name)
					return err
				})
				env.Subscribe("orders", name, func(ctx context.Context, m model.Message) error {
					if !broken {
						m.ID += name
					}
					return handle(ctx, m)
				})
			}
		}
		return s
	})
}

func TestBlindSpotsAreNoted(t *testing.T) {
	sqltest.SkipUnderRace(t)
	cleared(t, warehouse(func(db *sql.DB) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			m.ID = "too coarse"
			return takeStockOnce(db)(ctx, m)
		}
	}), "evt-1002 in warehouse is dropped after evt-1001, and takes effect without it: if they are two events, the dedup key is too coarse; see INSERT INTO seen",
		"written but not observed: seen")
}

// The form's random boundary must not hide its fields.
func TestMultipartFieldsAreCompared(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.WrongState, "args.n = 0, but 10", func(broken bool) props.Service {
		s := withNotes(func(ctx context.Context, env *props.Env) error {
			var n int
			if err := env.DB.QueryRowContext(ctx, `SELECT n FROM stock`).Scan(&n); err != nil && !broken {
				return err
			}
			var body strings.Builder
			form := multipart.NewWriter(&body)
			_ = form.WriteField("n", fmt.Sprint(n)) // a Builder takes everything
			_ = form.Close()
			req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://mail.example/send", strings.NewReader(body.String()))
			req.Header = http.Header{"Content-Type": {form.FormDataContentType()}, "Idempotency-Key": {"report"}}
			return send(env, req)
		})
		s.Receivers = map[string]props.Receiver{"mail.example": {}}
		return s
	})
}

// A relay that sends one row and deletes all loses one in a serial run too.
func TestARelayThatClearsTooMuch(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.Lost, "never published to out", func(broken bool) props.Service {
		s := inTx(`CREATE TABLE unsent (id)`, props.Tables("stock"), func(ctx context.Context, tx *sql.Tx, m model.Message) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO unsent VALUES ($1)`, m.ID)
			return err
		})
		subscribe := s.Start
		s.Start = func(env *props.Env) {
			subscribe(env)
			env.Go("relay", func(ctx context.Context) error {
				for ; ctx.Err() == nil; time.Sleep(5 * time.Second) {
					m := model.Message{Topic: "out"}
					if env.DB.QueryRowContext(ctx, `SELECT id FROM unsent ORDER BY rowid`).Scan(&m.ID) == nil && env.Broker.Publish(ctx, m) == nil {
						_, _ = env.DB.ExecContext(ctx, `DELETE FROM unsent WHERE id = $1 OR $2`, m.ID, broken) // or it is sent again
					}
				}
				return nil
			})
		}
		return s
	})
}
