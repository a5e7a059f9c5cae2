package service

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// ThreeStrikes drops a row that three relays died on, taking it for the cause.
// The twin tries it all the same.
func ThreeStrikes(broken bool) props.Service {
	return relayed(sqliteOutbox, func(env *props.Env) func(context.Context) error {
		return eachRow(env, selectOutbox+`ORDER BY seq`, func(ctx context.Context, s stored) error {
			var strikes int
			err := env.DB.QueryRowContext(ctx, `UPDATE outbox SET strikes = strikes + 1 WHERE seq = $1 RETURNING strikes`, s.seq).Scan(&strikes)
			if err != nil {
				return err
			}
			if strikes > 3 && broken {
				return dequeue(ctx, env.DB, s)
			}
			return persist(ctx, func() error { return forward(ctx, env, s) })
		})
	})
}

// LastResortInMemory puts a payment that it cannot book in a spool, and one
// that it cannot spool in memory, and acks both. The twin nacks the second.
func LastResortInMemory(broken bool) props.Service {
	return twoKeys(subscriber("", func(env *props.Env) model.Handler {
		book := creditOnce(env.DB)
		spool, memory := props.Shared(env, "spool", func() *sync.Map { return new(sync.Map) }), new(sync.Map)
		poll(env, "retry", nil, func(ctx context.Context) error {
			for _, kept := range []*sync.Map{spool, memory} {
				for _, key := range []string{"a", "b"} {
					if m, ok := kept.Load(key); ok && book(ctx, m.(model.Message)) == nil {
						kept.Delete(key)
					}
				}
			}
			return nil
		})
		return func(ctx context.Context, m model.Message) error {
			if book(ctx, m) == nil {
				return nil
			}
			err := env.Call(context.WithoutCancel(ctx), props.Call{Name: "spool the payment", Ignored: true}, func() error {
				spool.Store(m.Key, m)
				return nil
			})
			if err != nil && broken {
				memory.Store(m.Key, m)
				return nil
			}
			return err
		}
	}))
}

// LastTryWins adds to one total by compare and swap. After a conflict it reads
// again and writes without comparing. The twin compares, and nacks if it loses.
func LastTryWins(broken bool) props.Service {
	errConflict := errors.New("the total has changed")
	s := subscriber("", func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			err := errConflict
			for try := 1; try <= 2 && errors.Is(err, errConflict); try++ {
				var total int
				if err := env.DB.QueryRowContext(ctx, `SELECT balance FROM accounts WHERE key = 'a'`).Scan(&total); err != nil {
					return err
				}
				err = once(env.DB, func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
					swapped, err := changed(ctx, tx, `UPDATE accounts SET balance = $1 + 5 WHERE key = 'a' AND (balance = $1 OR $2)`, total, broken && try == 2)
					if err == nil && !swapped {
						return fmt.Errorf("add to %d: %w", total, errConflict)
					}
					return err
				})(ctx, m)
			}
			return err
		}
	})
	s.Input = props.Messages("payments", events("a1", "b1", "c1")...)
	return s
}
