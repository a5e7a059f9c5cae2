package props_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// The services here do something else when a call fails. That is no violation,
// as long as the end is right.

// oneOrder is the warehouse on one message, wired by start.
func oneOrder(start func(*props.Env)) props.Service {
	s := warehouse(nil)
	s.Input, s.Start = s.Input[:1], start
	return s
}

// retrying passes what first fails on to a topic of retries, which second handles.
func retrying(first, second func(*sql.DB) model.Handler) props.Service {
	return oneOrder(func(env *props.Env) {
		env.Subscribe("orders", "warehouse", func(ctx context.Context, m model.Message) error {
			if first(env.DB)(ctx, m) == nil {
				return nil
			}
			m.Topic = "retries"
			return env.Broker.(model.Delayer).PublishAfter(ctx, 5*time.Minute, m)
		})
		env.Subscribe("retries", "retrier", second(env.DB))
	})
}

func TestARetryTopicIsFollowed(t *testing.T) {
	sqltest.SkipUnderRace(t)
	cleared(t, retrying(takeStockOnce, takeStockOnce))
	dropping := func(*sql.DB) model.Handler { return func(context.Context, model.Message) error { return nil } }
	caught(t, retrying(takeStockOnce, dropping), model.Lost, "publishes evt-1001@retries with a delay of 5m0s")

	renamed := func(db *sql.DB) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			m.ID += "-retry"
			return takeStockOnce(db)(ctx, m)
		}
	}
	caught(t, retrying(takeStockOnce, renamed), model.DuplicateEffect, "retrier applied evt-1001@retries, a copy, beside its original")
}

// republishing counts its tries in a header, and parks a message after two.
func republishing(parkingErrorCounts bool) props.Service {
	return oneOrder(func(env *props.Env) {
		env.Subscribe("orders", "warehouse", func(ctx context.Context, m model.Message) error {
			if takeStockOnce(env.DB)(ctx, m) == nil {
				return nil
			}
			tries, _ := strconv.Atoi(m.Headers["tries"])
			if m.Headers = map[string]string{"tries": strconv.Itoa(tries + 1)}; tries > 0 {
				m.Topic = "poison"
			}
			if err := env.Broker.Publish(ctx, m); m.Topic != "poison" || parkingErrorCounts {
				return err
			}
			return nil
		})
	})
}

func TestAPoisonQueueIsALossUntilItIsDeclared(t *testing.T) {
	sqltest.SkipUnderRace(t)
	caught(t, republishing(true), model.Lost, "gave up on evt-1001", "tries = 2", `Broker: props.Queue{DeadLetterTopic: "poison"}`)
	for counts, check := range map[bool]func(props.Service){
		true:  func(s props.Service) { cleared(t, s) },
		false: func(s props.Service) { caught(t, s, model.Lost) },
	} {
		s := republishing(counts)
		s.Broker.DeadLetterTopic = "poison"
		check(s)
	}
}

// Without faults, too, such a message goes round until it is parked.
func TestAMessageThatAlwaysFailsIsRepublishedToItsEnd(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := oneOrder(func(env *props.Env) {
		env.Subscribe("orders", "warehouse", func(ctx context.Context, m model.Message) error {
			if m.Headers["tries"] != "" {
				m.Topic = "rejected"
			}
			m.Headers = map[string]string{"tries": "1"}
			return env.Broker.Publish(ctx, m)
		})
	})
	s.Finally = func(state *props.State) error {
		if n := len(state.Published); n != 2 || state.Published[1].Topic != "rejected" {
			return errors.New("it was not rejected")
		}
		return nil
	}
	cleared(t, s)
}

func TestAlertsMayBeMoreThanWithoutFaults(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := oneOrder(subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			err := takeStockOnce(env.DB)(ctx, m)
			if err != nil {
				_ = callCRM(ctx, env, "", "POST /page "+err.Error())
				_ = env.Broker.Publish(ctx, model.Message{ID: "failed-" + m.ID, Topic: "alarms"})
			}
			return err
		}
	}))
	caught(t, s, model.Phantom, "which it does not without faults", `Alerts: []string{"`)
	s.Alerts = []string{"crm.example", "alarms"}
	cleared(t, s)
}

// saga charges and ships. If it cannot ship, it refunds and cancels. refund makes that call.
func saga(refund func(ctx context.Context, call func(context.Context) error) error) props.Service {
	s := withNotes(func(ctx context.Context, env *props.Env) error {
		state := func() (v string, err error) {
			return v, env.DB.QueryRowContext(ctx, `SELECT coalesce((SELECT v FROM notes), '')`).Scan(&v)
		}
		pay := func(what string) func(context.Context) error {
			return func(ctx context.Context) error {
				return env.Call(ctx, props.Call{Name: what, Receiver: "payments", Key: "1001"}, nil)
			}
		}
		if err := pay("charge")(ctx); err != nil {
			return err
		}
		// The first attempt to decide settles it for all.
		decided := "shipped"
		if env.Call(ctx, props.Call{Name: "reserve a courier", Ignored: true}, nil) != nil {
			decided = "cancelled"
		}
		if _, err := env.DB.ExecContext(ctx, `INSERT OR IGNORE INTO notes VALUES (1, $1)`, decided); err != nil {
			return err
		}
		if v, err := state(); err != nil || v == "shipped" {
			return err
		}
		return refund(ctx, pay("refund"))
	})
	s.Search.Schedules = 400
	return s
}

func TestASagaMayEndEitherWayButNotBetween(t *testing.T) {
	sqltest.SkipUnderRace(t)
	awaited := func(ctx context.Context, call func(context.Context) error) error { return call(ctx) }
	forgotten := func(ctx context.Context, call func(context.Context) error) error {
		go func() { _ = call(context.WithoutCancel(ctx)) }()
		return nil
	}
	caught(t, saga(awaited), model.Lost, `MayFail: []string{"reserve a courier"}`)

	s := saga(awaited)
	s.MayFail = []string{"reserve a courier"}
	cleared(t, s, "refused-for-good")
	s.Start = saga(forgotten).Start
	s.Search.Expect = ""
	if s.Search.ReportOnly = true; props.CheckService(t, s).Verdict != model.Violated {
		t.Error("a refund that nobody waits for passes")
	}
}

// A charge whose reply is lost has been made. To cancel the order then needs a refund.
func TestAStepThatMayFailMayHaveActed(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.WrongState, "the reply is lost", func(broken bool) props.Service {
		s := withNotes(func(ctx context.Context, env *props.Env) error {
			var state string
			pay := func(what string) error {
				return env.Call(ctx, props.Call{Name: what, Receiver: "payments", Key: "1001"}, nil)
			}
			read := func() error {
				return env.DB.QueryRowContext(ctx, `SELECT coalesce((SELECT v FROM notes), '')`).Scan(&state)
			}
			err := read()
			if err == nil && state == "" {
				if state = "paid"; pay("charge") != nil {
					state = "cancelled"
				}
				_, err = env.DB.ExecContext(ctx, `INSERT OR IGNORE INTO notes VALUES (1, $1)`, state)
			}
			if err = cmp.Or(err, read()); err == nil && state == "cancelled" && !broken {
				err = pay("void")
			}
			return err
		})
		s.MayFail, s.Broker.Consumers = []string{"charge"}, 1
		return s
	})
}

func TestInvariantsAlone(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.Invariant, "6 left", func(broken bool) props.Service {
		s := withNotes(nil)
		s.Start = subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				if broken {
					return takeStock(env.DB)(ctx, m)
				}
				return note(env, takeStockOnce(env.DB)(ctx, m) == nil) // it may give up
			}
		})
		s.InvariantsOnly, s.Finally = true, func(state *props.State) error {
			var n int
			if err := state.DB.QueryRow(`SELECT n FROM stock`).Scan(&n); err != nil || n >= 8 {
				return err
			}
			return errors.New(strconv.Itoa(n) + " left")
		}
		return s
	})
}

// looping is the warehouse with a consumer loop of its own. handle's result acks or nacks.
func looping(handle func(*props.Env) model.Handler) props.Service {
	return oneOrder(func(env *props.Env) {
		h := handle(env)
		env.Go("loop", func(ctx context.Context) error {
			c, err := env.Broker.Subscribe(ctx, "orders", "warehouse")
			if err != nil {
				return err
			}
			defer c.Close()
			for ds, calm := make([]model.Delivery, 1), context.WithoutCancel(ctx); ; {
				if _, err := c.Receive(ctx, ds); err != nil {
					return err
				}
				switch err := h(calm, ds[0].Message); {
				case errors.Is(err, errGiveUp):
					return nil
				case err != nil:
					_ = c.Nack(calm, ds...)
				default:
					_ = c.Ack(calm, ds...)
				}
			}
		})
	})
}

var errGiveUp = errors.New("give up")

func TestAHandlersOwnTimeOutIsNotBlamedOnAStop(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := looping(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			if _, err := env.DB.ExecContext(ctx, `SELECT 1`); err != nil {
				return err
			}
			return takeStockOnce(env.DB)(ctx, m)
		}
	})
	s.Broker.MaxAttempts, s.Search.Script = 1, "graceful-stop at loop sql 1\nstall at loop sql 2"
	cleared(t, s, "revives evt-1001")
}

func TestAPanicThatIsSwallowedLosesItsMessage(t *testing.T) {
	sqltest.SkipUnderRace(t)
	swallow := func(broken bool, h model.Handler) model.Handler {
		return func(ctx context.Context, m model.Message) (err error) {
			defer func() {
				if recover() != nil && !broken {
					err = errors.New("panicked")
				}
			}()
			return h(ctx, m)
		}
	}
	twins(t, model.Lost, "the handler panics", func(broken bool) props.Service {
		return looping(func(env *props.Env) model.Handler {
			return swallow(broken, env.Track("warehouse", takeStockOnce(env.DB)))
		})
	})
	twins(t, model.Lost, "the handler panics", func(broken bool) props.Service {
		return oneOrder(subscribing(func(env *props.Env) model.Handler { return swallow(broken, takeStockOnce(env.DB)) }))
	})
}

func TestTheStoryTellsOfALoopThatHasEnded(t *testing.T) {
	sqltest.SkipUnderRace(t)
	caught(t, looping(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			if takeStockOnce(env.DB)(ctx, m) != nil {
				return errGiveUp
			}
			return nil
		}
	}), model.Stuck, "returns, and nothing starts it again", "Keep the consumer loop going")
}
