package props_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// timing stores a count of messages with what pack makes of the time that a call
// took. It has no inbox if it is broken.
func timing(broken bool, pack func(n int, took time.Duration) any) props.Service {
	s := briefly(withNotes(nil))
	s.Start = subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			began := time.Now()
			time.Sleep(20 * time.Millisecond)
			if err := env.Call(ctx, props.Call{Name: "look up", Ignored: true}, nil); err != nil {
				return err
			}
			if broken {
				m.ID = rand.Text()
			}
			return once(env.DB, func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
				var n int
				if err := tx.QueryRowContext(ctx, `SELECT count(*) FROM seen`).Scan(&n); err != nil {
					return err
				}
				_, err := tx.ExecContext(ctx, `INSERT OR REPLACE INTO notes VALUES (1, $1)`, pack(n, time.Since(began)))
				return err
			})(ctx, m)
		}
	})
	return s
}

func TestWhatAnyDelayChangesIsLeftOut(t *testing.T) {
	sqltest.SkipUnderRace(t)
	window := func() int { return int(time.Now().Unix() / 30) }
	stamped := protobuf(func() []byte { return nil })
	for name, c := range map[string]struct {
		pack func(n int, took time.Duration) any
		text string
	}{
		"a span in protobuf":   {func(n int, d time.Duration) any { return protoNumber(stamped.pack(n), 4, int(d.Milliseconds())) }, "v.1 = 2, but 1"},
		"a window in protobuf": {func(n int, _ time.Duration) any { return protoNumber(stamped.pack(n), 4, window()) }, "v.1 = 2, but 1"},
		"a span in JSON":       {func(n int, d time.Duration) any { return fmt.Sprintf(`{"n":%d,"s":%v}`, n, d.Seconds()) }, "v.n = 2, but 1"},
		"a window in JSON":     {func(n int, _ time.Duration) any { return fmt.Sprintf(`{"n":%d,"w":%d}`, n, window()) }, "v.n = 2, but 1"},
		"a span in a text":     {func(n int, d time.Duration) any { return fmt.Sprintf("%d done in %v", n, d) }, "2 done in 20ms, but 1 done in …"},
	} {
		t.Run(name, func(t *testing.T) {
			twins(t, model.DuplicateEffect, c.text, func(broken bool) props.Service { return timing(broken, c.pack) })
		})
	}
}

func TestASpanIsLeftOutBesideAPoller(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.DuplicateEffect, "v.n = 2, but 1", func(broken bool) props.Service {
		s := timing(broken, func(n int, d time.Duration) any { return fmt.Sprintf(`{"n":%d,"s":%v}`, n, d.Seconds()) })
		start := s.Start
		s.Start = func(env *props.Env) {
			start(env)
			env.Go("poller", func(ctx context.Context) error {
				for ; ctx.Err() == nil; time.Sleep(5 * time.Second) {
					_, _ = env.DB.ExecContext(ctx, `DELETE FROM stock WHERE n < 0`)
					_, _ = env.DB.ExecContext(ctx, `DELETE FROM stock WHERE n IS NULL`)
				}
				return nil
			})
		}
		return s
	})
}

// Each attempt overwrites the note, also in the runs at midnight.
func TestASpanThatIsOverwritten(t *testing.T) {
	sqltest.SkipUnderRace(t)
	cleared(t, withNotes(func(ctx context.Context, env *props.Env) error {
		began := time.Now()
		time.Sleep(20 * time.Millisecond)
		if _, err := env.DB.ExecContext(ctx, `SELECT v FROM notes`); err != nil {
			return err
		}
		return note(env, time.Since(began).Milliseconds())
	}))
}

// The fee is another at the other time of the hour, and is compared all the same.
func TestAnAmountThatDependsOnTheTimeIsCompared(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := timing(true, func(n int, _ time.Duration) any { return n * (5 + time.Now().Minute()/30*2) })
	s.Search.ReportOnly = true
	if r := props.CheckService(t, s); r.Verdict != model.Violated {
		t.Error(r)
	}
}

// Slow calls alone make these workers lose an update, and its count is no time for that.
func TestARaceInSlowRunsIsNotLeftOut(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.WrongState, "n = ", func(broken bool) props.Service {
		s := briefly(warehouse(nil))
		s.Input = s.Input[:1]
		s.Database.Schema += `; ALTER TABLE stock ADD takers DEFAULT 0`
		s.Start = subscribing(func(env *props.Env) model.Handler {
			take := func(ctx context.Context, taker int) error {
				time.Sleep(time.Duration(taker) * time.Millisecond)
				var n int
				err := env.DB.QueryRowContext(ctx, `SELECT n FROM stock`).Scan(&n)
				if err == nil {
					_, err = env.DB.ExecContext(ctx, `UPDATE stock SET n = iif($1, $2, n) - 1, takers = takers | $3 WHERE NOT takers & $3`, broken, n, taker)
				}
				return err
			}
			return func(ctx context.Context, _ model.Message) error {
				other := make(chan error)
				go func() { other <- take(ctx, 2) }()
				return errors.Join(take(ctx, 1), <-other)
			}
		})
		return s
	})
}
