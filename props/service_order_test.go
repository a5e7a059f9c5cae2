package props_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// requests returns one order's messages. Each says which call it asks for, as "POST /path body".
func requests(calls ...string) (in props.Input) {
	for _, call := range calls {
		in = append(in, props.Messages("orders", model.Message{Key: "1001", Payload: []byte(call)})...)
	}
	return in
}

var paidThenCancelled = requests(`POST /events {"order":1001,"type":"paid"}`, `POST /events {"order":1001,"type":"cancelled"}`)

var crm = map[string]props.Receiver{"crm.example": {}}

func callCRM(ctx context.Context, env *props.Env, id, call string) error {
	parts := strings.SplitN(call+" ", " ", 3)
	req, _ := http.NewRequestWithContext(ctx, parts[0], "https://crm.example"+parts[1], strings.NewReader(strings.TrimSpace(parts[2])))
	req.Header.Set("Idempotency-Key", id)
	return send(env, req)
}

// calling makes each message's call from its handler.
func calling(in props.Input, queue props.Queue) props.Service {
	return briefly(props.Service{Input: in, Broker: queue, Receivers: crm, Start: subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error { return callCRM(ctx, env, m.ID, string(m.Payload)) }
	})})
}

// queueing keeps the calls in a table, and has a worker make the first in the given order.
func queueing(orderBy string) props.Service {
	return props.Service{
		Database:  props.SQL{Schema: `CREATE TABLE jobs (n INTEGER PRIMARY KEY, id UNIQUE, call, failures DEFAULT 0, sent DEFAULT 0)`},
		Input:     paidThenCancelled,
		Receivers: crm,
		Observe:   props.Query(`SELECT id, sent FROM jobs`),
		Start: func(env *props.Env) {
			env.Subscribe("orders", "crm", func(ctx context.Context, m model.Message) error {
				_, err := env.DB.ExecContext(ctx, `INSERT OR IGNORE INTO jobs (id, call) VALUES ($1, $2)`, m.ID, string(m.Payload))
				return err
			})
			env.Go("worker", func(ctx context.Context) error {
				for ; ctx.Err() == nil; time.Sleep(time.Second) {
					var id, call string
					if env.DB.QueryRowContext(ctx, `SELECT id, call FROM jobs WHERE NOT sent ORDER BY `+orderBy).Scan(&id, &call) == nil {
						_, _ = env.DB.ExecContext(ctx, `UPDATE jobs SET sent = $1, failures = failures + NOT $1 WHERE id = $2`, callCRM(ctx, env, id, call) == nil, id)
					}
				}
				return nil
			})
		},
	}
}

func TestAFailedPostIsOvertaken(t *testing.T) {
	sqltest.SkipUnderRace(t)
	caught(t, queueing("failures, n"), model.OutOfOrder, "two calls for one key reached their receiver in the wrong order",
		"type = cancelled)\n  came before POST crm.example/events (key = message-1, order = 1001, type = paid)", `{"crm.example": {Unordered: true}}`)
	cleared(t, queueing("n"))
}

// The runs without faults have this bug too, unless the worker runs after each message.
func TestTheNewestPostGoesFirst(t *testing.T) {
	sqltest.SkipUnderRace(t)
	caught(t, queueing("n DESC"), model.OutOfOrder, "in the wrong order")
}

// Only the receiver knows whether two calls commute, so their words make no difference.
func TestTheOrderOfOneKeysCallsMattersUnlessDeclared(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for name, calls := range map[string][2]string{
		"pay, cancel":   {`POST /orders/1001/pay {"amount":20}`, `POST /orders/1001/cancel`},
		"nonsense":      {`POST /zug/frob {"q":1}`, `POST /zug/nark {"q":1}`},
		"two top-ups":   {`POST /credits {"account":1001,"amount":5}`, `POST /credits {"account":1001,"amount":7}`},
		"a query":       {`POST /hook?state=a`, `POST /hook?state=b`},
		"create, patch": {`POST /orders {"id":1001,"status":"new"}`, `PATCH /orders/1001 {"status":"paid"}`},
		"put, delete":   {`PUT /orders/1001/address {"town":"Ely"}`, `DELETE /orders/1001`},
	} {
		t.Run(name, func(t *testing.T) {
			twins(t, model.OutOfOrder, "in the wrong order", func(broken bool) props.Service {
				return calling(requests(calls[:]...), props.Queue{Unordered: broken})
			})
			s := calling(requests(calls[:]...), props.Queue{Unordered: true})
			s.Receivers = map[string]props.Receiver{"crm.example": {Unordered: true}}
			cleared(t, s)
		})
	}
}

func TestAnOrderThatNobodyPromisedIsNotRequired(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := calling(paidThenCancelled, props.Queue{Unordered: true})
	for _, r := range []props.Receiver{{Unordered: true}, {Versioned: true}} {
		s.Receivers = map[string]props.Receiver{"crm.example": r}
		cleared(t, s)
	}

	s.Receivers = map[string]props.Receiver{"crm.example": {Ordered: true}}
	s.Input = requests(`POST /hook {"order":1001,"status":"paid"}`, `POST /hook {"order":1002,"status":"cancelled"}`)
	s.Input[1].Key = "1002"
	cleared(t, s)

	// A message that was dead-lettered comes late, and so does its call.
	s.Input, s.Broker = paidThenCancelled, props.Queue{MaxAttempts: 1}
	cleared(t, s)

	// One subscription's call may come between two of another's, as in no serial run.
	s.Input, s.Broker = paidThenCancelled, props.Queue{}
	s.Start = func(env *props.Env) {
		for _, name := range []string{"sales", "support"} {
			env.Subscribe("orders", name, func(ctx context.Context, m model.Message) error {
				if err := callCRM(ctx, env, name+m.ID, string(m.Payload)); err != nil {
					return err
				}
				return callCRM(ctx, env, "note-"+name+m.ID, `POST /notes {"order":1001}`)
			})
		}
	}
	s.Search.Schedules = 150
	cleared(t, s)

	// The calls for one message may go out side by side.
	s.Start = subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			other := make(chan error)
			go func() { other <- callCRM(ctx, env, "note-"+m.ID, `POST /notes {"order":1001}`) }()
			return errors.Join(callCRM(ctx, env, m.ID, string(m.Payload)), <-other)
		}
	})
	cleared(t, s)
}

func TestCallsOfAnotherClientInOrder(t *testing.T) {
	sqltest.SkipUnderRace(t)
	mailing := func(unordered bool, queue props.Queue) props.Service {
		s := calling(paidThenCancelled, queue)
		s.Start = subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				return env.Call(ctx, props.Call{Name: "mail", Args: m.Payload, Key: m.ID, Unordered: unordered}, nil)
			}
		})
		return s
	}
	twins(t, model.OutOfOrder, "in the wrong order", func(broken bool) props.Service { return mailing(false, props.Queue{Unordered: broken}) })
	cleared(t, mailing(true, props.Queue{Unordered: true}))
}

// The search gives up on a generator that draws one empty input after another, and runs that.
func TestPostsInARunWithoutInput(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := calling(nil, props.Queue{})
	s.Generate = rapid.Custom(func(t *rapid.T) props.Input {
		if rapid.Uint64().Draw(t, "chance")%29 == 17 {
			return paidThenCancelled
		}
		return nil
	})
	subscribe := s.Start
	s.Start = func(env *props.Env) {
		subscribe(env)
		env.Go("register", func(ctx context.Context) error {
			for _, hook := range []string{"sales", "support"} {
				for ctx.Err() == nil && callCRM(ctx, env, hook, "POST /hooks/"+hook) != nil {
					time.Sleep(time.Second)
				}
			}
			<-ctx.Done()
			return nil
		})
	}
	cleared(t, s)
}

// Nothing in these calls names their key, and one of them names the other key.
func TestAWorkersCallBelongsToTheKeyThatCausedIt(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.OutOfOrder, "wrong order", func(broken bool) props.Service {
		s := queueing(map[bool]string{true: "failures, n", false: "n"}[broken])
		s.Input = requests(`POST /events {"type":"paid","pieces":2}`, `POST /events {"type":"cancelled"}`, `POST /events {"type":"other"}`)
		s.Input[2].Key = "2"
		return s
	})
}
