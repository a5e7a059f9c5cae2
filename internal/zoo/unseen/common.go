package unseen

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// processed is the table of once.
const processed = `CREATE TABLE processed (id TEXT PRIMARY KEY);`

// crockford is the alphabet of codes and ULIDs.
const crockford = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"

func message(id, key, payload string) model.Message {
	return model.Message{ID: id, Key: key, Payload: []byte(payload)}
}

// An executor is a database or a transaction.
type executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func exec(ctx context.Context, db executor, query string, args ...any) error {
	_, err := db.ExecContext(ctx, query, args...)
	return err
}

// changed runs a statement and reports whether it touched a row.
func changed(ctx context.Context, db executor, query string, args ...any) (bool, error) {
	result, err := db.ExecContext(ctx, query, args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

func transact(ctx context.Context, db *sql.DB, f func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// once runs f in a transaction, unless one has committed for id.
func once(ctx context.Context, db *sql.DB, id string, f func(*sql.Tx) error) error {
	return transact(ctx, db, func(tx *sql.Tx) error {
		first, err := changed(ctx, tx, `INSERT OR IGNORE INTO processed VALUES (?)`, id)
		if err != nil || !first {
			return err
		}
		return f(tx)
	})
}

// A statusError is an answer that is no success.
type statusError int

func (s statusError) Error() string { return fmt.Sprintf("status %d", int(s)) }

// statusOf returns the status behind err, or 0 if there was no answer.
func statusOf(err error) int {
	s, _ := errors.AsType[statusError](err)
	return int(s)
}

// send makes a request. Headers are names and values in turn.
func send(ctx context.Context, env *props.Env, method, url string, body []byte, headers ...string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	for i := 0; i+1 < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := env.HTTP.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	_, _ = io.Copy(io.Discard, resp.Body)
	if resp.StatusCode >= 300 {
		return statusError(resp.StatusCode)
	}
	return nil
}

// post sends JSON under an idempotency key.
func post(ctx context.Context, env *props.Env, url, key string, body []byte) error {
	return send(ctx, env, http.MethodPost, url, body, "Content-Type", "application/json", "Idempotency-Key", key)
}

// every calls f at that interval in the background. An error waits for the next turn.
func every(env *props.Env, name string, interval time.Duration, f func(context.Context) error) {
	env.Go(name, func(ctx context.Context) error {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-ticker.C:
				_ = f(ctx)
			}
		}
	})
}

// code returns n random characters.
func code(n int) string {
	b := make([]byte, n)
	for i := range b {
		b[i] = crockford[rand.IntN(len(crockford))]
	}
	return string(b)
}

// ulid returns ten characters of time and sixteen of chance.
func ulid() string {
	var b [10]byte
	for i, ms := len(b)-1, time.Now().UnixMilli(); i >= 0; i, ms = i-1, ms>>5 {
		b[i] = crockford[ms&31]
	}
	return string(b[:]) + code(16)
}
