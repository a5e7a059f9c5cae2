package props_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// changing runs one statement for each of two orders, behind an inbox unless it is broken.
func changing(broken bool, schema, statement string, arg func(model.Message) any) props.Service {
	s := inTx(schema, props.Tables("t"), func(ctx context.Context, tx *sql.Tx, m model.Message) error {
		_, err := tx.ExecContext(ctx, statement, arg(m))
		return err
	})
	if broken {
		s.Start = subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				_, err := env.DB.ExecContext(ctx, statement, arg(m))
				return err
			}
		})
	}
	return briefly(s)
}

func TestARepeatCannotHideInAGeneratedValue(t *testing.T) {
	sqltest.SkipUnderRace(t)
	const counter, text = `CREATE TABLE t (v); INSERT INTO t VALUES (1000)`, `CREATE TABLE t (v); INSERT INTO t VALUES ('')`
	const add, extend = `UPDATE t SET v = v + $1`, `UPDATE t SET v = v || $1`
	for name, c := range map[string]struct {
		schema, statement string
		arg               func() any
	}{
		"a reward of 100 to 199": {counter, add, func() any { return 100 + rand.N(100) }},
		"a reward of 1 to 50":    {counter, add, func() any { return 1 + rand.N(50) }},
		"a dated line":           {text, extend, func() any { return time.Now().Format("02.01.2006 15:04") + " paid\n" }},
		"a bare time":            {text, extend, func() any { return fmt.Sprint(time.Now().UnixMilli(), ",") }},
		"a token":                {text, extend, func() any { return fmt.Sprintf("%016x", rand.Uint64()) }},
	} {
		t.Run(name, func(t *testing.T) {
			twins(t, model.DuplicateEffect, "applied evt-1001 twice", func(broken bool) props.Service {
				s := changing(broken, c.schema, c.statement, func(model.Message) any { return c.arg() })
				s.Input = s.Input[:1]
				return s
			})
		})
	}
}

func TestAGeneratedValueMayBeOverwritten(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for name, arg := range map[string]func() any{
		"a time":          func() any { return time.Now() },
		"a random number": func() any { return rand.N(1000) },
		"a coin":          func() any { return rand.N(2) == 0 },
		"one of a few":    func() any { return []string{"north", "south", "up"}[rand.N(3)] },
		"an expiry":       func() any { return time.Now().AddDate(0, 1, 0).Format("Jan _2 2006 3:04:05PM") },
	} {
		t.Run(name, func(t *testing.T) {
			cleared(t, changing(true, `CREATE TABLE t (v); INSERT INTO t VALUES (NULL)`, `UPDATE t SET v = $1`, func(model.Message) any { return arg() }))
		})
	}
}

// The two amounts cancel out, and the column's name says that it may be a measurement.
func TestAZeroIsComparedUnderAnyName(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.DuplicateEffect, "took_duration = ", func(broken bool) props.Service {
		s := changing(broken, `CREATE TABLE t (took_duration, used); INSERT INTO t VALUES (0, 0)`,
			`UPDATE t SET took_duration = took_duration + $1, used = 1`, func(m model.Message) any { return string(m.Payload) })
		s.Input = requests("45", "-45")
		return s
	})
}

// Without faults both rows are made in one second, and have one name.
func TestATimeIsNoIDInAnyLayout(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for _, layout := range []string{"scans/20060102_150405.png", time.Kitchen, "Monday 2 January 06, 15h04m05"} {
		cleared(t, changing(false, `CREATE TABLE t (name)`, `INSERT INTO t VALUES ($1)`, func(model.Message) any { return time.Now().Format(layout) }))
	}
}

func TestACountByTheMinuteMayFallIntoTwo(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.DuplicateEffect, "applied evt-1001 twice", func(broken bool) props.Service {
		s := changing(broken, `CREATE TABLE t (minute PRIMARY KEY, n)`, `INSERT INTO t VALUES ($1, 1) ON CONFLICT DO UPDATE SET n = n + 1`,
			func(model.Message) any { return time.Now().Format("15:04") })
		s.Broker.Lease = time.Minute
		return s
	})
}

func TestACallMayBeSignedOverTheTime(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := calling(warehouse(nil).Input, props.Queue{})
	s.Start = subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			at, mac := time.Now().Unix(), hmac.New(sha256.New, []byte("secret"))
			fmt.Fprint(mac, at, m.Key)
			return callCRM(ctx, env, m.ID, fmt.Sprintf("POST /hook?at=%d&mac=%x %s", at, mac.Sum(nil), m.Key))
		}
	})
	cleared(t, s, "follow the clock: POST crm.example.query.at, POST crm.example.query.mac")
}

// The term falls back to a week if it cannot be read, and the service carries on.
func TestATimeMustLieAsFarAhead(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.WrongState, "but about", func(broken bool) props.Service {
		return briefly(withNotes(func(ctx context.Context, env *props.Env) error {
			days := 7
			if err := env.DB.QueryRowContext(ctx, `SELECT n FROM stock`).Scan(&days); err != nil && !broken {
				return err
			}
			return note(env, time.Now().AddDate(0, 0, days).UnixMilli())
		}))
	})
}

func TestASumOfDurationsThatARepeatAddsTo(t *testing.T) {
	sqltest.SkipUnderRace(t)
	summing := func(statement string) props.Service {
		return briefly(withNotes(func(ctx context.Context, env *props.Env) error {
			began := time.Now()
			if _, err := env.DB.ExecContext(ctx, `SELECT 1`); err != nil {
				return err
			}
			_, err := env.DB.ExecContext(ctx, `INSERT INTO notes VALUES (1, $1) ON CONFLICT DO UPDATE SET v = `+statement, time.Since(began).Milliseconds())
			return err
		}))
	}
	undecided(t, summing("v + $1"), "notes.v adds up how long the work takes", `Ignore: []string{"notes.v"}`)
	cleared(t, summing("$1"))
}

func TestAFieldThatFaultsMayChangeIsIgnored(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := changing(true, `CREATE TABLE t (id, job); INSERT INTO t VALUES ('1001', '{"state":"open","tries":0}'), ('1002', '{"state":"open","tries":0}')`,
		`UPDATE t SET job = json_object('state', 'done', 'tries', (job ->> 'tries') + 1) WHERE id = $1`,
		func(m model.Message) any { return m.Key })
	caught(t, s, model.DuplicateEffect, `Ignore: []string{"t.job.tries"}`)
	s.Ignore = []string{"t.job.tries"}
	cleared(t, s)
}

// With all that differs ignored, no run could fail.
func TestNoDeclarationIsOfferedThatBlindsTheCheck(t *testing.T) {
	sqltest.SkipUnderRace(t)
	if r := caught(t, warehouse(takeStock), model.DuplicateEffect); r.Declare != nil {
		t.Error(r)
	}
}

func TestAnInputThatIsStampedWithTheRealTime(t *testing.T) {
	sqltest.SkipUnderRace(t)
	sent := time.Now()
	twins(t, model.DuplicateEffect, "the runs begin at the present", func(broken bool) props.Service {
		return briefly(warehouse(func(db *sql.DB) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				switch {
				case time.Since(sent).Abs() > 24*time.Hour:
					return nil
				case broken:
					return takeStock(db)(ctx, m)
				}
				return takeStockOnce(db)(ctx, m)
			}
		}))
	})
}
