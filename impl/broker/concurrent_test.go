package broker_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/chaos/disk"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

// inBubble runs test with free goroutines on virtual time, where a missed
// wake-up is a deadlock and a leaked goroutine a panic.
func inBubble(t *testing.T, opts broker.Options, test func(*testing.T, *broker.Broker)) {
	opts.SegmentSize = 2048
	for name, open := range map[string]func(*testing.T) *broker.Broker{
		"memory": func(*testing.T) *broker.Broker { return broker.New(opts) },
		"disk":   func(t *testing.T) *broker.Broker { return openDisk(t, disk.New(), opts) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := open(t)
				test(t, b)
				check(t, b.Close())
			})
		})
	}
}

func TestCrowdKeepsOrderThroughEveryKindOfFailure(t *testing.T) {
	const keys, perKey, subs, consumers = 6, 150, 2, 5
	opts := broker.Options{MaxMessages: 16, MaxAttempts: -1, Lease: time.Second}
	inBubble(t, opts, func(t *testing.T, b *broker.Broker) {
		running, stop := context.WithCancel(ctx)
		defer stop()
		var wg sync.WaitGroup
		var applied [subs][keys]atomic.Int32
		var total atomic.Int32
		for i := range subs * consumers {
			name, rng := fmt.Sprint(i%subs), rand.New(rand.NewPCG(uint64(i), 0))
			c := subscribe(t, b, name)
			wg.Go(func() {
				for into := make([]model.Delivery, 3); ; {
					n, err := c.Receive(running, into[:1+rng.IntN(3)])
					if err != nil {
						return
					}
					switch rng.IntN(10) {
					case 0: // the lease runs out
					case 1:
						err = c.Nack(ctx, into[:n]...)
					case 2:
						_ = c.Close()
						c, err = b.Subscribe(ctx, "t", name)
					default:
						for _, d := range into[:n] {
							if !applied[i%subs][d.Payload[0]].CompareAndSwap(int32(d.Payload[1]), int32(d.Payload[1])+1) {
								t.Errorf("%s is repeated or out of order", d.ID)
							}
						}
						if err = c.Ack(ctx, into[:n]...); total.Add(int32(n)) == subs*keys*perKey {
							stop()
						}
					}
					if err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		for key := range byte(keys) {
			wg.Go(func() {
				for i := range byte(perKey) {
					m := model.Message{ID: fmt.Sprint(key, "/", i), Topic: "t", Key: fmt.Sprint(key), Payload: []byte{key, i}}
					if err := b.Publish(ctx, m, m); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
	})
}

func TestSleeperWakesForEachDeadline(t *testing.T) {
	inBubble(t, broker.Options{Lease: time.Minute, Backoff: time.Second}, func(t *testing.T, b *broker.Broker) {
		first := subscribe(t, b, "s")
		publish(t, b, "1", "2")
		held, start := expect(t, first, "1", "2"), time.Now()
		quitter := subscribe(t, b, "s")
		go poll(quitter) //nolint:errcheck // it is closed while it watches the leases
		synctest.Wait()
		woke := make(chan time.Duration)
		for range 2 {
			c := subscribe(t, b, "s")
			go func() {
				ds, _ := poll(c)
				_ = c.Ack(ctx, ds...)
				woke <- time.Since(start)
			}()
		}
		synctest.Wait()
		check(t, errors.Join(quitter.Close(), first.Nack(ctx, held[1])))
		if x, y := <-woke, <-woke; x != time.Second || y != time.Minute {
			t.Errorf("woke after %v and %v", x, y)
		}
	})
}

func TestPublisherWaitsForRoomOnItsOwnTopicOnly(t *testing.T) {
	inBubble(t, broker.Options{MaxMessages: 1}, func(t *testing.T, b *broker.Broker) {
		slow, fast := subscribe(t, b, "slow"), subscribe(t, b, "fast")
		_, err := b.Subscribe(ctx, "other", "other")
		check(t, err)
		publish(t, b, "1")
		check(t, fast.Ack(ctx, expect(t, fast, "1")...))
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		wantError(t, b.Publish(brief, messages("2")...), broker.ErrFull, context.DeadlineExceeded)

		done := make(chan error)
		go func() { done <- b.Publish(ctx, messages("2")...) }()
		synctest.Wait()
		check(t, b.Publish(ctx, model.Message{ID: "x", Topic: "other"}))
		check(t, slow.Ack(ctx, expect(t, slow, "1")...))
		check(t, <-done)
		expect(t, fast, "2")

		go func() { done <- b.Publish(ctx, messages("3")...) }()
		go func() { _, err := poll(fast); done <- err }()
		synctest.Wait()
		check(t, b.Close())
		wantError(t, <-done, model.ErrClosed)
		wantError(t, <-done, model.ErrClosed)
	})
}

func TestCloseAmongPublishersKeepsWhatItConfirmed(t *testing.T) {
	for range 20 {
		d := disk.New()
		b := openDisk(t, d, broker.Options{SegmentSize: 512})
		subscribe(t, b, "s")
		var wg sync.WaitGroup
		var confirmed atomic.Int32
		for p := range 8 {
			wg.Go(func() {
				for i := 0; ; i++ {
					if err := b.Publish(ctx, messages(fmt.Sprint(p, "/", i))...); err != nil {
						if !errors.Is(err, model.ErrClosed) {
							t.Error(err)
						}
						return
					}
					if confirmed.Add(1) == 50 {
						_ = b.Close()
					}
				}
			})
		}
		wg.Wait()
		if got := openDisk(t, d.PowerLoss(0), smallLog()).Stats()[0].Backlog; got != int(confirmed.Load()) {
			t.Fatalf("%d were confirmed, and %d kept", confirmed.Load(), got)
		}
	}
}

func TestNoAllocationPerMessage(t *testing.T) {
	b := broker.New(broker.Options{DedupWindow: 1000})
	c, id, key := subscribe(t, b, "s"), names("m", 2048), names("k", 100)
	msgs, into, n := make([]model.Message, 1), make([]model.Delivery, 1), 0
	perThousand := testing.AllocsPerRun(10, func() {
		for range 1000 {
			n++
			msgs[0] = model.Message{ID: id(n), Topic: "t", Key: key(n)}
			check(t, b.Publish(ctx, msgs...))
			_, err := c.Receive(ctx, into)
			check(t, errors.Join(err, c.Ack(ctx, into...)))
		}
	})
	if perThousand > 2 { // a pool may drop a chunk
		t.Errorf("%v allocations for 1,000 messages", perThousand)
	}
}

func TestSmallPublishPassesALargeOneThatStillWaits(t *testing.T) {
	inBubble(t, broker.Options{MaxMessages: 3}, func(t *testing.T, b *broker.Broker) {
		c := subscribe(t, b, "s")
		publish(t, b, "1", "2", "3")
		held, done := expect(t, c, "1", "2", "3"), make(chan int)
		for _, ids := range [][]string{{"4", "5", "6"}, {"7"}, {"8"}} {
			go func() {
				_ = b.Publish(ctx, messages(ids...)...)
				done <- len(ids)
			}()
			synctest.Wait()
		}
		check(t, c.Ack(ctx, held[:2]...))
		if x, y := <-done, <-done; x+y != 2 {
			t.Fatalf("publishes of %d and %d came through", x, y)
		}
		check(t, c.Ack(ctx, append(expect(t, c, "7", "8"), held[2])...))
		<-done
		expect(t, c, "4", "5", "6")
	})
}

func TestStoppedLogEndsAllWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, done := disk.New(), make(chan error)
		b := openDisk(t, d, broker.Options{MaxMessages: 1})
		c := subscribe(t, b, "s")
		publish(t, b, "1")
		expect(t, c, "1")
		d.Before = func(disk.Op) disk.Fault { return disk.Fail }
		go func() { done <- b.Publish(ctx, messages("2")...) }()
		go func() { _, err := poll(c); done <- err }()
		synctest.Wait()
		_, err := b.Subscribe(ctx, "other", "other")
		for _, err := range []error{err, <-done, <-done} {
			wantError(t, err, broker.ErrStopped)
		}
	})
}

func TestAbandonedPublishIsStillCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, slow := disk.New(), make(chan struct{})
		b := openDisk(t, d, broker.Options{})
		c := subscribe(t, b, "s")
		d.Before = func(op disk.Op) disk.Fault {
			if op.Kind == disk.Sync {
				<-slow
			}
			return disk.None
		}
		go b.Publish(ctx, messages("1")...) //nolint:errcheck // its delivery is checked
		synctest.Wait()
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if err := b.Publish(brief, messages("2")...); model.OutcomeOf(err, 0) != model.Unknown {
			t.Errorf("the outcome of %v is not unknown", err)
		}
		close(slow)
		synctest.Wait()
		expect(t, c, "1", "2")
	})
}
