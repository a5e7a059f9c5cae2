package contract

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/internal/catalog"
	"github.com/ackward-dev/ackward/model"
)

// processes has three brokers compete, each stopping in mid-batch and starting
// again, and checks that every message takes effect in the order of its key.
func processes(r *rig) {
	const total, keys, shift = 600, 12, 90
	r.setup.Lease, r.setup.MaxAttempts = 2*time.Second, -1
	publisher := r.open()
	r.ok(r.subscribe(publisher, "t", "s").Close())
	var msgs []model.Message
	for i := range total {
		msgs = append(msgs, model.Message{ID: strconv.Itoa(i), Topic: "t", Key: strconv.Itoa(i % keys)})
	}
	r.ok(publisher.Publish(r.ctx, msgs...))

	ctx, done := context.WithCancel(r.ctx)
	defer done()
	var mu sync.Mutex
	applied := map[int]bool{}
	apply := func(d model.Delivery) {
		mu.Lock()
		defer mu.Unlock()
		i, _ := strconv.Atoi(d.ID)
		if i >= keys && !applied[i-keys] {
			r.Errorf("%d came before %d, of the same key", i, i-keys)
		}
		if applied[i] = true; len(applied) == total {
			done()
		}
	}
	life := func() error {
		b, err := r.target.Open(r.ctx, r.setup)
		if err != nil {
			return err
		}
		defer b.Close()
		c, err := b.Subscribe(r.ctx, "t", "s")
		into := make([]model.Delivery, 5)
		for handled := 0; err == nil; {
			var n int
			n, err = c.Receive(ctx, into)
			for _, d := range into[:n] {
				if handled++; handled == shift {
					return nil
				}
				apply(d)
				_ = c.Ack(ctx, d) // after a takeover it is stale
			}
		}
		return err
	}
	var workers sync.WaitGroup
	for range 3 {
		workers.Go(func() {
			for ctx.Err() == nil {
				if err := life(); err != nil && ctx.Err() == nil {
					r.Error(err)
					done()
				}
			}
		})
	}
	workers.Wait()
	if len(applied) != total {
		r.Errorf("%d of %d messages took effect", len(applied), total)
	}
}

// isolated opens a broker on a network of its own, which stall freezes until
// the test ends.
func (r *rig) isolated() (b adapter.Broker, stall func()) {
	own := *r
	own.target = start(r.T, catalog.Config{Broker: r.name, URL: r.target.Server().DirectURL()})
	b = own.open()
	return b, func() {
		ctx, heal := context.WithCancel(r.ctx)
		var stalled sync.WaitGroup
		stalled.Go(func() { _ = own.target.Chaos().Inject(ctx, chaos.NetStall, time.Hour) })
		r.Cleanup(func() {
			heal()
			stalled.Wait()
		})
		// The stall has begun once a call gets no answer.
		for i := 0; ; i++ {
			ctx, cancel := context.WithTimeout(r.ctx, 500*time.Millisecond)
			err := b.Publish(ctx, model.Message{ID: fmt.Sprint(i), Topic: "probe"})
			if cancel(); err != nil {
				return
			}
		}
	}
}

func silentProcess(r *rig) {
	r.setup.Lease = time.Second
	silent, stall := r.isolated()
	c := r.subscribe(silent, "t", "s")
	b := r.open()
	r.publish(b, "k", "a", "b")
	r.expect(c, "a")
	stall()
	r.publish(b, "k", "c")

	c = r.subscribe(b, "t", "s")
	for _, id := range []string{"a", "b", "c"} {
		d := r.receive(c)
		for ; d.ID < id; d = r.receive(c) { // a slow machine may repeat one
			_ = c.Ack(r.ctx, d)
		}
		if d.ID != id {
			r.Fatalf("received %s before %s", d.ID, id)
		}
		_ = c.Ack(r.ctx, d)
	}
}

func closeEndsCalls(r *rig) {
	r.setup.Lease = time.Second
	b, stall := r.isolated()
	c := r.subscribe(b, "t", "s")
	r.publish(b, "k", "a")
	r.expect(c, "a")
	stall()
	var calls sync.WaitGroup
	calls.Go(func() {
		if err := b.Publish(r.ctx, model.Message{ID: "b", Topic: "t"}); err == nil || errors.Is(err, context.DeadlineExceeded) {
			r.Errorf("the publish returned %v", err)
		}
	})
	calls.Go(func() {
		for into := make([]model.Delivery, 1); ; {
			if _, err := c.Receive(r.ctx, into); err != nil {
				if !errors.Is(err, model.ErrClosed) {
					r.Errorf("the receive returned %v", err)
				}
				return
			}
		}
	})
	time.Sleep(50 * time.Millisecond) // the test holds whether or not they have begun
	r.ok(b.Close())
	calls.Wait()
	if _, err := b.Subscribe(r.ctx, "t", "s"); !errors.Is(err, model.ErrClosed) {
		r.Errorf("a subscribe after Close returned %v", err)
	}
}

// fullSocket publishes more than a stalled network takes, so that writing blocks.
func fullSocket(r *rig) {
	r.setup.Lease = time.Second
	b, stall := r.isolated()
	r.subscribe(b, "t", "s")
	stall()
	ctx, cancel := context.WithTimeout(r.ctx, 500*time.Millisecond)
	defer cancel()
	var calls sync.WaitGroup
	payload := make([]byte, 900_000)
	for i := range 16 {
		calls.Go(func() {
			if err := b.Publish(ctx, model.Message{ID: fmt.Sprint(i), Topic: "t", Payload: payload}); err == nil || r.ctx.Err() != nil {
				r.Errorf("the publish returned %v, or outlasted the test", err)
			}
		})
	}
	calls.Wait()
	r.ok(b.Close())
}
