package props_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func TestHeadersAreDeliveredAndCompared(t *testing.T) {
	sqltest.SkipUnderRace(t)
	forwarding := func(broken bool) props.Service {
		s := oneOrder(subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				headers := map[string]string{"tenant": m.Headers["tenant"], "trace": uuid.New().String()}
				m.Headers["tenant"] = "changed by the handler"
				if _, err := env.DB.ExecContext(ctx, `SELECT 1`); err != nil && broken {
					delete(headers, "tenant")
				}
				return env.Broker.Publish(ctx, model.Message{ID: "pick", Topic: "picks", Headers: headers})
			}
		}))
		s.Input[0].Headers = map[string]string{"tenant": "acme"}
		return s
	}
	s := forwarding(true)
	r := caught(t, s, model.WrongState, "headers.tenant = nothing, but acme", "publishes evt-1001: tenant = acme")
	s.Input[0].Headers, s.Search.Script = map[string]string{"tenant": "other"}, r.Schedule
	caught(t, s, model.WrongState, "but acme")
	cleared(t, forwarding(false), "picks.headers.trace")

	s.Input[0].Headers, s.Search.Script = map[string]string{"Ackward-Id": "7"}, ""
	undecided(t, s, "item 1 of the input would be refused", "reserved")
}

// A batch that is sent again in part has the ids of two attempts in it.
func TestAnIDThatOneAttemptsMessagesShare(t *testing.T) {
	sqltest.SkipUnderRace(t)
	sharing := func(header string) props.Service {
		return oneOrder(subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, _ model.Message) error {
				headers := map[string]string{header: uuid.New().String()}
				return env.Broker.Publish(ctx, model.Message{ID: "pick", Topic: "work", Headers: headers}, model.Message{ID: "pack", Topic: "work", Headers: headers})
			}
		}))
	}
	cleared(t, sharing("Traceparent"))
	s := sharing("correlation")
	caught(t, s, model.WrongState, "generated ids link other records", `Ignore: []string{"work.headers.correlation"}`)
	s.Ignore = []string{"work.headers.correlation"}
	cleared(t, s)
}

func TestARequestHasItsItemsHeaders(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := withNotes(nil)
	s.Input = props.Requests("POST /hook", model.Message{Headers: map[string]string{"X-Signature": "good"}})
	s.Start = func(env *props.Env) {
		env.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Signature") != "good" || note(env, "signed") != nil {
				w.WriteHeader(http.StatusBadRequest)
			}
		}))
	}
	cleared(t, s)
}

// A reminder falls due long after Quiet, and must neither come sooner nor hold up its key.
func TestADelayedMessageIsWaitedFor(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.DuplicateEffect, "with a delay of 72h0m0s", func(broken bool) props.Service {
		s := oneOrder(func(env *props.Env) {
			take := takeStockOnce(env.DB)
			if broken {
				take = takeStock(env.DB)
			}
			env.Subscribe("orders", "planner", func(ctx context.Context, m model.Message) error {
				due, _ := time.Now().Add(72 * time.Hour).MarshalText()
				m.Topic, m.Headers = "later", map[string]string{"due": string(due)}
				return env.Broker.(model.Delayer).PublishAfter(ctx, 72*time.Hour, m)
			})
			env.Subscribe("later", "warehouse", func(ctx context.Context, m model.Message) error {
				if due, _ := time.Parse(time.RFC3339Nano, m.Headers["due"]); time.Now().Before(due) {
					return errors.New("too early")
				}
				return take(ctx, m)
			})
		})
		return briefly(s)
	})
}

// The release wrote these, for the services that the names of the files stand for.
func TestSchedulesOfTheFirstReleaseReplay(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for name, s := range map[string]props.Service{
		"lost-ack": warehouse(takeStock),
		"alone":    sleepy(takeStock),
		"midnight": charging(func(m model.Message) string { return m.ID + time.Now().Format(time.DateOnly) }),
	} {
		text, err := os.ReadFile(filepath.Join("testdata", "v1", name+".schedule"))
		if err != nil {
			t.Fatal(err)
		}
		s.Search.Script = string(text)
		caught(t, s, model.DuplicateEffect)
	}
}
