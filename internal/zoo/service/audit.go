package service

import (
	"context"
	"database/sql"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// TrustsEqualSums reports the sum of two accounts while money moves from one to the
// other. It has no snapshot, so it reads until three passes agree. It compares
// their sums, which can be torn alike. The twin compares each balance.
func TrustsEqualSums(broken bool) props.Service {
	s := subscriber(`CREATE TABLE reports (id TEXT PRIMARY KEY, total INTEGER NOT NULL);`, func(env *props.Env) model.Handler {
		transfer := once(env.DB, func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
			return exec(ctx, tx, `UPDATE accounts SET balance = balance + iif(key = 'a', -5, 5)`)
		})
		return func(ctx context.Context, m model.Message) error {
			if m.Key != "r" {
				return transfer(ctx, m)
			}
			var before, now [2]int
			for agreeing := 0; ; before = now {
				for i, key := range []string{"a", "b"} {
					if err := env.DB.QueryRowContext(ctx, `SELECT balance FROM accounts WHERE key = $1`, key).Scan(&now[i]); err != nil {
						return err
					}
				}
				total := now[0] + now[1]
				if now != before && (!broken || total != before[0]+before[1]) {
					agreeing = 0
				}
				if agreeing++; agreeing == 3 {
					return exec(ctx, env.DB, `INSERT OR IGNORE INTO reports VALUES ($1, $2)`, m.ID, total)
				}
			}
		}
	})
	s.Input = props.Messages("payments", events("r1", "t1", "t2", "t3")...)
	s.Observe = props.Tables("accounts", "reports")
	return s
}
