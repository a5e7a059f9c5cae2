package unseen

import (
	"context"
	"crypto/hmac"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// serve answers a route with f, and with 500 if that fails.
func serve(env *props.Env, route string, f func(r *http.Request, body []byte) error) {
	mux := http.NewServeMux()
	mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = f(r, body)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	env.Serve(mux)
}

// envelopeRelay signs users up, with an outbox of its own whose envelopes hold JSON as a string.
func envelopeRelay(broken bool) props.Service {
	relay := func(ctx context.Context, env *props.Env) error {
		m := model.Message{Topic: "users"}
		if err := env.DB.QueryRowContext(ctx, `SELECT id, body FROM events WHERE NOT sent ORDER BY rowid LIMIT 1`).Scan(&m.ID, &m.Payload); err != nil {
			return err
		}
		if !broken {
			if err := env.Broker.Publish(ctx, m); err != nil {
				return err
			}
		}
		if err := exec(ctx, env.DB, `UPDATE events SET sent = 1 WHERE id = ?`, m.ID); err != nil || !broken {
			return err
		}
		return env.Broker.Publish(ctx, m)
	}
	return props.Service{
		Database: props.SQL{Schema: `
			CREATE TABLE users (id TEXT PRIMARY KEY, email TEXT UNIQUE);
			CREATE TABLE events (id TEXT PRIMARY KEY, body BLOB, sent INTEGER DEFAULT 0)`},
		Start: func(env *props.Env) {
			every(env, "relay", 2*time.Second, func(ctx context.Context) error { return relay(ctx, env) })
			serve(env, "POST /signups", func(r *http.Request, email []byte) error {
				ctx, user, event := r.Context(), "usr_"+code(14), uuid.NewV4().String()
				inner := fmt.Sprintf(`{"user":%q,"email":%q,"trial_ends":%d}`, user, email, time.Now().AddDate(0, 0, 14).UnixMilli())
				envelope, err := json.Marshal(map[string]string{"MessageId": event, "Timestamp": time.Now().UTC().Format("2006-01-02T15:04:05.000Z"), "Message": inner})
				if err != nil {
					return err
				}
				return transact(ctx, env.DB, func(tx *sql.Tx) error {
					if fresh, err := changed(ctx, tx, `INSERT OR IGNORE INTO users VALUES (?, ?)`, user, string(email)); err != nil || !fresh {
						return err
					}
					return exec(ctx, tx, `INSERT INTO events (id, body) VALUES (?, ?)`, event, envelope)
				})
			})
		},
		Input:   props.Requests("POST /signups", message("r1", "", "lee@example.com")),
		Observe: props.Tables("users"),
	}
}

// webhookSender signs and delivers events to a customer, and tells a chat room when that fails.
func webhookSender(broken bool) props.Service {
	return props.Service{
		Start: func(env *props.Env) {
			env.Subscribe("events", "webhooks", func(ctx context.Context, m model.Message) error {
				stamp := strconv.FormatInt(time.Now().Unix(), 10)
				err := send(ctx, env, http.MethodPost, "https://customer.example/hooks", m.Payload,
					"Content-Type", "application/json", "Webhook-Id", m.ID, "Webhook-Timestamp", stamp,
					"Webhook-Signature", "v1,"+sign(m.ID+"."+stamp+"."+string(m.Payload)))
				if err == nil {
					return nil
				}
				alert := fmt.Appendf(nil, `{"text":"webhook %s failed at %s"}`, m.ID, time.Now().UTC().Format(time.Kitchen))
				_ = send(ctx, env, http.MethodPost, "https://chat.example/rooms/ops", alert, "Content-Type", "application/json")
				if status := statusOf(err); status == http.StatusGone || broken && status/100 == 4 {
					return nil
				}
				return err
			})
		},
		Input: props.Messages("events", message("msg_1", "doc-1", `{"type":"document.signed","id":"doc-1"}`)),
		Receivers: map[string]props.Receiver{
			"customer.example": {KeyHeader: "Webhook-Id"},
			"chat.example":     {IgnoresKeys: true},
		},
	}
}

func declareWebhookSender(s *props.Service) { s.Alerts = []string{"chat.example"} }

// webhookReceiver records a provider's payments and passes them on. The provider retries until it gets 200.
func webhookReceiver(broken bool) props.Service {
	const payload = `{"id":"evt_8Hq2","amount":4200}`
	hook := message("w1", "", payload)
	hook.Headers = map[string]string{"X-Signature": sign(payload)}
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE payments (event TEXT PRIMARY KEY, amount INTEGER, received TEXT)`},
		Start: func(env *props.Env) {
			serve(env, "POST /hooks/psp", func(r *http.Request, body []byte) error {
				if !hmac.Equal([]byte(r.Header.Get("X-Signature")), []byte(sign(string(body)))) {
					return errors.New("bad signature")
				}
				var event struct {
					ID     string `json:"id"`
					Amount int    `json:"amount"`
				}
				if err := json.Unmarshal(body, &event); err != nil {
					return err
				}
				fresh, err := changed(r.Context(), env.DB, `INSERT OR IGNORE INTO payments VALUES (?, ?, ?)`, event.ID, event.Amount, time.Now().UTC().Format(http.TimeFormat))
				if err != nil || broken && !fresh {
					return err
				}
				return env.Broker.Publish(r.Context(), model.Message{ID: event.ID, Topic: "payments", Payload: body})
			})
		},
		Input:   props.Requests("POST /hooks/psp", hook),
		Observe: props.Tables("payments"),
	}
}

func declareWebhookReceiver(s *props.Service) { s.CallersRetry = true }

// transfer books both legs of a movement. Every request is a movement of its own.
func transfer(broken bool) props.Service {
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE lancamentos (
			id INTEGER PRIMARY KEY, lote TEXT, conta TEXT, valor INTEGER, criado_em TEXT DEFAULT CURRENT_TIMESTAMP)`},
		Start: func(env *props.Env) {
			serve(env, "POST /transferencias", func(r *http.Request, body []byte) error {
				var t struct {
					De, Para string
					Valor    int
				}
				if err := json.Unmarshal(body, &t); err != nil {
					return err
				}
				book := func(db executor) error {
					const leg = `INSERT INTO lancamentos (lote, conta, valor) VALUES (?, ?, ?)`
					batch := uuid.NewV7()
					if err := exec(r.Context(), db, leg, fmt.Sprintf("%X", batch[:]), t.De, -t.Valor); err != nil {
						return err
					}
					return exec(r.Context(), db, leg, fmt.Sprintf("%X", batch[:]), t.Para, t.Valor)
				}
				if broken {
					return book(env.DB)
				}
				return transact(r.Context(), env.DB, func(tx *sql.Tx) error { return book(tx) })
			})
		},
		Input:   props.Requests("POST /transferencias", message("t1", "", `{"De":"caixa","Para":"banco","Valor":900}`)),
		Observe: props.Tables("lancamentos"),
	}
}

// tripSaga charges for a trip and books its room, or refunds if the hotel refuses.
// It gives up only when the one try that was ever begun has certainly failed.
func tripSaga(broken bool) props.Service {
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE trips (id TEXT PRIMARY KEY, state TEXT); CREATE TABLE sagas (id TEXT PRIMARY KEY, tries INTEGER, undo INTEGER)`},
		Start: func(env *props.Env) {
			env.Subscribe("trips", "saga", func(ctx context.Context, m model.Message) error {
				if err := post(ctx, env, "https://pay.example/charges", "charge-"+m.Key, m.Payload); err != nil {
					return err
				}
				forward, err := changed(ctx, env.DB, `INSERT INTO sagas VALUES (?, 1, 0) ON CONFLICT DO UPDATE SET tries = tries + 1 WHERE NOT undo`, m.Key)
				if err != nil {
					return err
				}
				if forward {
					refusal := post(ctx, env, "https://hotel.example/bookings", "room-"+m.Key, m.Payload)
					if refusal == nil {
						return exec(ctx, env.DB, `INSERT OR IGNORE INTO trips VALUES (?, 'confirmed')`, m.Key)
					}
					if status := statusOf(refusal); status/100 != 4 && status != http.StatusServiceUnavailable {
						return refusal
					}
					if undo, err := changed(ctx, env.DB, `UPDATE sagas SET undo = 1 WHERE id = ? AND tries = 1`, m.Key); err != nil || !undo {
						return errors.Join(refusal, err)
					}
				}
				if err := post(ctx, env, "https://pay.example/refunds", "refund-"+m.Key, m.Payload); err != nil && !broken {
					return err
				}
				return exec(ctx, env.DB, `INSERT OR IGNORE INTO trips VALUES (?, 'cancelled')`, m.Key)
			})
		},
		Input:     props.Messages("trips", message("tr-1", "trip-40", `{"trip":"trip-40","cents":31000}`)),
		Observe:   props.Tables("trips"),
		Receivers: map[string]props.Receiver{"pay.example": {}, "hotel.example": {}},
	}
}

func declareTripSaga(s *props.Service) { s.MayFail = []string{"hotel.example"} }
