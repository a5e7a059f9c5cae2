package props_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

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

func callCRM(ctx context.Context, env *props.Env, id, call string) error {
	parts := strings.SplitN(call+" ", " ", 3)
	req, _ := http.NewRequestWithContext(ctx, parts[0], "https://crm.example"+parts[1], strings.NewReader(strings.TrimSpace(parts[2])))
	req.Header.Set("Idempotency-Key", id)
	return send(env, req)
}

// calling makes each message's call from its handler.
func calling(in props.Input, queue props.Queue) props.Service {
	return briefly(props.Service{Input: in, Broker: queue, Start: subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error { return callCRM(ctx, env, m.ID, string(m.Payload)) }
	})})
}

// queueing keeps the calls in a table, and has a worker make the first in the given order.
func queueing(orderBy string) props.Service {
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE jobs (n INTEGER PRIMARY KEY, id UNIQUE, call, failures DEFAULT 0, sent DEFAULT 0)`},
		Input:    paidThenCancelled,
		Observe:  props.Query(`SELECT id, sent FROM jobs`),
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
	caught(t, queueing("failures, n"), model.OutOfOrder, "two calls for key 1001 reached their receiver in the wrong order",
		"type = cancelled)\n  came before POST crm.example/events (order = 1001, type = paid)", "Receiver.Unordered")
	cleared(t, queueing("n"))
}

// The runs without faults have this bug too, unless the worker runs after each message.
func TestTheNewestPostGoesFirst(t *testing.T) {
	caught(t, queueing("n DESC"), model.OutOfOrder, "in the wrong order")
}

const orderNote = "the calls for one key change places"

func TestPostsThatSayTheirOrderMatters(t *testing.T) {
	for name, calls := range map[string][2]string{
		"a state":         {`POST /hook {"status":"paid","event_id":"a1"}`, `POST /hook {"status":"shipped","event_id":"b2"}`},
		"a bare word":     {`POST /hook paid`, `POST /hook cancelled`},
		"a query":         {`POST /hook?order=1001&state=paid`, `POST /hook?order=1001&state=shipped`},
		"a verb":          {`POST /orders/1001/pay {"amount":20}`, `POST /orders/1001/cancel`},
		"a refund":        {`POST /charges {"order":1001,"amount":20}`, `POST /refunds {"order":1001,"amount":5}`},
		"create, delete":  {`POST /orders {"id":1001}`, `DELETE /orders/1001`},
		"pay, delete":     {`POST /orders/1001/pay {}`, `DELETE /orders/1001`},
		"a part, delete":  {`PUT /orders/1001/address {"town":"Ely"}`, `DELETE /orders/1001`},
		"add, remove":     {`POST /orders/1001/items {"sku":"mug"}`, `DELETE /orders/1001/items/mug`},
		"lock, unlock":    {`POST /users/1001/lock`, `POST /users/1001/unlock`},
		"enable, disable": {`PUT /users/1001/enable`, `PUT /users/1001/disable`},
		"put, cancel":     {`PUT /orders/1001 {"sku":"mug"}`, `POST /orders/1001/cancel`},
		"cancel, restore": {`POST /hook {"type":"OrderCancelled"}`, `POST /hook {"type":"OrderRestored"}`},
	} {
		t.Run(name, func(t *testing.T) {
			twins(t, model.OutOfOrder, "in the wrong order", func(broken bool) props.Service {
				return calling(requests(calls[:]...), props.Queue{Unordered: broken})
			})
		})
	}
}

func TestPostsThatMayChangePlacesEarnOnlyANote(t *testing.T) {
	for name, calls := range map[string][2]string{
		"two top-ups":     {`POST /credits {"account":1001,"amount":5}`, `POST /credits {"account":1001,"amount":7}`},
		"two lines":       {`POST /lines {"line":1,"status":"picked"}`, `POST /lines {"line":2,"status":"cancelled"}`},
		"two payments":    {`POST /payments/1/status {"status":"failed"}`, `POST /payments/2/status {"status":"paid"}`},
		"a version":       {`POST /hook {"status":"paid","version":1}`, `POST /hook {"status":"cancelled","version":2}`},
		"two hooks":       {`POST /hooks/sales {"type":"paid"}`, `POST /hooks/support {"type":"cancelled"}`},
		"other matter":    {`POST /emails {"to":"ann"}`, `POST /refunds {"order":1001}`},
		"a cart":          {`POST /receipts/1001`, `DELETE /carts/1001`},
		"another item":    {`POST /orders/1001/items {"sku":"mug"}`, `DELETE /orders/1001/items/cup`},
		"create, patch":   {`POST /orders {"id":1001,"status":"new"}`, `PATCH /orders/1001 {"status":"paid"}`},
		"post, patch":     {`POST /orders/1001 {"sku":"mug","n":1}`, `PATCH /orders/1001 {"n":2}`},
		"create, put":     {`POST /orders {"id":1001}`, `PUT /orders/1001 {"status":"paid"}`},
		"a badge":         {`POST /events {"type":"level_done"}`, `POST /events {"type":"badge_unlocked"}`},
		"a setting":       {`PUT /users/1001/email {"to":"ann"}`, `PUT /users/1001/disabled {"on":true}`},
		"a part, refund":  {`PUT /orders/1001/note {"text":"hi"}`, `POST /orders/1001/refund`},
		"a patch, refund": {`PATCH /orders/1001 {"note":"hi"}`, `POST /orders/1001/refunds`},
		"a filter":        {`PUT /users/1001/email {"to":"ann"}`, `DELETE /users/1001?field=phone`},
		"a lock":          {`POST /orders/1001/notes`, `DELETE /orders/1001/lock`},
	} {
		t.Run(name, func(t *testing.T) {
			s := calling(requests(calls[:]...), props.Queue{Unordered: true})
			cleared(t, s, orderNote, "Receiver.Unordered")
			s.Receivers = map[string]props.Receiver{"crm.example": {Ordered: true}}
			caught(t, s, model.OutOfOrder, "in the wrong order")
		})
	}
}

func TestAnOrderThatNobodyPromisedIsNotRequired(t *testing.T) {
	silent := func(s props.Service) {
		t.Helper()
		if r := props.CheckService(t, s); strings.Contains(r.String(), orderNote) {
			t.Errorf("the report speaks of order:\n%s", r)
		}
	}
	s := calling(paidThenCancelled, props.Queue{Unordered: true})
	for _, r := range []props.Receiver{{Unordered: true}, {Versioned: true}} {
		s.Receivers = map[string]props.Receiver{"crm.example": r}
		silent(s)
	}

	s.Receivers = map[string]props.Receiver{"crm.example": {Ordered: true}}
	s.Input = requests(`POST /hook {"order":1001,"status":"paid"}`, `POST /hook {"order":1002,"status":"cancelled"}`)
	s.Input[1].Key = "1002"
	silent(s)

	// A message that was dead-lettered comes late, and so does its call.
	s.Input, s.Broker = paidThenCancelled, props.Queue{MaxAttempts: 1}
	silent(s)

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
	mailing := func(ordered bool, queue props.Queue) props.Service {
		s := calling(paidThenCancelled, queue)
		s.Start = subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				return env.Call(ctx, props.Call{Name: "mail", Args: m.Payload, Key: m.ID, Ordered: ordered}, nil)
			}
		})
		return s
	}
	twins(t, model.OutOfOrder, "in the wrong order", func(broken bool) props.Service { return mailing(true, props.Queue{Unordered: broken}) })
	cleared(t, mailing(false, props.Queue{Unordered: true}), orderNote)
}

// The search gives up on a generator that draws one empty input after another, and runs that.
func TestPostsInARunWithoutInput(t *testing.T) {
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
