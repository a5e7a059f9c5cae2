package unseen

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// renewal adds thirty days to a subscription for each payment.
func renewal(broken bool) props.Service {
	const layout = "02/01/2006 15:04"
	lima := time.FixedZone("PET", -5*3600)
	extend := func(ctx context.Context, tx *sql.Tx, member string) error {
		var text string
		if err := tx.QueryRowContext(ctx, `SELECT vence FROM abonos WHERE socio = ?`, member).Scan(&text); err != nil {
			return err
		}
		from := time.Now().In(lima)
		if old, err := time.ParseInLocation(layout, text, lima); err == nil && old.After(from) {
			from = old
		}
		return exec(ctx, tx, `UPDATE abonos SET vence = ? WHERE socio = ?`, from.AddDate(0, 0, 30).Format(layout), member)
	}
	return props.Service{
		Database: props.SQL{Schema: processed + `CREATE TABLE abonos (socio TEXT PRIMARY KEY, vence TEXT); INSERT INTO abonos VALUES ('s-8', '')`},
		Start: func(env *props.Env) {
			env.Subscribe("pagos", "abonos", func(ctx context.Context, m model.Message) error {
				if !broken {
					return once(ctx, env.DB, m.ID, func(tx *sql.Tx) error { return extend(ctx, tx, m.Key) })
				}
				var seen bool
				if err := env.DB.QueryRowContext(ctx, `SELECT count(*) FROM processed WHERE id = ?`, m.ID).Scan(&seen); err != nil || seen {
					return err
				}
				return transact(ctx, env.DB, func(tx *sql.Tx) error {
					if err := extend(ctx, tx, m.Key); err != nil {
						return err
					}
					return exec(ctx, tx, `INSERT OR IGNORE INTO processed VALUES (?)`, m.ID)
				})
			})
		},
		Input:   props.Messages("pagos", message("pago-1", "s-8", "mensual")),
		Observe: props.Tables("abonos"),
	}
}

// ticketHistory appends a dated line to a ticket for each note.
func ticketHistory(broken bool) props.Service {
	return props.Service{
		Database: props.SQL{Schema: `
			CREATE TABLE vorgang (nr TEXT PRIMARY KEY, verlauf TEXT, geaendert REAL);
			INSERT INTO vorgang VALUES ('T-5', 'angelegt' || char(10), NULL)`},
		Start: func(env *props.Env) {
			env.Subscribe("notizen", "verlauf", func(ctx context.Context, m model.Message) error {
				marker := "[" + m.ID + "]"
				when := time.Now().In(time.FixedZone("MEZ", 3600)).Format("2.1.06, 15:04:05 MST")
				line := fmt.Sprintf("%s %s %s\n", when, marker, m.Payload)
				if broken {
					marker = line
				}
				return exec(ctx, env.DB, `UPDATE vorgang SET verlauf = verlauf || ?, geaendert = julianday('now')
					WHERE nr = ? AND instr(verlauf, ?) = 0`, line, m.Key, marker)
			})
		},
		Input:   props.Messages("notizen", message("n-31", "T-5", "Kunde bittet um Rückruf")),
		Observe: props.Tables("vorgang"),
	}
}

// hourlyUsage counts each tenant's tokens by the hour in which they are booked.
func hourlyUsage(broken bool) props.Service {
	const add = `INSERT INTO usage VALUES (?, ?) ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens`
	return props.Service{
		Database: props.SQL{Schema: processed + `CREATE TABLE usage (bucket TEXT PRIMARY KEY, tokens INTEGER)`},
		Start: func(env *props.Env) {
			env.Subscribe("completions", "metering", func(ctx context.Context, m model.Message) error {
				tokens, err := strconv.Atoi(m.Headers["x-tokens"])
				if err != nil {
					return err
				}
				bucket := fmt.Sprintf("%s:%d", m.Key, time.Now().Unix()/3600)
				if !broken {
					return once(ctx, env.DB, m.ID, func(tx *sql.Tx) error { return exec(ctx, tx, add, bucket, tokens) })
				}
				err = env.DB.QueryRowContext(ctx, `SELECT 1 FROM processed WHERE id = ?`, m.ID).Scan(new(int))
				if !errors.Is(err, sql.ErrNoRows) {
					return err
				}
				if err := exec(ctx, env.DB, add, bucket, tokens); err != nil {
					return err
				}
				return exec(ctx, env.DB, `INSERT OR IGNORE INTO processed VALUES (?)`, m.ID)
			})
		},
		Input: props.Messages("completions",
			model.Message{ID: "u1", Key: "acme", Headers: map[string]string{"x-tokens": "812"}},
			model.Message{ID: "u2", Key: "globex", Headers: map[string]string{"x-tokens": "64"}}),
		Observe: props.Tables("usage"),
		Broker:  props.Queue{Unordered: true},
	}
}

// doorBadge keeps one line for each badge, with its count and its last use.
func doorBadge(broken bool) props.Service {
	count := func(ctx context.Context, tx *sql.Tx, badge string) error {
		var summary string
		if err := tx.QueryRowContext(ctx, `SELECT summary FROM badges WHERE badge = ?`, badge).Scan(&summary); err != nil {
			return err
		}
		_, digits, _ := strings.Cut(summary, "#")
		n, err := strconv.Atoi(digits)
		if err != nil {
			return err
		}
		return exec(ctx, tx, `UPDATE badges SET summary = ? WHERE badge = ?`, fmt.Sprintf("%s #%d", time.Now().UTC().Format("Mon Jan _2 3:04:05PM"), n+1), badge)
	}
	return props.Service{
		Database: props.SQL{Schema: processed + `CREATE TABLE badges (badge TEXT PRIMARY KEY, summary TEXT); INSERT INTO badges VALUES ('b-77', 'never #0')`},
		Start: func(env *props.Env) {
			var seen sync.Map
			env.Subscribe("swipes", "badges", func(ctx context.Context, m model.Message) error {
				apply := func(tx *sql.Tx) error { return count(ctx, tx, m.Key) }
				if !broken {
					return once(ctx, env.DB, m.ID, apply)
				}
				if _, ok := seen.Load(m.ID); ok {
					return nil
				}
				if err := transact(ctx, env.DB, apply); err != nil {
					return err
				}
				seen.Store(m.ID, true)
				return nil
			})
		},
		Input:   props.Messages("swipes", message("sw-1", "b-77", "north"), message("sw-2", "b-77", "south")),
		Observe: props.Tables("badges"),
	}
}

// reminder texts a customer about ten minutes after a cart was left.
func reminder(broken bool) props.Service {
	return props.Service{
		Start: func(env *props.Env) {
			env.Subscribe("cart-left", "scheduler", func(ctx context.Context, m model.Message) error {
				delay := 10*time.Minute + rand.N(time.Minute)
				id := "nudge:" + m.ID
				if broken {
					id = fmt.Sprintf("nudge:%s:%d", m.ID, time.Now().Add(delay).UnixMilli())
				}
				return env.Broker.(model.Delayer).PublishAfter(ctx, delay, model.Message{ID: id, Topic: "nudges", Key: m.Key, Payload: m.Payload})
			})
			env.Subscribe("nudges", "texter", func(ctx context.Context, m model.Message) error {
				text := fmt.Appendf(nil, `{"to":%q,"body":"Your cart is waiting."}`, m.Payload)
				return post(ctx, env, "https://sms.example/messages", m.ID, text)
			})
		},
		Input:     props.Messages("cart-left", message("cl-1", "cart-6", "+15555550142")),
		Receivers: map[string]props.Receiver{"sms.example": {}},
	}
}

func declareReminder(s *props.Service) { s.Quiet = 15 * time.Minute }

// overtime adds up a worker's overtime, as the text of a duration.
func overtime(broken bool) props.Service {
	return props.Service{
		Database: props.SQL{Schema: processed + `
			CREATE TABLE zangyo (shain TEXT PRIMARY KEY, gokei TEXT, koshin TEXT);
			CREATE TABLE cursors (shain TEXT PRIMARY KEY, last TEXT);
			INSERT INTO zangyo VALUES ('e-204', '2h0m0s', '')`},
		Start: func(env *props.Env) {
			env.Subscribe("shifts", "zangyo", func(ctx context.Context, m model.Message) error {
				return transact(ctx, env.DB, func(tx *sql.Tx) error {
					guard, args := `INSERT OR IGNORE INTO processed VALUES (?)`, []any{m.ID}
					if broken {
						guard, args = `INSERT INTO cursors VALUES (?, ?) ON CONFLICT DO UPDATE SET last = excluded.last WHERE last <> excluded.last`, []any{m.Key, m.ID}
					}
					if fresh, err := changed(ctx, tx, guard, args...); err != nil || !fresh {
						return err
					}
					var text string
					if err := tx.QueryRowContext(ctx, `SELECT gokei FROM zangyo WHERE shain = ?`, m.Key).Scan(&text); err != nil {
						return err
					}
					// ParseDuration adds up its parts, as in "2h0m0s45m".
					total, err := time.ParseDuration(text + string(m.Payload))
					if err != nil {
						return err
					}
					now := time.Now().In(time.FixedZone("JST", 9*3600)).Format("2006年1月2日 15時04分")
					return exec(ctx, tx, `UPDATE zangyo SET gokei = ?, koshin = ? WHERE shain = ?`, total.String(), now, m.Key)
				})
			})
		},
		Input:   props.Messages("shifts", message("sh-1", "e-204", "45m"), message("sh-2", "e-204", "1h10m")),
		Observe: props.Tables("zangyo"),
	}
}
