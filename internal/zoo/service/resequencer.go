package service

import (
	"context"
	"database/sql"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// ResumesRecentOnly parks events that come early, and applies them one by one when
// the gap closes. A repeat resumes that work only if it is one of the last two
// applied: an older one is taken to have finished. The twin always resumes.
func ResumesRecentOnly(broken bool) props.Service {
	const applyNext = `UPDATE accounts SET balance = balance + 5, trail = trail || parked.id FROM parked
		WHERE accounts.key = $1 AND parked.key = $1 AND parked.seq = balance / 5 + 1`
	s := subscriber(`CREATE TABLE parked (id TEXT PRIMARY KEY, key TEXT NOT NULL, seq INTEGER NOT NULL);`, func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			seq, applied := int(m.ID[1]-'0'), 0
			err := transact(ctx, env.DB, func(tx *sql.Tx) error {
				err := tx.QueryRowContext(ctx, `SELECT balance / 5 FROM accounts WHERE key = $1`, m.Key).Scan(&applied)
				switch {
				case err != nil || seq <= applied:
					return err
				case seq == applied+1:
					return credit(ctx, tx, m)
				}
				return exec(ctx, tx, `INSERT OR IGNORE INTO parked VALUES ($1, $2, $3)`, m.ID, m.Key, seq)
			})
			if seq > applied+1 || seq < applied-1 && broken {
				return err
			}
			for more := true; more && err == nil; {
				if more, err = changed(ctx, env.DB, applyNext, m.Key); err != nil {
					more, err = changed(ctx, env.DB, applyNext, m.Key)
				}
			}
			return err
		}
	})
	s.Input, s.Broker = props.Messages("payments", events("a1", "a2", "a3", "a4")...), patient
	s.Broker.Unordered = true
	return s
}
