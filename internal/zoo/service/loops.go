package service

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A loop is a consumer loop that the service wrote itself.
type loop struct {
	model.Consumer
	env   *props.Env
	apply model.Handler
}

// ownLoop is billing with a consumer loop of its own. An error restarts it.
func ownLoop(run func(context.Context, loop) error) props.Service {
	return billing("", func(env *props.Env) {
		c, err := env.Broker.Subscribe(env.Context, "payments", "billing")
		if err != nil {
			panic(err)
		}
		l := loop{c, env, env.Track("billing", creditOnce(env.DB))}
		env.Go("loop", func(ctx context.Context) error {
			defer c.Close()
			return run(ctx, l)
		})
	})
}

// each receives up to n messages at a time and passes them to do, until an error.
func (l loop) each(ctx context.Context, n int, do func([]model.Delivery) error) error {
	for {
		batch := make([]model.Delivery, n)
		got, err := l.Receive(ctx, batch)
		if err == nil {
			err = do(batch[:got])
		}
		if err != nil {
			return err
		}
	}
}

// insist applies d until that works or ctx ends.
func (l loop) insist(ctx context.Context, d model.Delivery) error {
	return persist(ctx, func() error { return l.apply(ctx, d.Message) })
}

// commit acks. If that fails, the messages come again.
func (l loop) commit(ctx context.Context, ds ...model.Delivery) {
	if len(ds) > 0 {
		_ = l.Ack(ctx, ds...)
	}
}

// A basket holds deliveries for another goroutine.
type basket struct {
	mu  sync.Mutex
	all []model.Delivery
}

func (b *basket) put(ds ...model.Delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.all = append(b.all, ds...)
}

func (b *basket) take() []model.Delivery {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := b.all
	b.all = nil
	return all
}

// CommitsWhatWasPolled commits on a timer. The twin commits only what it has handled.
func CommitsWhatWasPolled(broken bool) props.Service {
	return ownLoop(func(ctx context.Context, l loop) error {
		var ready basket
		go func() {
			for sleep(ctx, 500*time.Millisecond, nil) {
				l.commit(ctx, ready.take()...)
			}
		}()
		return l.each(ctx, 1, func(ds []model.Delivery) error {
			if broken {
				ready.put(ds...)
			}
			err := l.insist(ctx, ds[0])
			if err == nil && !broken {
				ready.put(ds...)
			}
			return err
		})
	})
}

// CommitsPastRunning handles a batch side by side. Like an offset, a commit
// covers all that came before. The twin commits only what has no gap before it.
func CommitsPastRunning(broken bool) props.Service {
	return ownLoop(func(ctx context.Context, l loop) error {
		return l.each(ctx, 4, func(batch []model.Delivery) error {
			finished := make(chan int, len(batch))
			for i, d := range batch {
				go func() {
					if l.insist(ctx, d) == nil {
						finished <- i
					}
				}()
			}
			done := make([]bool, len(batch)+1)
			for committed := 0; committed < len(batch); {
				select {
				case i := <-finished:
					done[i] = true
					offset := slices.Index(done, false)
					if broken {
						offset = max(committed, i+1)
					}
					l.commit(ctx, batch[committed:offset]...)
					committed = offset
				case <-ctx.Done():
					return nil
				}
			}
			return nil
		})
	})
}

// NoFlushOnStop writes in batches of three, or after a second. When it is
// stopped it commits its position, and the twin writes the short batch first.
func NoFlushOnStop(broken bool) props.Service {
	return ownLoop(func(ctx context.Context, l loop) error {
		var batch []model.Delivery
		flush := func(ctx context.Context) error {
			for _, d := range batch {
				if err := l.apply(ctx, d.Message); err != nil {
					return err
				}
			}
			return nil
		}
		for ctx.Err() == nil {
			wait, cancel := context.WithCancel(ctx)
			if len(batch) > 0 {
				timer := time.AfterFunc(time.Second, cancel)
				defer timer.Stop()
			}
			into := make([]model.Delivery, 3-len(batch))
			n, err := l.Receive(wait, into)
			cancel()
			batch = append(batch, into[:n]...)
			if (err != nil || len(batch) == 3) && ctx.Err() == nil {
				if flush(ctx) == nil {
					l.commit(ctx, batch...)
				}
				batch = nil
			}
		}
		last := context.WithoutCancel(ctx)
		if broken || flush(last) == nil {
			l.commit(last, batch...)
		}
		return nil
	})
}

// parking is a loop that tries each message three times and then calls giveUp,
// which reports whether to ack it.
func parking(giveUp func(context.Context, loop, model.Message) bool) props.Service {
	s := ownLoop(func(ctx context.Context, l loop) error {
		return l.each(ctx, 1, func(ds []model.Delivery) error {
			m, err := ds[0].Message, errors.ErrUnsupported
			for try := 0; try < 3 && err != nil && m.Key != "x"; try++ {
				if try > 0 {
					sleep(ctx, time.Second, nil)
				}
				err = l.apply(ctx, m)
			}
			if err == nil || giveUp(ctx, l, m) {
				l.commit(context.WithoutCancel(ctx), ds...)
			}
			return nil
		})
	})
	s.Broker.DeadLetterTopic = "parked"
	return s
}

func (l loop) park(ctx context.Context, m model.Message) error {
	m.Topic = "parked"
	return l.env.Broker.Publish(context.WithoutCancel(ctx), m)
}

// IgnoresParkingError acks a message that it could not dead-letter. Its input
// has a payment to an account that it does not support.
func IgnoresParkingError(broken bool) props.Service {
	s := parking(func(ctx context.Context, l loop, m model.Message) bool {
		return ctx.Err() == nil && (l.park(ctx, m) == nil || broken)
	})
	s.Input = props.Messages("payments", events("x1", "a1")...)
	return s
}

// ShutdownIsFailure dead-letters a message whose handler was cancelled by a stop.
func ShutdownIsFailure(broken bool) props.Service {
	return parking(func(ctx context.Context, l loop, m model.Message) bool {
		return (broken || ctx.Err() == nil) && l.park(ctx, m) == nil
	})
}

// PrefetchRunsOut fetches ahead of its one worker, and renews the lease of the
// message at work. The twin renews those that wait as well.
func PrefetchRunsOut(broken bool) props.Service {
	return ownLoop(func(ctx context.Context, l loop) error {
		leases := l.Consumer.(model.Extender)
		var mu sync.Mutex
		var line []model.Delivery // the first is at work
		front := func(n int) []model.Delivery {
			mu.Lock()
			defer mu.Unlock()
			return slices.Clone(line[:min(n, len(line))])
		}
		fetched := newBell()
		go func() {
			renewed := 1 << 10
			if broken {
				renewed = 1
			}
			for sleep(ctx, leases.Lease()/3, nil) {
				if ds := front(renewed); len(ds) > 0 {
					_ = leases.Extend(ctx, ds...)
				}
			}
		}()
		go func() {
			for sleep(ctx, time.Hour, fetched) {
				for ds := front(1); len(ds) > 0 && l.insist(ctx, ds[0]) == nil; ds = front(1) {
					l.commit(ctx, ds...)
					mu.Lock()
					line = line[1:]
					mu.Unlock()
				}
			}
		}()
		return l.each(ctx, 4, func(ds []model.Delivery) error {
			mu.Lock()
			defer mu.Unlock()
			line = append(line, ds...)
			fetched.ring()
			return nil
		})
	})
}
