package props_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func subscribing(h func(env *props.Env) model.Handler) func(*props.Env) {
	return func(env *props.Env) { env.Subscribe("orders", "warehouse", h(env)) }
}

func executing(statement string) func(*props.Env) {
	return subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, _ model.Message) error {
			_, err := env.DB.ExecContext(ctx, statement)
			return err
		}
	})
}

func TestMistakesAreNamed(t *testing.T) {
	var runs atomic.Int64
	for want, spoil := range map[string]func(*props.Service){
		"has no Input":              func(s *props.Service) { s.Input = nil },
		"would match no call":       func(s *props.Service) { s.Receivers = map[string]props.Receiver{"https://mail.example": {}} },
		"has no Start function":     func(s *props.Service) { s.Start = nil },
		"may have 64":               func(s *props.Service) { s.Input = props.Messages("orders", make([]model.Message, 65)...) },
		"may be negative":           func(s *props.Service) { s.Broker.Consumers = -1 },
		"needs a Name of its own":   func(s *props.Service) { s.Peers = []props.Peer{{Start: s.Start}} },
		"needs a Server and a Feed": func(s *props.Service) { s.OwnClient = &props.OwnClient{} },

		"call env.Subscribe in Start":                               func(s *props.Service) { s.Start = func(*props.Env) {} },
		`"order", the topic of evt-1: Start subscribes to "orders"`: func(s *props.Service) { s.Input = props.Messages("order", paid("1", "1")) },
		`nothing handles the requests for "checkout"`:               func(s *props.Service) { s.Input = props.Requests("checkout", paid("1", "1")) },
		"does not return; run its loops with env.Go":                func(s *props.Service) { s.Start = func(env *props.Env) { <-env.Context.Done() } },
		"panicked at service_mistakes_test.go:":                     func(s *props.Service) { s.Start = func(*props.Env) { panic("no config") } },
		`belongs to topic "orders"`: func(s *props.Service) {
			s.Start = func(env *props.Env) {
				env.Subscribe("orders", "warehouse", takeStock(env.DB))
				env.Subscribe("returns", "warehouse", takeStock(env.DB))
			}
		},
		"relay ends the service though nothing was made to fail: no route": func(s *props.Service) {
			s.Start = func(env *props.Env) {
				env.Subscribe("orders", "warehouse", takeStock(env.DB))
				env.Go("relay", func(context.Context) error { return errors.New("no route") })
			}
		},

		`no SQL driver is registered as "mysql"`:        func(s *props.Service) { s.Database.Driver = "mysql" },
		"takes no URL":                                  func(s *props.Service) { s.Database.URL = "postgres://localhost/shop" },
		"the schema fails on driver":                    func(s *props.Service) { s.Database.Schema = "CREATE TABEL stock" },
		"the migration fails: version 3":                func(s *props.Service) { s.Database.Migrate = func(*sql.DB) error { return errors.New("version 3") } },
		"but has no Database":                           func(s *props.Service) { s.Database = props.SQL{} },
		"stocks (1); the schema has seen, stock":        func(s *props.Service) { s.Observe = props.Tables("stocks") },
		"name the tables that matter with props.Tables": func(s *props.Service) { s.Observe = nil },
		"Start does not create it with props.Shared":    func(s *props.Service) { s.Observe = props.Value("cache", func(v int) any { return v }) },
		"no such table: stok":                           func(s *props.Service) { s.Start = executing("UPDATE stok SET n = 1") },
		"changes nothing that is observed":              func(s *props.Service) { s.Start = executing("UPDATE stock SET n = 1 WHERE sku = 'cup'") },
		"a message needs an id and a topic": func(s *props.Service) {
			s.Start = subscribing(func(env *props.Env) model.Handler {
				return func(ctx context.Context, _ model.Message) error {
					return env.Broker.Publish(ctx, model.Message{Topic: "picks"})
				}
			})
		},
		"two runs without faults end differently": func(s *props.Service) {
			s.Start = subscribing(func(env *props.Env) model.Handler {
				rows := runs.Add(1) // a variable that outlives the run
				return func(ctx context.Context, m model.Message) error {
					_, err := env.DB.ExecContext(ctx, `INSERT INTO stock SELECT $1 || key, 1 FROM json_each('[0,0,0,0,0,0,0,0]') WHERE key < $2`, m.ID, rows)
					return err
				}
			})
		},
		"never came up": func(s *props.Service) { s.Search.Script = "ack-lost at storehouse/1 ack 1" },
	} {
		t.Run(want, func(t *testing.T) {
			s := warehouse(takeStockOnce)
			spoil(&s)
			s.Search.ReportOnly, s.Search.Schedules = true, 20
			if r := says(t, props.CheckService(t, s), want); r.Verdict != model.Inconclusive {
				t.Errorf("the verdict is %v", r.Verdict)
			}
		})
	}
}

func TestAHandlerThatBlocksForEverIsStuck(t *testing.T) {
	s := warehouse(func(*sql.DB) model.Handler {
		return func(ctx context.Context, _ model.Message) error {
			<-ctx.Done()
			return nil
		}
	})
	caught(t, s, model.Stuck, "the handler of evt-1001 in warehouse does not return", "at service_mistakes_test.go:", "needs no fault")
}

func TestWhatWasNotTestedIsSaid(t *testing.T) {
	s := warehouse(nil)
	s.Start = func(env *props.Env) {
		env.Subscribe("returns", "refunds", takeStock(env.DB))
		env.Subscribe("orders", "warehouse", func(ctx context.Context, m model.Message) error {
			if m.Key == "1002" {
				return errors.New("unknown order")
			}
			return takeStockOnce(env.DB)(ctx, m)
		})
	}
	cleared(t, s, `subscription "refunds" was not tested`, "evt-1002 in warehouse fails even without faults: unknown order")
}

// Each of these would otherwise hold, and none should.
func TestMistakesThatHideABug(t *testing.T) {
	misspelt := charging(func(m model.Message) string { return m.ID })
	misspelt.Receivers = map[string]props.Receiver{"pay.exmaple": {IgnoresKeys: true}}

	var seen sync.Map
	remembers := warehouse(func(db *sql.DB) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			if _, again := seen.LoadOrStore(m.ID, true); again {
				return nil
			}
			return takeStock(db)(ctx, m)
		}
	})

	var total atomic.Int64
	counts := warehouse(func(db *sql.DB) model.Handler {
		return func(ctx context.Context, _ model.Message) error {
			_, err := db.ExecContext(ctx, `UPDATE stock SET n = $1`, total.Add(1))
			return err
		}
	})

	for cause, s := range map[string]props.Service{
		"not called without faults: pay.exmaple": misspelt,
		"create it in Start":                     remembers,
		"would be left out as generated":         counts,
	} {
		s.Search.ReportOnly, s.Search.Schedules = true, 60
		says(t, props.CheckService(t, s), "inconclusive", cause)
	}
}

func TestAMessageHandledTwiceToNoEffectIsLost(t *testing.T) {
	s := warehouse(func(db *sql.DB) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			_ = takeStockOnce(db)(ctx, m)
			return nil
		}
	})
	s.Input = props.Messages("orders", paid("1001", "2"))
	s.Search.Script = "connection-broken at warehouse/1 sql 2\nack-lost at warehouse/1 ack 1\nconnection-broken at warehouse/2 sql 2"
	caught(t, s, model.Lost, "its effect is missing")
}
