package service

import (
	"context"
	"database/sql"
	"errors"
	"uuid"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// CachesAcrossTerms has one of two instances keep a total, which it caches while it leads
// and writes under a fence. It reads the total again if it has seen itself out of
// office, but another's whole term can pass unseen. The twin reads it in each new term.
func CachesAcrossTerms(broken bool) props.Service {
	const (
		tables = `CREATE TABLE work (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, key TEXT, done BOOLEAN NOT NULL DEFAULT false);
			CREATE TABLE leader (owner TEXT, term INTEGER, expires BIGINT); INSERT INTO leader VALUES ('', 0, 0);`
		lead = `UPDATE leader SET term = term + (owner <> $1), owner = $1, expires = unixepoch() + 20
			WHERE owner = $1 OR expires <= unixepoch() RETURNING term`
		claim = `UPDATE work SET done = true WHERE seq = $1 AND NOT done AND (SELECT term FROM leader) = $2`
	)
	s := subscriber(tables, func(env *props.Env) model.Handler {
		me, b := uuid.New().String(), newBell()
		var cachedIn, total int // cachedIn is the term of the cached total, or 0
		poll(env, "leader", b, func(ctx context.Context) error {
			next, err := load(ctx, env.DB, `SELECT seq, id, key FROM work WHERE NOT done ORDER BY seq LIMIT 1`)
			if err != nil || len(next) == 0 {
				return err
			}
			var term int
			if err := env.DB.QueryRowContext(ctx, lead, me).Scan(&term); err != nil {
				if errors.Is(err, sql.ErrNoRows) {
					cachedIn = 0
				}
				return err
			}
			if cachedIn == 0 || cachedIn != term && !broken {
				if err := env.DB.QueryRowContext(ctx, `SELECT balance FROM accounts WHERE key = 'a'`).Scan(&total); err != nil {
					return err
				}
			}
			var claimed bool
			err = transact(ctx, env.DB, func(tx *sql.Tx) (err error) {
				if claimed, err = changed(ctx, tx, claim, next[0].seq, term); !claimed {
					return err
				}
				return exec(ctx, tx, `UPDATE accounts SET balance = $1 WHERE key = 'a'`, total+5)
			})
			if cachedIn = term; err != nil {
				cachedIn = 0
			} else if claimed {
				total += 5
			}
			b.ring()
			return err
		})
		return func(ctx context.Context, m model.Message) error {
			defer b.ring()
			return exec(ctx, env.DB, `INSERT OR IGNORE INTO work (id, key) VALUES ($1, $2)`, m.ID, m.Key)
		}
	})
	s.Instances = 2
	return s
}
