package service

import (
	"context"
	"database/sql"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// AgesAtEveryStart keeps ids for four days, which a daily job counts off. The
// job also runs at every start, so four restarts make four days. The twin
// waits a day before its first run.
func AgesAtEveryStart(broken bool) props.Service {
	const day = 24 * time.Hour
	return twoKeys(subscriber(`CREATE TABLE kept (id TEXT PRIMARY KEY, days INTEGER NOT NULL);`, func(env *props.Env) model.Handler {
		env.Go("retention", func(ctx context.Context) error {
			for due := broken; due || sleep(ctx, day, nil); due = false {
				if exec(ctx, env.DB, `UPDATE kept SET days = days + 1`) == nil {
					_ = exec(ctx, env.DB, `DELETE FROM kept WHERE days >= 4`) // or else tomorrow
				}
			}
			return nil
		})
		return func(ctx context.Context, m model.Message) error {
			return transact(ctx, env.DB, func(tx *sql.Tx) error {
				fresh, err := changed(ctx, tx, `INSERT INTO kept VALUES ($1, 0) ON CONFLICT DO NOTHING`, m.ID)
				if err != nil || !fresh {
					return err
				}
				return credit(ctx, tx, m)
			})
		}
	}))
}
