package service

import (
	"context"
	"slices"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// ReplaysByPosition runs a workflow that records each step, and resumes after as
// many as it has recorded. An order that no agency can screen takes an extra step,
// but the screening is not recorded, so a replay may go the other way and skip
// a step that never ran. The twin finds its steps by name.
func ReplaysByPosition(broken bool) props.Service {
	const table = `CREATE TABLE history (seq INTEGER PRIMARY KEY, id TEXT NOT NULL, key TEXT NOT NULL, UNIQUE (id, key));`
	s := keepsOrders(func(env *props.Env) model.Handler {
		screened := func(ctx context.Context) bool {
			for _, agency := range []string{"first", "second", "third"} {
				if env.Call(ctx, props.Call{Name: "ask the " + agency + " agency", Ignored: true}, nil) == nil {
					return true
				}
			}
			return false
		}
		return func(ctx context.Context, m model.Message) error {
			history, err := load(ctx, env.DB, `SELECT seq, id, key FROM history WHERE id = $1`, m.ID)
			if err != nil {
				return err
			}
			steps := []props.Call{{Name: "charge", Args: m.ID, Key: "charge " + m.ID}, {Name: "ship", Args: m.ID, Key: "ship " + m.ID}}
			if !screened(ctx) {
				steps = slices.Insert(steps, 0, props.Call{Name: "ask for a review", Ignored: true})
			}
			for i, step := range steps {
				done := slices.ContainsFunc(history, func(s stored) bool { return s.Key == step.Name })
				if broken {
					done = i < len(history)
				}
				if done {
					continue
				}
				if err := env.Call(ctx, step, nil); err != nil {
					return err
				}
				if err := exec(ctx, env.DB, `INSERT OR IGNORE INTO history (id, key) VALUES ($1, $2)`, m.ID, step.Name); err != nil {
					return err
				}
			}
			return exec(ctx, env.DB, addOrder, m.ID)
		}
	})
	s.Database.Schema += table
	s.Input = props.Messages("payments", events("a1")...)
	return s
}
