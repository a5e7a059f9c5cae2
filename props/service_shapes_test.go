package props_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/impl/consumer"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// The tests here are about the shapes that code takes. None may hang a run,
// raise a false alarm, or hide a bug.

func allBut(f chaos.Fault) []chaos.Fault {
	return slices.Collect(chaos.AllFaults.Minus(chaos.SetOf(f)).Each())
}

// around checks a wrapper with a correct handler and with a broken one.
func around(t *testing.T, wrap func(model.Handler) model.Handler) {
	t.Helper()
	cleared(t, warehouse(func(db *sql.DB) model.Handler { return wrap(takeStockOnce(db)) }))
	caught(t, warehouse(func(db *sql.DB) model.Handler { return wrap(takeStock(db)) }), model.DuplicateEffect)
}

func TestAMutexHeldAcrossCalls(t *testing.T) {
	around(t, func(h model.Handler) model.Handler {
		var mu sync.Mutex
		return func(ctx context.Context, m model.Message) error {
			mu.Lock()
			defer mu.Unlock()
			return h(ctx, m)
		}
	})
}

// sleepy sleeps with a mutex held.
func sleepy(handler func(*sql.DB) model.Handler) props.Service {
	s := warehouse(func(db *sql.DB) model.Handler {
		var mu sync.Mutex
		return func(ctx context.Context, m model.Message) error {
			mu.Lock()
			defer mu.Unlock()
			time.Sleep(time.Millisecond)
			return handler(db)(ctx, m)
		}
	})
	s.Quiet, s.Broker.Lease = 100*time.Millisecond, 50*time.Millisecond
	return s
}

func TestSleepingWithAMutexHeld(t *testing.T) {
	cleared(t, sleepy(takeStockOnce), "waits for a mutex at service_shapes_test.go:", "one handler at a time", "(6 live)")
	s := sleepy(takeStock)
	s.Search.Script = caught(t, s, model.DuplicateEffect).Schedule
	caught(t, s, model.DuplicateEffect)
}

// Even a serial run stalls if one handler's goroutines meet at such a mutex.
func TestWhatCannotBeSimulatedRunsOnRealTime(t *testing.T) {
	s := warehouse(func(db *sql.DB) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			var mu sync.Mutex
			mu.Lock()
			time.AfterFunc(time.Millisecond, mu.Unlock)
			mu.Lock()
			defer mu.Unlock()
			return takeStockOnce(db)(ctx, m)
		}
	})
	s.Quiet, s.Broker.Lease = 100*time.Millisecond, 50*time.Millisecond
	cleared(t, s, "6 live runs", "ran live instead")
}

// A worker that is not given the handler's context can still outlast its lease.
func TestAWorkerPool(t *testing.T) {
	pooled := func(handler func(*sql.DB) model.Handler) props.Service {
		s := warehouse(func(db *sql.DB) model.Handler {
			return func(_ context.Context, m model.Message) error {
				result := make(chan error)
				go func() { result <- handler(db)(context.Background(), m) }()
				return <-result
			}
		})
		s.Search.Without = allBut(chaos.Stall)
		return s
	}
	caught(t, pooled(takeStock), model.DuplicateEffect, "stalls for longer than a lease")
	cleared(t, pooled(takeStockOnce))
}

func TestMiddlewareThatRecoversPanics(t *testing.T) {
	around(t, func(h model.Handler) model.Handler {
		return func(ctx context.Context, m model.Message) (err error) {
			defer func() {
				if p := recover(); p != nil {
					err = fmt.Errorf("%v", p)
				}
			}()
			if err := h(ctx, m); err != nil {
				panic(err)
			}
			return nil
		}
	})
}

func TestRetriesThatIgnoreTheirContext(t *testing.T) {
	for _, pause := range []time.Duration{0, time.Second} {
		around(t, func(h model.Handler) model.Handler {
			return func(_ context.Context, m model.Message) error {
				for h(context.Background(), m) != nil {
					time.Sleep(pause)
				}
				return nil
			}
		})
	}
}

func TestTimeoutsAndGoroutines(t *testing.T) {
	around(t, func(h model.Handler) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
			defer cancel()
			group, ctx := errgroup.WithContext(ctx)
			group.Go(func() error { time.Sleep(time.Second); return h(ctx, m) })
			group.Go(func() error { time.Sleep(2 * time.Second); return nil })
			return group.Wait()
		}
	})
}

func TestATickerThatIsNeverStopped(t *testing.T) {
	s := warehouse(func(db *sql.DB) model.Handler {
		go func() {
			for range time.Tick(10 * time.Second) {
				_ = db.Stats()
			}
		}()
		return takeStock(db)
	})
	caught(t, s, model.DuplicateEffect, "goroutines outlived their run")
}

// A crash runs no deferred clean-up, so a mark stays. It does no harm if it
// runs out, by the database's clock.
func TestACrashIsAFence(t *testing.T) {
	marking := func(expiry string) props.Service {
		s := warehouse(func(db *sql.DB) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				res, err := db.ExecContext(ctx, `INSERT INTO busy VALUES ($1, unixepoch()) ON CONFLICT DO UPDATE SET at = unixepoch() WHERE `+expiry, m.ID)
				if err != nil {
					return err
				}
				if n, _ := res.RowsAffected(); n == 0 {
					return errors.New("in progress")
				}
				defer func() { _, _ = db.Exec(`DELETE FROM busy WHERE id = $1`, m.ID) }()
				return takeStockOnce(db)(ctx, m)
			}
		})
		s.Database.Schema += `; CREATE TABLE busy (id PRIMARY KEY, at)`
		s.Search.Script = "crash at warehouse/1 sql 2"
		return s
	}
	caught(t, marking("false"), model.Stuck, "its last error: in progress")
	cleared(t, marking("at < unixepoch() - 40"), "revives evt-1001")

	// A mark that lasts longer than Quiet leaves the message to an operator.
	s := marking("at < unixepoch() - 600")
	caught(t, s, model.Stuck, "only if an operator waits", "Quiet: 10 * time.Minute")
	s.Quiet = 10 * time.Minute
	cleared(t, s)
}

type counters struct {
	mu sync.Mutex
	n  map[string]int
}

func TestStateThatIsNotInSQL(t *testing.T) {
	counting := func(key func(model.Message) string) props.Service {
		return props.Service{
			Start: func(env *props.Env) {
				c := props.Shared(env, "cache", func() *counters { return &counters{n: map[string]int{}} })
				env.Subscribe("orders", "stats", func(ctx context.Context, m model.Message) error {
					return env.Call(ctx, props.Call{Name: "count", Ignored: true}, func() error {
						c.mu.Lock()
						defer c.mu.Unlock()
						if key != nil {
							c.n[key(m)] = 1
						} else {
							c.n["orders"]++
						}
						return nil
					})
				})
			},
			Input: props.Messages("orders", paid("1001", "2")),
			Observe: props.Value("cache", func(c *counters) any {
				c.mu.Lock()
				defer c.mu.Unlock()
				return maps.Clone(c.n)
			}),
		}
	}
	caught(t, counting(nil), model.DuplicateEffect, "value.orders = 2, but 1")
	cleared(t, counting(func(m model.Message) string { return m.ID }))
}

// Ids kept in memory are enough for one instance that never crashes, and not for two.
func TestSeveralInstances(t *testing.T) {
	s := warehouse(func(db *sql.DB) model.Handler {
		var seen sync.Map
		return func(ctx context.Context, m model.Message) error {
			if _, again := seen.LoadOrStore(m.ID, true); again {
				return nil
			}
			return takeStock(db)(ctx, m)
		}
	})
	s.Search.Without = allBut(chaos.AckLost)
	cleared(t, s)
	s.Instances = 2
	caught(t, s, model.DuplicateEffect)
}

func TestAChainOfServices(t *testing.T) {
	chain := func(downstream func(*sql.DB) model.Handler) props.Service {
		return props.Service{
			Start: func(env *props.Env) {
				env.Subscribe("carts", "checkout", func(ctx context.Context, m model.Message) error {
					return env.Broker.Publish(ctx, model.Message{ID: "order-" + m.Key, Topic: "orders", Key: m.Key, Payload: m.Payload})
				})
			},
			Peers: []props.Peer{{
				Name: "depot", Database: props.SQL{Schema: stockSchema}, Observe: props.Tables("stock"),
				Start: func(env *props.Env) { env.Subscribe("orders", "warehouse", downstream(env.DB)) },
			}},
			Input: props.Messages("carts", paid("1001", "2")),
		}
	}
	caught(t, chain(takeStock), model.DuplicateEffect, "depot's stock (sku = mug): n = 6")
	cleared(t, chain(takeStockOnce))
}

func TestOurOwnConsumerLoopHolds(t *testing.T) {
	s := warehouse(nil)
	s.Start = func(env *props.Env) {
		handler := env.Track("warehouse", takeStockOnce(env.DB))
		env.Go("consumer", func(ctx context.Context) error {
			return consumer.Run(ctx, env.Broker, "orders", "warehouse", handler, consumer.Options{OnError: func(error) {}})
		})
	}
	s.Search.Schedules = 200
	cleared(t, s)
}
