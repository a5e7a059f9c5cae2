package service

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A loop is a consumer loop that the service wrote itself.
type loop struct {
	consumer model.Consumer
	env      *props.Env
	apply    model.Handler
	held     *basket // received and not yet committed
}

const all = math.MaxInt

// ownLoop is billing with a consumer loop of its own. An error restarts it.
func ownLoop(run func(context.Context, loop) error) props.Service { return renewing(all, run) }

// renewing is ownLoop that renews the leases of the n oldest messages in hand.
func renewing(n int, run func(context.Context, loop) error) props.Service {
	return billing("", func(env *props.Env) {
		c, err := env.Broker.Subscribe(env.Context, "payments", "billing")
		if err != nil {
			panic(err)
		}
		l := loop{c, env, env.Track("billing", creditOnce(env.DB)), new(basket)}
		// The loop may go on working after a stop, and needs its leases until it returns.
		working, finished := context.WithCancel(context.WithoutCancel(env.Context))
		env.Go("loop", func(ctx context.Context) error {
			defer finished()
			defer c.Close()
			return run(ctx, l)
		})
		env.Go("renewal", func(context.Context) error {
			for leases := c.(model.Extender); sleep(working, leases.Lease()/4, nil); {
				if ds := l.held.first(n); len(ds) > 0 {
					_ = leases.Extend(working, ds...) // there is time for another try
				}
			}
			return nil
		})
	})
}

func (l loop) receive(ctx context.Context, n int) ([]model.Delivery, error) {
	batch := make([]model.Delivery, n)
	got, err := l.consumer.Receive(ctx, batch)
	l.held.put(batch[:got]...)
	return batch[:got], err
}

// each receives up to n messages at a time and passes them to do, until an error.
func (l loop) each(ctx context.Context, n int, do func([]model.Delivery) error) error {
	for {
		batch, err := l.receive(ctx, n)
		if err == nil {
			err = do(batch)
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
		_ = l.consumer.Ack(ctx, ds...)
		l.held.remove(ds)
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

func (b *basket) first(n int) []model.Delivery {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.all[:min(n, len(b.all))])
}

func (b *basket) remove(ds []model.Delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, gone := range ds {
		b.all = slices.DeleteFunc(b.all, func(d model.Delivery) bool { return d.Receipt == gone.Receipt })
	}
}
