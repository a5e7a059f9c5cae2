package props_test

import (
	"context"
	"testing"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func TestQueryLeavesOutAColumnThatFaultsMayChange(t *testing.T) {
	s := props.Service{
		Database: props.SQL{Schema: `CREATE TABLE jobs (id TEXT PRIMARY KEY, attempts INTEGER)`},
		Start: func(env *props.Env) {
			env.Subscribe("orders", "jobs", func(ctx context.Context, m model.Message) error {
				_, err := env.DB.ExecContext(ctx, `INSERT INTO jobs VALUES (?, 1) ON CONFLICT DO UPDATE SET attempts = attempts + 1`, m.ID)
				return err
			})
		},
		Input:   props.Messages("orders", paid("1001", "2")),
		Observe: props.Query(`SELECT id FROM jobs`),
		Search:  props.Search{Schedules: 60},
	}
	props.CheckService(t, s)

	s.Observe, s.Search.Expect = props.Query(`SELECT id, attempts FROM jobs`), model.DuplicateEffect
	props.CheckService(t, s)
}
