package props_test

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func zone(offset time.Duration) *time.Location { return time.FixedZone("", int(offset.Seconds())) }

func TestAKeyMadeFromTheDateInAnotherZone(t *testing.T) {
	for _, c := range []struct {
		offset time.Duration
		layout string
	}{
		{9 * time.Hour, time.DateOnly},
		{14 * time.Hour, "2006-01"},
		{-12 * time.Hour, "2006"},
		{5*time.Hour + 45*time.Minute, "15"},
	} {
		t.Run(fmt.Sprint(c.offset, c.layout), func(t *testing.T) {
			stamp := func() string { return time.Now().In(zone(c.offset)).Format(c.layout) }
			twins(t, model.DuplicateEffect, "called POST pay.example/charges twice", func(broken bool) props.Service {
				return briefly(charging(func(m model.Message) string {
					if broken {
						m.ID += stamp()
					}
					return fmt.Sprintf("%x", sha256.Sum256([]byte(m.ID)))
				}))
			})
		})
	}
}

// The inbox is not observed. In the twin, the date is only kept beside the id.
func TestAnInboxKeyedByTheDateInAnotherZone(t *testing.T) {
	inboxKeyedByTheDate(t, func(s props.Service) props.Service { return s })
}

func inboxKeyedByTheDate(t *testing.T, on func(props.Service) props.Service) {
	twins(t, model.DuplicateEffect, "applied evt-1001 twice", func(broken bool) props.Service {
		s := warehouse(func(db *sql.DB) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				day := time.Now().In(zone(-8 * time.Hour)).Format(time.DateOnly)
				if broken {
					m.ID += day
				}
				return once(db, func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
					_, err := tx.ExecContext(ctx, `INSERT INTO sales VALUES ($1)`, day)
					return err
				})(ctx, m)
			}
		})
		s.Database.Schema += `; CREATE TABLE sales (day text)`
		s.Input, s.Observe = s.Input[:1], props.Tables("sales")
		return on(briefly(s))
	})
}

// The zone's hour turns within a quarter, and a stall mostly takes the run past that.
func TestTheHourOfAnotherZoneRaisesNoAlarm(t *testing.T) {
	turn := time.Now().Truncate(15 * time.Minute).Add(15 * time.Minute)
	theirs := zone(6*time.Hour - turn.Sub(turn.Truncate(time.Hour)))
	s := inTx(`CREATE TABLE sales (hour)`, props.Tables("sales"), func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO sales VALUES ($1)`, time.Now().In(theirs).Format("15"))
		return err
	})
	s.Input, s.Broker.Lease = s.Input[:1], 14*time.Minute
	s.Search = props.Search{Schedules: 8, Without: slices.Collect(chaos.AllFaults.Minus(chaos.SetOf(chaos.Stall)).Each())}
	s.Search.ReportOnly = true
	r := props.CheckService(t, s)
	// Three stalls or more may outlast the whole of the next hour.
	if r.Verdict != model.Held && strings.Count(r.Schedule, "stall") < 3 && r.LiveRuns == 0 {
		t.Error(r)
	}
}

// A listFeed is a Redis list of ids.
type listFeed struct {
	*redis.Client
	list string
}

func (f listFeed) Publish(ctx context.Context, m model.Message) error {
	return f.RPush(ctx, f.list, m.ID).Err()
}

func (f listFeed) Backlog(ctx context.Context) (int, error) {
	n, err := f.LLen(ctx, f.list).Result()
	return int(n), err
}

func TestADatedKeyOnRealTimeEarnsANote(t *testing.T) {
	srv := server.ForTest(t, server.Config{Kind: server.Redis})
	connect := func(url string) *redis.Client {
		options, err := redis.ParseURL(url)
		if err != nil {
			panic(err)
		}
		return redis.NewClient(options)
	}
	for _, dated := range []bool{true, false} {
		s := warehouse(nil)
		s.Input, s.Quiet, s.Search = s.Input[:1], 300*time.Millisecond, props.Search{Schedules: 1, ReportOnly: true}
		s.OwnClient = &props.OwnClient{Server: srv, Feed: func(_ context.Context, prefix string) (props.Feed, error) {
			return listFeed{connect(srv.DirectURL()), prefix + "orders"}, nil
		}}
		s.Start = func(env *props.Env) {
			env.Go("consumer", func(ctx context.Context) error {
				client, list := connect(env.BrokerURL), env.Prefix+"orders"
				defer client.Close()
				for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
					id, err := client.LIndex(ctx, list, 0).Result()
					m := model.Message{ID: id, Payload: []byte("2")}
					if dated {
						m.ID += time.Now().Format(time.DateOnly)
					}
					if err == nil && takeStockOnce(env.DB)(ctx, m) == nil && callCRM(ctx, env, m.ID, "POST /sales") == nil {
						client.LRem(ctx, list, 1, id)
					}
				}
				return nil
			})
		}
		r := props.CheckService(t, s)
		if noted := strings.Contains(r.String(), "today's date is in id of seen, key of POST crm.example:"); noted != dated || !dated && r.Verdict == model.Violated {
			t.Errorf("with the date in the keys: %v\n%s", dated, r)
		}
	}
}
