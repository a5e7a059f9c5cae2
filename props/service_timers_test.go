package props_test

import (
	"context"
	"fmt"
	"testing"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// every adds a loop to s.
func every(d time.Duration, s props.Service, tick func(context.Context, *props.Env)) props.Service {
	start := s.Start
	s.Start = func(env *props.Env) {
		start(env)
		env.Go("ticker", func(ctx context.Context) error {
			for {
				select {
				case <-ctx.Done():
					return nil
				case <-time.After(d):
					tick(ctx, env)
				}
			}
		})
	}
	return s
}

func TestWorkBehindALongTimer(t *testing.T) {
	sqltest.SkipUnderRace(t)
	reminding := func(key string, quiet time.Duration) props.Service {
		s := withNotes(func(ctx context.Context, env *props.Env) error {
			_, err := env.DB.ExecContext(ctx, `INSERT OR IGNORE INTO notes VALUES (1, 'due')`)
			return err
		})
		s.Receivers, s.Quiet, s.Observe = crm, quiet, props.Query(`SELECT id FROM notes`)
		return every(10*time.Minute, s, func(ctx context.Context, env *props.Env) {
			if env.DB.QueryRowContext(ctx, `SELECT id FROM notes WHERE v = 'due'`).Scan(new(int)) == nil && callCRM(ctx, env, key, "POST /reminders") == nil {
				_ = note(env, "sent") // it is sent again
			}
		})
	}
	s := reminding("", 0)
	s.Search.ReportOnly = true
	if r := says(t, props.CheckService(t, s), "after 10m0s", "POST crm.example/reminders", "set Quiet", "Quiet: 11 * time.Minute"); r.Verdict != model.Inconclusive {
		t.Errorf("there is a verdict on work that never ran:\n%s", r)
	}
	caught(t, reminding("", 11*time.Minute), model.DuplicateEffect)
	cleared(t, reminding("r1", 11*time.Minute))
	cleared(t, briefly(reminding("r1", time.Minute)), "that is not checked")
}

// Nor may a heartbeat make a run so long that any expiry fits it.
func TestAHeartbeatChangesNoVerdict(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for name, c := range map[string]struct {
		note string
		beat func(context.Context, *props.Env)
	}{
		"a call": {"heartbeats, since they go on without any input: POST crm.example/ping", func(ctx context.Context, env *props.Env) { _ = callCRM(ctx, env, "", "POST /ping") }},
		"a PUT":  {"input: PUT crm.example/alive", func(ctx context.Context, env *props.Env) { _ = callCRM(ctx, env, "", "PUT /alive") }},
		"a write": {"", func(ctx context.Context, env *props.Env) {
			_, _ = env.DB.ExecContext(ctx, `UPDATE stock SET n = unixepoch()`)
		}},
		"a message": {"input: message on beats", func(ctx context.Context, env *props.Env) {
			_ = env.Broker.Publish(ctx, model.Message{ID: uuid.New().String(), Topic: "beats", Payload: []byte(time.Now().Format(time.RFC3339))})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := every(15*time.Minute, extending(1800, true), c.beat)
			s.Search.Script = "ack-lost at warehouse/1 ack 1"
			caught(t, s, model.DuplicateEffect, "but about 1704882620")
			s = every(2*time.Minute, extending(1800, false), c.beat)
			s.Search.Schedules = 15
			cleared(t, s, c.note)
		})
	}
}

func TestAReportOfTheInputIsNoHeartbeat(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := every(15*time.Minute, extending(1800, false), func(ctx context.Context, env *props.Env) {
		var n int
		if env.DB.QueryRowContext(ctx, `SELECT count(*) FROM notes`).Scan(&n) == nil {
			_ = callCRM(ctx, env, "", fmt.Sprintf(`POST /usage {"notes":%d}`, n))
		}
	})
	s.Search.ReportOnly = true
	if r := says(t, props.CheckService(t, s), "notes = 1", "leave its loop out of Start"); r.Verdict != model.Inconclusive {
		t.Errorf("there is a verdict on work that never ran:\n%s", r)
	}
}

func TestJobsThatWaitAtBootAreNoHeartbeats(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := extending(1800, false)
	s.Database.Schema += `; CREATE TABLE jobs (id); INSERT INTO jobs VALUES (1), (2), (3)`
	caught(t, every(time.Second, s, func(ctx context.Context, env *props.Env) {
		var id int
		if env.DB.QueryRowContext(ctx, `SELECT id FROM jobs`).Scan(&id) == nil && callCRM(ctx, env, uuid.New().String(), "POST /print") == nil {
			_, _ = env.DB.ExecContext(ctx, `DELETE FROM jobs WHERE id = $1`, id) // or it is printed again
		}
	}), model.DuplicateEffect)
}
