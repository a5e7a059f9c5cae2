package service

import (
	"context"
	"errors"
	"slices"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

type preparedOrder struct {
	id, order string
	since     time.Time
}

type participant struct {
	prepared  []preparedOrder
	committed []string
}

// TakesAnyDecision prepares at a participant, logs its decision and commits. A resolver
// logs an abort for what stays in doubt, and the first decision stands. If logging
// fails twice the coordinator looks whether it went through, and takes any
// decision for its own. The twin reads which it is.
func TakesAnyDecision(broken bool) props.Service {
	s := twoKeys(subscriber(`CREATE TABLE decisions (id TEXT PRIMARY KEY, commits BOOLEAN NOT NULL);`, func(env *props.Env) model.Handler {
		decide := func(ctx context.Context, id string, wish bool) (commits bool, err error) {
			err = env.DB.QueryRowContext(ctx, `INSERT INTO decisions VALUES ($1, $2)
				ON CONFLICT (id) DO UPDATE SET commits = commits RETURNING commits`, id, wish).Scan(&commits)
			return commits, err
		}
		finish := func(ctx context.Context, id string, commits bool) error {
			return callRemote(ctx, env, "bank", func(p *participant) {
				if at := slices.IndexFunc(p.prepared, func(t preparedOrder) bool { return t.id == id }); at >= 0 {
					if commits {
						p.committed = append(p.committed, p.prepared[at].order)
					}
					p.prepared = slices.Delete(p.prepared, at, at+1)
				}
			})
		}
		poll(env, "resolver", nil, func(ctx context.Context) error {
			var inDoubt []preparedOrder
			err := callRemote(ctx, env, "bank", func(p *participant) { inDoubt = slices.Clone(p.prepared) })
			for _, t := range inDoubt {
				if err == nil && time.Since(t.since) >= 10*time.Second {
					var commits bool
					if commits, err = decide(ctx, t.id, false); err == nil {
						err = finish(ctx, t.id, commits)
					}
				}
			}
			return err
		})
		return func(ctx context.Context, m model.Message) error {
			id := uuid.New().String()
			err := callRemote(ctx, env, "bank", func(p *participant) { p.prepared = append(p.prepared, preparedOrder{id, m.ID, time.Now()}) })
			if err != nil {
				return err
			}
			commits, err := decide(ctx, id, true)
			if err != nil {
				commits, err = decide(ctx, id, true)
			}
			if err != nil {
				err = env.DB.QueryRowContext(ctx, `SELECT commits OR $2 FROM decisions WHERE id = $1`, id, broken).Scan(&commits)
			}
			if err != nil || !commits {
				return errors.Join(errors.New("not committed"), err)
			}
			return finish(ctx, id, true)
		}
	}))
	s.Broker = patient
	// The bank pays an order once, however many transactions name it.
	s.Observe = observeRemote("bank", func(p participant) any { return slices.Compact(slices.Sorted(slices.Values(p.committed))) })
	return s
}
