package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A remote is the state of another server, which outlives the service's crashes.
type remote[T any] struct {
	mu    sync.Mutex
	state T
}

func remoteOf[T any](env *props.Env, name string) *remote[T] {
	return props.Shared(env, name, func() *remote[T] { return new(remote[T]) })
}

func (r *remote[T]) with(f func(*T)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f(&r.state)
}

// callRemote has the server of that name run f on its state.
func callRemote[T any](ctx context.Context, env *props.Env, name string, f func(*T)) error {
	r := remoteOf[T](env, name)
	return env.Call(ctx, props.Call{Name: "call the " + name, Ignored: true}, func() error {
		r.with(f)
		return nil
	})
}

// observeRemote observes what view makes of a server's state.
func observeRemote[T any](name string, view func(T) any) props.Observations {
	return props.Value(name, func(r *remote[T]) (seen any) {
		r.with(func(state *T) { seen = view(*state) })
		return seen
	})
}

// A hold is stock that one attempt has set aside for an order.
type hold struct{ order, attempt string }

// LateCompensation holds stock and then books the order. If that fails it
// releases the hold, or leaves that to the background; a new attempt calls off
// what is still waiting there. The background releases by order, and the
// twin's by attempt.
func LateCompensation(broken bool) props.Service {
	s := twoKeys(keepsOrders(func(env *props.Env) model.Handler {
		release := func(ctx context.Context, h hold, anyAttempt bool) error {
			return callRemote(ctx, env, "warehouse", func(holds *[]hold) {
				*holds = slices.DeleteFunc(*holds, func(other hold) bool { return other == h || anyAttempt && other.order == h.order })
			})
		}
		var owed sync.Map
		b := newBell()
		poll(env, "compensator", b, func(ctx context.Context) error {
			for _, key := range []string{"a", "b"} {
				if h, ok := owed.Load(key); ok && release(ctx, h.(hold), broken) == nil {
					owed.CompareAndDelete(key, h)
				}
			}
			return nil
		})
		return func(ctx context.Context, m model.Message) error {
			owed.Delete(m.Key)
			h := hold{m.ID, uuid.New().String()}
			if err := callRemote(ctx, env, "warehouse", func(holds *[]hold) { *holds = append(*holds, h) }); err != nil {
				return err
			}
			err := exec(ctx, env.DB, addOrder, m.ID)
			if err != nil && release(context.WithoutCancel(ctx), h, false) != nil {
				owed.Store(m.Key, h)
				b.ring()
			}
			return err
		}
	}))
	// A spare hold only runs out in time, so what counts is that each order has one.
	s.Observe = append(s.Observe, observeRemote("warehouse", func(holds []hold) any {
		held := map[string]bool{}
		for _, h := range holds {
			held[h.order] = true
		}
		return held
	})...)
	return s
}

// A breaker opens after failures in a row. After a rest it admits a few probes
// at a time, and closes when one succeeds.
type breaker struct {
	mu               sync.Mutex
	failures, probes int
	restsUntil       time.Time
}

const (
	breakerFailures = 3
	breakerProbes   = 2
	breakerRest     = 5 * time.Second
)

func (b *breaker) admit() (probe bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures < breakerFailures {
		return false, nil
	}
	if time.Now().Before(b.restsUntil) || b.probes >= breakerProbes {
		return false, errors.New("the circuit is open")
	}
	b.probes++
	return true, nil
}

func (b *breaker) report(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		b.failures = 0
	} else {
		b.failures, b.restsUntil = b.failures+1, time.Now().Add(breakerRest)
	}
}

func (b *breaker) returnPermit() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.probes--
}

// LeaksProbes sends receipts through a circuit breaker. A cancelled call says
// nothing of the mailer, so it is not reported. The twin returns its permit.
func LeaksProbes(broken bool) props.Service {
	return props.Service{
		Input: props.Messages("payments", events("a1", "b1", "c1")...),
		Start: func(env *props.Env) {
			var b breaker
			var deliveries atomic.Int64
			env.Subscribe("payments", "receipts", func(ctx context.Context, m model.Message) error {
				// Handlers that woke together would race for a permit, unseen by the schedule.
				jitter := time.Duration(deliveries.Add(1)) * time.Millisecond
				probe, err := b.admit()
				for ; err != nil; probe, err = b.admit() {
					if !sleep(ctx, time.Second+jitter, nil) {
						return err
					}
				}
				err = env.Call(ctx, props.Call{Name: "send the receipt", Args: m.ID, Key: m.ID}, nil)
				cancelled := ctx.Err() != nil
				if !cancelled {
					b.report(err)
				}
				if probe && (!cancelled || !broken) {
					b.returnPermit()
				}
				return err
			})
		},
	}
}

// A cached total only grows, and so is its own version.
type cached struct {
	total   int
	present bool
	// orders is for the observer alone, which cannot ask the database.
	orders []string
}

// EvictsVersion books an order and puts the new total in a cache, which takes
// nothing older than it has. If that fails it evicts the entry, and does so
// again a little later, as best it can, in case a slow writer has filled it.
// The twin leaves a tombstone with the version, and nacks if it has none.
func EvictsVersion(broken bool) props.Service {
	s := twoKeys(keepsOrders(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			if err := exec(ctx, env.DB, addOrder, m.ID); err != nil {
				return err
			}
			remoteOf[cached](env, "cache").with(func(c *cached) {
				if !slices.Contains(c.orders, m.ID) {
					c.orders = append(c.orders, m.ID)
				}
			})
			var total int
			set := func(c *cached) {
				if total >= c.total {
					c.total, c.present = total, true
				}
			}
			err := env.DB.QueryRowContext(ctx, `SELECT count(*) FROM orders`).Scan(&total)
			if err == nil && callRemote(ctx, env, "cache", set) == nil {
				return nil
			}
			if err != nil && !broken {
				return err
			}
			evict := func(c *cached) {
				if c.total, c.present = max(total, c.total), false; broken {
					c.total = 0
				}
			}
			err = callRemote(ctx, env, "cache", evict)
			if err == nil && sleep(ctx, 5*time.Second, nil) {
				_ = callRemote(ctx, env, "cache", evict)
			}
			return err
		}
	}))
	// A reader that misses asks the database, so only a stale entry does harm.
	s.Observe = append(s.Observe, observeRemote("cache", func(c cached) any {
		if c.present && c.total != len(c.orders) {
			return fmt.Sprint("stale at ", c.total)
		}
		return "current or absent"
	})...)
	return s
}
