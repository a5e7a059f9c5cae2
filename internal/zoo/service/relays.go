package service

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

const (
	outboxColumns  = `id TEXT NOT NULL, key TEXT NOT NULL, due BIGINT NOT NULL DEFAULT 0, strikes INTEGER NOT NULL DEFAULT 0);`
	sqliteOutbox   = `CREATE TABLE outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, ` + outboxColumns
	postgresOutbox = `CREATE TABLE outbox (seq BIGSERIAL PRIMARY KEY, ` + outboxColumns
	selectOutbox   = `SELECT seq, id, key FROM outbox `
	// isHead holds for a row with none of its key before it.
	isHead = `NOT EXISTS (SELECT 1 FROM outbox earlier WHERE earlier.key = outbox.key AND earlier.seq < outbox.seq)`
)

func enqueue(ctx context.Context, tx *sql.Tx, m model.Message) error {
	return exec(ctx, tx, `INSERT INTO outbox (id, key) VALUES ($1, $2)`, m.ID, m.Key)
}

func dequeue(ctx context.Context, db *sql.DB, s stored) error {
	return exec(ctx, db, `DELETE FROM outbox WHERE seq = $1`, s.seq)
}

// checkout saves each order with its event, and rings for the relay.
func checkout(tables string, startRelay func(*props.Env, bell)) props.Service {
	return props.Service{
		Database: props.SQL{Schema: ordersTable + tables},
		Start: func(env *props.Env) {
			b := newBell()
			startRelay(env, b)
			env.Handle("pay", func(ctx context.Context, m model.Message) error {
				defer b.ring()
				return transact(ctx, env.DB, func(tx *sql.Tx) error {
					if err := saveOrder(ctx, tx, m); err != nil {
						return err
					}
					return enqueue(ctx, tx, m)
				})
			})
		},
		Input:   props.Requests("pay", events("a1", "a2", "b1")...),
		Observe: props.Tables("orders"),
	}
}

// relayed is a checkout with one relay, which build makes a round of.
func relayed(tables string, build func(*props.Env) func(context.Context) error) props.Service {
	return checkout(tables, func(env *props.Env, b bell) { poll(env, "relay", b, build(env)) })
}

// eachRow returns a round that does do for the rows of query, up to the first error.
func eachRow(env *props.Env, query string, do func(context.Context, stored) error) func(context.Context) error {
	return func(ctx context.Context) error {
		rows, err := load(ctx, env.DB, query)
		for i := 0; i < len(rows) && err == nil; i++ {
			err = do(ctx, rows[i])
		}
		return err
	}
}

// forward publishes a row and then deletes it.
func forward(ctx context.Context, env *props.Env, s stored) error {
	if err := env.Broker.Publish(ctx, s.Message); err != nil {
		return err
	}
	return dequeue(ctx, env.DB, s)
}

// inOrder is a round of the correct relay.
func inOrder(env *props.Env) func(context.Context) error {
	return eachRow(env, selectOutbox+`ORDER BY seq`, func(ctx context.Context, s stored) error { return forward(ctx, env, s) })
}

// withCursor is a checkout on PostgreSQL whose relay sends the rows that pass a
// test against the last number sent. The twin deletes what it has sent.
func withCursor(broken bool, test string) props.Service {
	s := relayed(postgresOutbox+`CREATE TABLE progress AS SELECT 0::bigint AS last;`, func(env *props.Env) func(context.Context) error {
		if !broken {
			return inOrder(env)
		}
		return eachRow(env, selectOutbox+`, progress WHERE `+test+` ORDER BY seq`, func(ctx context.Context, s stored) error {
			if err := env.Broker.Publish(ctx, s.Message); err != nil {
				return err
			}
			return exec(ctx, env.DB, `UPDATE progress SET last = $1`, s.seq)
		})
	})
	s.Database.Driver = "pgx"
	return s
}

// Cursor reads the rows above its cursor. It needs a PostgreSQL server.
func Cursor(broken bool) props.Service { return withCursor(broken, `seq > last`) }

// WaitsAtGap reads the next number, and waits for it if it is missing. It needs
// a PostgreSQL server.
func WaitsAtGap(broken bool) props.Service { return withCursor(broken, `seq = last + 1`) }

// DeletesBeforeConfirm deletes a row and then publishes it until that works.
func DeletesBeforeConfirm(broken bool) props.Service {
	return relayed(sqliteOutbox, func(env *props.Env) func(context.Context) error {
		return eachRow(env, selectOutbox+`ORDER BY seq`, func(ctx context.Context, s stored) error {
			first := func() error { return env.Broker.Publish(ctx, s.Message) }
			second := func() error { return dequeue(ctx, env.DB, s) }
			if broken {
				first, second = second, first
			}
			if err := persist(ctx, first); err != nil {
				return err
			}
			return persist(ctx, second)
		})
	})
}

// eachClaim returns a round that takes rows one at a time, oldest first, by
// moving their next attempt ten seconds on. If byKey, it takes none that has an
// earlier one of its key.
func eachClaim(env *props.Env, byKey bool, do func(context.Context, stored) error) func(context.Context) error {
	free := `due <= $1`
	if byKey {
		free += ` AND ` + isHead
	}
	return func(ctx context.Context) error {
		for {
			rows, err := load(ctx, env.DB, `UPDATE outbox SET due = $1 + 10
				WHERE seq = (SELECT min(seq) FROM outbox WHERE `+free+`) RETURNING seq, id, key`, time.Now().Unix())
			if err != nil || len(rows) == 0 {
				return err
			}
			if err := do(ctx, rows[0]); err != nil {
				return err
			}
		}
	}
}

// ByNextAttempt postpones a row that failed, and sends whatever is due.
func ByNextAttempt(broken bool) props.Service {
	next := selectOutbox + `WHERE due <= $1 AND ` + isHead + ` ORDER BY due, seq LIMIT 1`
	if broken {
		next = selectOutbox + `WHERE due <= $1 ORDER BY due, seq LIMIT 1`
	}
	return relayed(sqliteOutbox, func(env *props.Env) func(context.Context) error {
		return func(ctx context.Context) error {
			for {
				rows, err := load(ctx, env.DB, next, time.Now().Unix())
				if err != nil || len(rows) == 0 {
					return err
				}
				if forward(ctx, env, rows[0]) != nil {
					if err := exec(ctx, env.DB, `UPDATE outbox SET due = $1 WHERE seq = $2`, time.Now().Unix()+3, rows[0].seq); err != nil {
						return err
					}
				}
			}
		}
	})
}

// TwoRelays runs two relays that claim rows, but not keys.
func TwoRelays(broken bool) props.Service {
	return checkout(sqliteOutbox, func(env *props.Env, b bell) {
		for _, name := range []string{"relay-1", "relay-2"} {
			poll(env, name, b, eachClaim(env, !broken, func(ctx context.Context, s stored) error {
				return persist(ctx, func() error { return forward(ctx, env, s) })
			}))
		}
	})
}

// NewIDEachAttempt makes a message's id when it publishes.
func NewIDEachAttempt(broken bool) props.Service {
	return relayed(sqliteOutbox, func(env *props.Env) func(context.Context) error {
		return eachRow(env, selectOutbox+`ORDER BY seq`, func(ctx context.Context, s stored) error {
			if broken {
				s.ID = uuid.New().String()
			}
			return forward(ctx, env, s)
		})
	})
}

// SendsDuringRetry hands a publish that failed to a background retry, as a
// client with several requests in flight does. The twin waits for that retry.
func SendsDuringRetry(broken bool) props.Service {
	return relayed(sqliteOutbox, func(env *props.Env) func(context.Context) error {
		var retrying sync.Map
		retries := make(chan stored)
		env.Go("retry", func(ctx context.Context) error {
			for {
				select {
				case s := <-retries:
					sleep(ctx, time.Second, nil)
					_ = persist(ctx, func() error { return forward(ctx, env, s) })
					retrying.Delete(s.seq)
				case <-ctx.Done():
					return nil
				}
			}
		})
		return eachRow(env, selectOutbox+`ORDER BY seq`, func(ctx context.Context, s stored) error {
			if _, busy := retrying.Load(s.seq); !busy {
				if forward(ctx, env, s) == nil {
					return nil
				}
				retrying.Store(s.seq, true)
				select {
				case retries <- s:
				case <-ctx.Done():
				}
			}
			if broken {
				return ctx.Err()
			}
			return errors.New("a retry is under way")
		})
	})
}
