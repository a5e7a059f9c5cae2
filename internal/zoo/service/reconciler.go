package service

import (
	"context"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// TrustsLastPush suspends an account and restores it. A reconciler pushes the
// state to a gateway unless that is known to have it. After a failed push it
// asks the gateway, and if that fails too it goes on believing what it did
// before, though the push may have landed. The twin forgets its belief.
func TrustsLastPush(broken bool) props.Service {
	const table = `CREATE TABLE access (state TEXT NOT NULL, version TEXT NOT NULL); INSERT INTO access VALUES ('active', 'a0');`
	states := map[string]string{"a1": "suspended", "a2": "active"}
	s := subscriber(table, func(env *props.Env) model.Handler {
		b, believed := newBell(), ""
		poll(env, "reconciler", b, func(ctx context.Context) error {
			var wanted, found string
			if err := env.DB.QueryRowContext(ctx, `SELECT state FROM access`).Scan(&wanted); err != nil || wanted == believed {
				return err
			}
			err := callRemote(ctx, env, "gateway", func(state *string) { *state = wanted })
			switch {
			case err == nil:
				believed = wanted
			case callRemote(ctx, env, "gateway", func(state *string) { found = *state }) == nil:
				believed = found
			case !broken:
				believed = ""
			}
			return err
		})
		return func(ctx context.Context, m model.Message) error {
			defer b.ring()
			return exec(ctx, env.DB, `UPDATE access SET state = $1, version = $2 WHERE version < $2`, states[m.ID], m.ID)
		}
	})
	s.Input = props.Messages("payments", events("a1", "a2")...)
	s.Observe = append(props.Tables("access"), observeRemote("gateway", func(state string) any { return state })...)
	return s
}
