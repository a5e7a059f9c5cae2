package unseen

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// passwordReset stores a token and mails a link that holds it.
func passwordReset(broken bool) props.Service {
	insert := `INSERT OR IGNORE INTO resets VALUES (?, ?, ?, ?)`
	if broken {
		insert = `INSERT OR REPLACE INTO resets VALUES (?, ?, ?, ?)`
	}
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE resets (request TEXT PRIMARY KEY, email TEXT, token TEXT, valid_until TEXT)`},
		Start: func(env *props.Env) {
			env.Subscribe("reset-requested", "accounts", func(ctx context.Context, m model.Message) error {
				raw := make([]byte, 24)
				_, _ = rand.Read(raw)
				until := time.Now().UTC().Add(time.Hour).Format(time.RFC3339Nano)
				if err := exec(ctx, env.DB, insert, m.ID, string(m.Payload), base64.RawURLEncoding.EncodeToString(raw), until); err != nil {
					return err
				}
				var token string
				if err := env.DB.QueryRowContext(ctx, `SELECT token FROM resets WHERE request = ?`, m.ID).Scan(&token); err != nil {
					return err
				}
				mail := fmt.Appendf(nil, `{"to":%q,"text":"Open https://app.example/reset?t=%s within an hour."}`, m.Payload, token)
				return post(ctx, env, "https://mail.example/v3/send", m.ID, mail)
			})
		},
		Input:     props.Messages("reset-requested", message("rq-1", "ana", "ana@example.com")),
		Observe:   props.Tables("resets"),
		Receivers: map[string]props.Receiver{"mail.example": {}},
	}
}

// invoiceLines imports invoices, whose lines point at a number that the database gives.
func invoiceLines(broken bool) props.Service {
	head := `INSERT INTO invoices (order_no) VALUES (?) ON CONFLICT (order_no) DO UPDATE SET order_no = excluded.order_no RETURNING id`
	if broken {
		head = `INSERT OR REPLACE INTO invoices (order_no) VALUES (?) RETURNING id`
	}
	return props.Service{
		Database: props.SQL{Schema: `
			CREATE TABLE invoices (id INTEGER PRIMARY KEY AUTOINCREMENT, order_no TEXT UNIQUE);
			CREATE TABLE lines (id INTEGER PRIMARY KEY, invoice INTEGER REFERENCES invoices, source TEXT UNIQUE, sku TEXT)`},
		Start: func(env *props.Env) {
			env.Subscribe("orders", "invoicing", func(ctx context.Context, m model.Message) error {
				return transact(ctx, env.DB, func(tx *sql.Tx) error {
					var id int64
					if err := tx.QueryRowContext(ctx, head, m.Key).Scan(&id); err != nil {
						return err
					}
					for i, sku := range strings.Fields(string(m.Payload)) {
						err := exec(ctx, tx, `INSERT OR IGNORE INTO lines (invoice, source, sku) VALUES (?, ?, ?)`, id, fmt.Sprintf("%s/%d", m.Key, i), sku)
						if err != nil {
							return err
						}
					}
					return nil
				})
			})
		},
		Input:   props.Messages("orders", message("e1", "SO-71", "bolt nut"), message("e2", "SO-72", "washer")),
		Observe: props.Tables("invoices", "lines"),
	}
}

// shipmentID gives each order a shipment, and announces it.
func shipmentID(broken bool) props.Service {
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE zendingen (kenmerk TEXT PRIMARY KEY, bestelling TEXT UNIQUE)`},
		Start: func(env *props.Env) {
			env.Subscribe("packed", "shipping", func(ctx context.Context, m model.Message) error {
				id := uuid.NewV7().String()
				if err := exec(ctx, env.DB, `INSERT INTO zendingen VALUES (?, ?) ON CONFLICT DO NOTHING`, id, m.Key); err != nil {
					return err
				}
				if !broken {
					if err := env.DB.QueryRowContext(ctx, `SELECT kenmerk FROM zendingen WHERE bestelling = ?`, m.Key).Scan(&id); err != nil {
						return err
					}
				}
				return env.Broker.Publish(ctx, model.Message{
					ID: "shipped-" + m.Key, Topic: "shipped", Key: m.Key,
					Payload: fmt.Appendf(nil, `{"order":%q}`, m.Key),
					Headers: map[string]string{"ce-subject": "urn:shipment:" + id},
				})
			})
		},
		Input:   props.Messages("packed", message("p1", "B-100", "{}"), message("p2", "B-101", "{}")),
		Observe: props.Tables("zendingen"),
	}
}

// ulidEvents closes a ride and tells a peer, which adds up the driver's earnings.
func ulidEvents(broken bool) props.Service {
	earnings := props.Peer{
		Name:     "earnings",
		Database: props.SQL{Schema: `CREATE TABLE earnings (driver TEXT PRIMARY KEY, cents INTEGER);` + inbox.Schema()},
		Start: func(env *props.Env) {
			env.Subscribe("fares", "earnings", inbox.New(env.DB, inbox.Options{}).Handler("earnings", func(ctx context.Context, tx *sql.Tx, m model.Message) error {
				return exec(ctx, tx, `INSERT INTO earnings VALUES (?, json_extract(?, '$.cents'))
					ON CONFLICT DO UPDATE SET cents = cents + excluded.cents`, m.Key, string(m.Payload))
			}))
		},
		Observe: props.Tables("earnings"),
	}
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE rides (id TEXT PRIMARY KEY, ended_us INTEGER);` + processed + outbox.SQLite.Schema()},
		Start: func(env *props.Env) {
			box := outbox.New(env.DB, outbox.SQLite, outbox.Options{Logger: slog.New(slog.DiscardHandler)})
			env.Go("relay", func(ctx context.Context) error { return box.Relay(ctx, env.Broker) })
			env.Subscribe("ride-ended", "rides", func(ctx context.Context, m model.Message) error {
				fare := model.Message{ID: ulid(), Topic: "fares", Key: m.Key, Payload: m.Payload}
				err := once(ctx, env.DB, m.ID, func(tx *sql.Tx) error {
					if err := exec(ctx, tx, `INSERT INTO rides VALUES (?, ?)`, m.ID, time.Now().UnixMicro()); err != nil || broken {
						return err
					}
					return box.Add(ctx, tx, fare)
				})
				if err != nil || !broken {
					return err
				}
				return env.Broker.Publish(ctx, fare)
			})
		},
		Peers:   []props.Peer{earnings},
		Input:   props.Messages("ride-ended", message("ride-9", "driver-4", `{"cents":1840}`)),
		Observe: props.Tables("rides"),
	}
}

// hashedChargeKey charges through a gateway that takes its idempotency key in the form.
func hashedChargeKey(broken bool) props.Service {
	return props.Service{
		Start: func(env *props.Env) {
			env.Subscribe("due", "billing", func(ctx context.Context, m model.Message) error {
				var bill struct{ Number, Amount string }
				if err := json.Unmarshal(m.Payload, &bill); err != nil {
					return err
				}
				stamp := time.Now().UTC().Format("20060102150405")
				seed := bill.Number + "|" + bill.Amount
				if broken {
					seed += "|" + stamp
				}
				form := url.Values{"ORDER": {bill.Number}, "AMT": {bill.Amount}, "TS": {stamp}, "MSGSUBID": {fmt.Sprintf("%x", sha256.Sum256([]byte(seed)))}}
				return send(ctx, env, http.MethodPost, "https://gateway.example/nvp", []byte(form.Encode()), "Content-Type", "application/x-www-form-urlencoded")
			})
		},
		Input:     props.Messages("due", message("d1", "acct-3", `{"Number":"F-2291","Amount":"49.90"}`)),
		Receivers: map[string]props.Receiver{"gateway.example": {}},
	}
}

func declareChargeKey(s *props.Service) {
	s.Receivers["gateway.example"] = props.Receiver{Key: func(_ *http.Request, body []byte) string {
		form, _ := url.ParseQuery(string(body))
		return form.Get("MSGSUBID")
	}}
}

// scratchCard credits a random prize for each purchase.
func scratchCard(broken bool) props.Service {
	return props.Service{
		Database: props.SQL{Schema: `
			CREATE TABLE tirages (achat TEXT PRIMARY KEY, numero TEXT);
			CREATE TABLE cagnottes (client TEXT PRIMARY KEY, solde REAL);
			INSERT INTO cagnottes VALUES ('c-12', 3.5)`},
		Start: func(env *props.Env) {
			env.Subscribe("achats", "jeu", func(ctx context.Context, m model.Message) error {
				return transact(ctx, env.DB, func(tx *sql.Tx) error {
					first, err := changed(ctx, tx, `INSERT OR IGNORE INTO tirages VALUES (?, ?)`, m.ID, code(3)+"-"+code(3))
					if err != nil || !first && !broken {
						return err
					}
					euros := float64(10+mathrand.IntN(490)) / 100
					return exec(ctx, tx, `UPDATE cagnottes SET solde = round(solde + ?, 2) WHERE client = ?`, euros, m.Key)
				})
			})
		},
		Input:   props.Messages("achats", message("a-1", "c-12", "{}"), message("a-2", "c-12", "{}")),
		Observe: props.Tables("tirages", "cagnottes"),
	}
}
