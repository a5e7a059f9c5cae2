package service

import (
	"context"
	"errors"
	"fmt"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// jobs is billing that moves each message to a table of jobs, acks it, and
// leaves the rest to workers. It stands for a stream with pending entries.
func jobs(tables string, startWorkers func(env *props.Env, b bell, finish func(context.Context, stored) error)) props.Service {
	const table = `CREATE TABLE jobs (seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, key TEXT NOT NULL,
		owner TEXT, since BIGINT);`
	s := billing(table+ordersTable+tables, func(env *props.Env) {
		b := newBell()
		env.Subscribe("payments", "billing", func(ctx context.Context, m model.Message) error {
			defer b.ring()
			return exec(ctx, env.DB, `INSERT INTO jobs (id, key) VALUES ($1, $2)`, m.ID, m.Key)
		})
		startWorkers(env, b, func(ctx context.Context, s stored) error {
			if err := exec(ctx, env.DB, addOrder, s.ID); err != nil {
				return err
			}
			return exec(ctx, env.DB, `DELETE FROM jobs WHERE seq = $1`, s.seq)
		})
	})
	s.Observe = props.Tables("orders")
	return twoKeys(s)
}

// claimed returns a round that gives me the jobs without an owner, and finishes
// all mine. The time is the database's: one read before a slow call is stale.
func claimed(env *props.Env, me string, finish func(context.Context, stored) error) func(context.Context) error {
	return func(ctx context.Context) error {
		mine, err := load(ctx, env.DB, `UPDATE jobs SET owner = $1, since = coalesce(since, unixepoch())
			WHERE owner IS NULL OR owner = $1 RETURNING seq, id, key`, me)
		for _, s := range mine {
			err = errors.Join(err, finish(ctx, s))
		}
		return err
	}
}

// DropsDeadConsumer reclaims a page of a dead worker's jobs, and then removes
// the worker with all that it owns. The twin leaves the rest for the next page.
func DropsDeadConsumer(broken bool) props.Service {
	return jobs("", func(env *props.Env, b bell, finish func(context.Context, stored) error) {
		me := uuid.New().String()
		work := claimed(env, me, finish)
		poll(env, "worker", b, func(ctx context.Context) error {
			const abandoned = `owner <> $1 AND since < $2`
			idle := time.Now().Unix() - 10
			reclaimed, err := changed(ctx, env.DB, `UPDATE jobs SET owner = $1
				WHERE seq IN (SELECT seq FROM jobs WHERE `+abandoned+` LIMIT 1)`, me, idle)
			if reclaimed && broken {
				err = exec(ctx, env.DB, `DELETE FROM jobs WHERE `+abandoned, me, idle)
			}
			return errors.Join(err, work(ctx))
		})
	})
}

// ReclaimsWithinLease frees owned jobs at every tick, without asking how long
// they have been held. A trigger logs each takeover for the invariant.
func ReclaimsWithinLease(broken bool) props.Service {
	const lease = 20
	s := jobs(`CREATE TABLE holds (seq INTEGER, id TEXT, owner TEXT, since BIGINT);
		CREATE TRIGGER log_holds AFTER UPDATE OF owner ON jobs WHEN old.owner IS NULL AND new.owner IS NOT NULL
		BEGIN INSERT INTO holds VALUES (new.seq, new.id, new.owner, new.since); END;`,
		func(env *props.Env, b bell, finish func(context.Context, stored) error) {
			poll(env, "worker-1", b, claimed(env, "worker-1", finish))
			work := claimed(env, "worker-2", finish)
			poll(env, "worker-2", nil, func(ctx context.Context) error {
				minIdle := lease
				if broken {
					minIdle = 0
				}
				return errors.Join(exec(ctx, env.DB, `UPDATE jobs SET owner = NULL, since = NULL WHERE owner = 'worker-1' AND since < unixepoch() - $1`, minIdle), work(ctx))
			})
		})
	s.Finally = func(s *props.State) error {
		var id string
		err := s.DB.QueryRow(`SELECT coalesce(min(a.id), '') FROM holds a JOIN holds b
			ON a.seq = b.seq AND a.rowid < b.rowid AND b.since < a.since + $1`, lease).Scan(&id)
		if id != "" {
			return fmt.Errorf("two workers held %s within one lease", id)
		}
		return err
	}
	return s
}
