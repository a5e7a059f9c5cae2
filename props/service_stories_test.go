package props_test

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// The services here are all caught. What is tested is that the report names the
// cause, and gives no advice or line to paste that would mislead.

const lostAck = "ack-lost at warehouse/1 ack 1"

func following(s props.Service, moves ...string) props.Service {
	s.Search.Script = strings.Join(moves, "\n")
	return s
}

func omits(t *testing.T, r props.Report, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(r.String(), text) {
			t.Errorf("the report has %q:\n%s", text, r)
		}
	}
}

func TestIgnoreIsNotOfferedForTheWorkItself(t *testing.T) {
	sqltest.SkipUnderRace(t)
	counting := oneOrder(executing(`INSERT INTO t (k, n) VALUES ('mug', 1) ON CONFLICT DO UPDATE SET n = n + 1`))
	counting.Database.Schema, counting.Observe = `CREATE TABLE t (k PRIMARY KEY, n, version DEFAULT 0)`, props.Tables("t")
	omits(t, caught(t, following(counting, lostAck), model.DuplicateEffect), "Ignore:")

	unfinished := withNotes(func(ctx context.Context, env *props.Env) error {
		_ = execAll(ctx, env.DB, `UPDATE jobs SET tries = 1`)
		_ = execAll(ctx, env.DB, `UPDATE jobs SET state = 'done'`)
		return nil
	})
	unfinished.Database.Schema, unfinished.Observe = `CREATE TABLE jobs (state, tries); INSERT INTO jobs VALUES ('open', 0)`, props.Tables("jobs")
	omits(t, caught(t, following(unfinished, "connection-broken at warehouse/1 sql 2"), model.Lost, "state = open"), "Ignore:")
}

func TestIgnoreIsOfferedForAWorkersOwnID(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := warehouse(nil)
	s.Database.Schema, s.Observe = `CREATE TABLE done (id PRIMARY KEY, worker)`, props.Tables("done")
	s.Start = subscribing(func(env *props.Env) model.Handler {
		worker := uuid.New().String()
		return func(ctx context.Context, m model.Message) error {
			_, err := env.DB.ExecContext(ctx, `INSERT OR IGNORE INTO done VALUES ($1, $2)`, m.ID, worker)
			return err
		}
	})
	caught(t, following(s, "crash at warehouse/2 handle 1"), model.WrongState, `Ignore: []string{"done.worker"}`)
}

func TestAlertsIsNotOfferedForTheWorkItself(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for _, fallback := range []props.Call{{Name: "charge elsewhere", Receiver: "backup", Args: 5}, {Name: "debit", Receiver: "payments", Args: 6}} {
		s := withNotes(func(ctx context.Context, env *props.Env) error {
			if env.Call(ctx, props.Call{Name: "charge", Receiver: "payments", Key: "1001", Args: 5}, nil) != nil {
				_ = env.Call(ctx, fallback, nil)
			}
			return note(env, "paid")
		})
		omits(t, caught(t, following(s, "call-reply-lost at warehouse/1 call 1"), model.Phantom), "Alerts:")
	}
}

func TestACallThatActedIsNoAlertWhenItMayFail(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := withNotes(func(ctx context.Context, env *props.Env) error {
		return note(env, env.Call(ctx, props.Call{Name: "charge", Receiver: "payments", Key: "1001"}, nil) == nil)
	})
	s.MayFail = []string{"charge"}
	omits(t, caught(t, following(s, "call-reply-lost at warehouse/1 call 1"), model.WrongState, "ended as if that had not acted"), "Alerts:")
}

func TestMayFailSaysWhichEndItAccepts(t *testing.T) {
	sqltest.SkipUnderRace(t)
	neverRefunds := saga(func(context.Context, func(context.Context) error) error { return nil })
	omits(t, caught(t, following(neverRefunds, "call-failed at warehouse/1 call 2"), model.WrongState,
		"v = cancelled", `MayFail: []string{"reserve a courier"}, // if it is right to end as above when that step fails`), "Ignore:")
}

func TestACopyKeepsItsOriginalsPlace(t *testing.T) {
	sqltest.SkipUnderRace(t)
	setting := func(db *sql.DB) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			_, err := db.ExecContext(ctx, `UPDATE stock SET n = $1`, string(m.Payload))
			return err
		}
	}
	s := retrying(setting, setting)
	s.Input = requests("1", "2")
	omits(t, caught(t, following(s, "connection-broken at warehouse/1 sql 1"), model.OutOfOrder, "@retries in retrier", "retrier/1"), "beside its original")
}

func TestTheLastCopyIsBlamedForALoss(t *testing.T) {
	sqltest.SkipUnderRace(t)
	dropping := func(*sql.DB) model.Handler { return func(context.Context, model.Message) error { return nil } }
	caught(t, following(retrying(takeStock, dropping), "connection-broken at warehouse/1 sql 1"), model.Lost,
		"retrier acked evt-1001@retries, but its effect is missing", "acks evt-1001@retries")
}

func TestARunIsHeldAgainstTheEndThatItChose(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := withNotes(func(_ context.Context, env *props.Env) error { return note(env, "due") })
	s.MayFail = []string{"check"}
	s = every(5*time.Second, s, func(ctx context.Context, env *props.Env) {
		var v string
		if env.DB.QueryRowContext(ctx, `SELECT v FROM notes WHERE v = 'due'`).Scan(&v) != nil {
			return
		}
		if v = "accepted"; env.Call(ctx, props.Call{Name: "check", Ignored: true}, nil) != nil {
			v = "rejected"
			_ = env.Broker.Publish(ctx, model.Message{ID: "no", Topic: "rejections"})
		}
		_ = note(env, v)
	})
	r := caught(t, following(s, "call-failed at ticker call 1", "publish-lost at ticker publish 1"), model.Lost,
		"never published to rejections", "when only check fails")
	omits(t, r, "accepted", "impl/outbox")
}

func TestACallUnderANewKeyIsARepeat(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := oneOrder(subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			if env.Call(ctx, props.Call{Name: "charge", Key: m.ID + m.Headers["try"], Args: 5}, nil) == nil {
				return nil
			}
			m.Headers = map[string]string{"try": m.Headers["try"] + "+"}
			return env.Broker.Publish(ctx, m)
		}
	}))
	caught(t, following(s, "call-reply-lost at warehouse/1 call 1"), model.DuplicateEffect, "called charge twice, under two keys")
}

func TestAHealthyMessageAmongThePoisonIsGivenUp(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := warehouse(nil)
	s.Input[1].Payload = []byte("junk")
	s.Start = subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			if _, err := strconv.Atoi(string(m.Payload)); err == nil && takeStock(env.DB)(ctx, m) == nil {
				return nil
			}
			return env.Broker.Publish(ctx, model.Message{ID: "bad-" + m.ID, Topic: "poison"})
		}
	})
	caught(t, following(s, "connection-broken at warehouse/1 sql 1"), model.Lost, "gave up on evt-1001")
}

func TestNoInboxIsAdvisedWhereItsRecordIsSwept(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := every(time.Second, warehouse(takeStockOnce), func(ctx context.Context, env *props.Env) { _ = execAll(ctx, env.DB, `DELETE FROM seen`) })
	omits(t, caught(t, following(s, lostAck), model.DuplicateEffect, "DELETE FROM seen"), "impl/inbox")
}

func TestNoLeaseIsAdvisedToARelay(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := queueing("failures, n")
	s.Input = requests("PUT /users/1", "DELETE /users/1")
	omits(t, caught(t, following(s, "call-failed at worker call 1"), model.OutOfOrder, "overwrote what a later call had left"), "lease")
}
