package props_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A charge that seems to fail may have been made, so only the twin's void makes a cancellation right.
func TestACallThatIsMadeAnywayIsNoCompensation(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.WrongState, "", func(broken bool) props.Service {
		s := withNotes(func(ctx context.Context, env *props.Env) error {
			pay := func(what string) error {
				return env.Call(ctx, props.Call{Name: what, Receiver: "payments", Key: "1001"}, nil)
			}
			var state string
			if err := env.DB.QueryRowContext(ctx, `SELECT coalesce(max(v), '') FROM notes`).Scan(&state); err != nil {
				return err
			}
			if state == "" {
				state = map[bool]string{true: "paid", false: "cancelled"}[pay("charge") == nil]
				if err := note(env, state); err != nil {
					return err
				}
			}
			if state == "cancelled" && !broken {
				if err := pay("void"); err != nil {
					return err
				}
			}
			return pay("count a visit")
		})
		s.MayFail, s.Broker.Consumers, s.Search.Schedules = []string{"charge"}, 1, 400
		return s
	})
}

func TestAMessageThatIsParkedEmptyIsLost(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.Lost, "gave up on evt-1001", func(broken bool) props.Service {
		s := oneOrder(subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				if takeStockOnce(env.DB)(ctx, m) == nil {
					return nil
				}
				if m.Topic = "parked"; broken {
					m.Payload = nil
				}
				return env.Broker.Publish(ctx, m)
			}
		}))
		s.Broker.DeadLetterTopic = "parked"
		return s
	})
}

// The order cannot be handled without the permit, which faults may send to the dead letters.
func TestAMessageMayBePutOffUntilAnotherHasCome(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.DuplicateEffect, "n = 6, but 8", func(broken bool) props.Service {
		s := withNotes(nil)
		s.Input = append(s.Input, props.Messages("permits", model.Message{Key: "1001"}, model.Message{Key: "1002"}, model.Message{Key: "1003"})...)
		s.Observe = props.Tables("stock")
		s.Start = func(env *props.Env) {
			take := takeStockOnce(env.DB)
			if broken {
				take = takeStock(env.DB)
			}
			env.Subscribe("permits", "permits", func(ctx context.Context, m model.Message) error {
				_, err := env.DB.ExecContext(ctx, `INSERT OR IGNORE INTO notes VALUES ($1, 1)`, m.Key)
				return err
			})
			env.Subscribe("orders", "warehouse", func(ctx context.Context, m model.Message) error {
				var permitted bool
				if err := env.DB.QueryRowContext(ctx, `SELECT count(*) FROM notes WHERE id = $1`, m.Key).Scan(&permitted); err != nil {
					return err
				} else if permitted {
					return take(ctx, m)
				}
				return env.Broker.(model.Delayer).PublishAfter(ctx, 10*time.Second, m)
			})
		}
		return s
	})
}

// The mark is taken back after any error, so only a crash leaves it behind.
func TestACrashMayFollowAChangeToASharedValue(t *testing.T) {
	search.Tune(t, search.Tuning{SimulatedOnly: true})
	marking := func(broken bool) props.Service {
		s := withNotes(func(ctx context.Context, env *props.Env) error {
			marked := props.Shared(env, "mark", func() *atomic.Bool { return new(atomic.Bool) })
			mark := func(to bool) (was bool, err error) {
				err = env.Call(ctx, props.Call{Name: "mark", Ignored: true}, func() error {
					was = marked.Swap(to)
					return nil
				})
				return was, err
			}
			if was, err := mark(true); err != nil || was && broken {
				return err
			}
			err := env.Call(ctx, props.Call{Name: "mail", Key: "1001"}, nil)
			if err != nil {
				_, _ = mark(false)
			}
			return err
		})
		s.Search.Without = allBut(chaos.Crash)
		return s
	}
	caught(t, marking(true), model.Lost, "the service crashes")
	cleared(t, marking(false))
}
