package service

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// ConflictsRunOut tries a transaction three times if the database is busy, and
// returns any other error at once. After the loop it returns a variable that
// the loop has shadowed. The twin returns the last conflict.
func ConflictsRunOut(broken bool) props.Service {
	return keepsOrders(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) (last error) {
			for range 3 {
				err := transact(ctx, env.DB, func(tx *sql.Tx) error { return exec(ctx, tx, addOrder, m.ID) })
				if err == nil || !strings.Contains(err.Error(), "SQLITE_BUSY") {
					return err
				}
				if !broken {
					last = err
				}
			}
			return last
		}
	})
}

// TokensRestart adds to one total under a lock that expires, and whose token
// fences the write. After a failure it cleans up by deleting its row of the
// lock table. The twin only lets it expire, as both do after a success.
func TokensRestart(broken bool) props.Service {
	const (
		acquire = `INSERT INTO locks VALUES ('total', 1, unixepoch() + 10) ON CONFLICT (name)
			DO UPDATE SET token = token + 1, expires = excluded.expires WHERE expires <= unixepoch() RETURNING token`
		takeOver = `UPDATE locks SET token = token + 1, expires = unixepoch() + 10 WHERE expires <= unixepoch() RETURNING token`
		write    = `UPDATE accounts SET balance = $1 WHERE key = 'a' AND EXISTS (SELECT 1 FROM locks WHERE token = $2)`
	)
	return twoKeys(subscriber(`CREATE TABLE locks (name TEXT PRIMARY KEY, token INTEGER NOT NULL, expires BIGINT NOT NULL);`, func(env *props.Env) model.Handler {
		add := func(ctx context.Context, m model.Message, token int) error {
			var total int
			if err := env.DB.QueryRowContext(ctx, `SELECT balance FROM accounts WHERE key = 'a'`).Scan(&total); err != nil {
				return err
			}
			return once(env.DB, func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
				written, err := changed(ctx, tx, write, total+5, token)
				if err == nil && !written {
					return fmt.Errorf("token %d is fenced off", token)
				}
				return err
			})(ctx, m)
		}
		return func(ctx context.Context, m model.Message) error {
			var token int
			err := env.DB.QueryRowContext(ctx, acquire).Scan(&token)
			if errors.Is(err, sql.ErrNoRows) && sleep(ctx, 10*time.Second, nil) {
				err = env.DB.QueryRowContext(ctx, takeOver).Scan(&token)
			}
			if err != nil {
				return err
			}
			release := `UPDATE locks SET expires = 0 WHERE token = $1`
			if err = add(ctx, m, token); err != nil && broken {
				release = `DELETE FROM locks WHERE token = $1`
			}
			_ = exec(context.WithoutCancel(ctx), env.DB, release, token) // it expires anyway
			return err
		}
	}))
}

// NewKeyWhenRefused charges under an idempotency key that it has stored.
// Refused twice in a row, it suspects that the refusal is cached under the
// key, and stores a new one: a refusal charges nothing, but an earlier delivery
// may have. The twin keeps its key.
func NewKeyWhenRefused(broken bool) props.Service {
	const keyOf = `INSERT INTO charge_keys VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET key = iif($3, $2, key) RETURNING key`
	s := subscriber(ordersTable+`CREATE TABLE charge_keys (id TEXT PRIMARY KEY, key TEXT NOT NULL);`, func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			var key string
			for refusals := 0; ; refusals++ {
				if renew := broken && refusals == 2; key == "" || renew {
					if err := env.DB.QueryRowContext(ctx, keyOf, m.ID, uuid.New().String(), renew).Scan(&key); err != nil {
						return err
					}
				}
				switch status, err := charge(ctx, env, m, key); {
				case err != nil:
					return err
				case status == http.StatusOK:
					return exec(ctx, env.DB, addOrder, m.ID)
				case status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable:
					return fmt.Errorf("charge: status %d", status)
				}
			}
		}
	})
	s.Observe = props.Tables("orders")
	return pays(s)
}

func charge(ctx context.Context, env *props.Env, m model.Message, key string) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://pay.example/charges", strings.NewReader("payment="+m.ID))
	if err != nil {
		return 0, err
	}
	req.Header.Set("Idempotency-Key", key)
	resp, err := env.HTTP.Do(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}
