package props_test

import (
	"context"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A call that is tried again after a sleep is no idle poll, and can fail again.
func TestARetryMeetsFaultsToo(t *testing.T) {
	twins(t, model.Lost, "never called notify", func(broken bool) props.Service {
		return props.Service{
			Input:  warehouse(nil).Input[:1],
			Search: props.Search{Script: "call-failed at warehouse/1 call 1\ncall-failed at warehouse/1 call 2"},
			Start: subscribing(func(env *props.Env) model.Handler {
				return func(ctx context.Context, m model.Message) error {
					call := props.Call{Name: "notify", Key: m.ID}
					if env.Call(ctx, call, nil) == nil {
						return nil
					}
					time.Sleep(time.Second)
					if err := env.Call(ctx, call, nil); !broken {
						return err
					}
					return nil
				}
			}),
		}
	})
}

// An idle poller is slowed down, but must still see an expiry that a stall brings about.
func TestAPollerActsBeforeAStallEnds(t *testing.T) {
	for _, every := range []time.Duration{100 * time.Millisecond, time.Second, 4 * time.Second} {
		twins(t, model.Lost, "it stalls", func(broken bool) props.Service {
			s := withNotes(func(ctx context.Context, env *props.Env) error {
				return execAll(ctx, env.DB, `INSERT OR IGNORE INTO holds VALUES (1, unixepoch())`, `INSERT OR IGNORE INTO notes SELECT id, 'kept' FROM holds WHERE at > 0`)
			})
			s.Database.Schema += `; CREATE TABLE holds (id PRIMARY KEY, at)`
			s.Broker.Consumers, s.Search.Script = 1, "stall at warehouse/1 sql 2"
			limit, subscribe := 3600, s.Start
			if broken {
				limit = 26
			}
			s.Start = func(env *props.Env) {
				subscribe(env)
				env.Go("reaper", func(ctx context.Context) error {
					for ; ctx.Err() == nil; time.Sleep(every) {
						// A hold that has run out is gone for good, and the next round tries again.
						_, _ = env.DB.ExecContext(ctx, `UPDATE holds SET at = 0 WHERE at > 0 AND at < unixepoch() - $1 AND NOT EXISTS (SELECT 1 FROM notes)`, limit)
					}
					return nil
				})
			}
			return s
		})
	}
}
