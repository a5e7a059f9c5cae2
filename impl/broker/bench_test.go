package broker_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

// A load is publishers and consumers that run flat out on one topic.
type load struct {
	batch, keys, size           int
	publishers, consumers, subs int
	stuck                       int // keys whose first message is never acked
	disk                        bool
}

// names cuts n strings of 16 bytes from one, so that the load allocates nothing.
func names(prefix string, n int) func(i int) string {
	all := make([]byte, 0, 16*n)
	for i := range n {
		all = fmt.Appendf(all, "%s%015d", prefix, i)
	}
	s := string(all)
	return func(i int) string { i %= n; return s[16*i : 16*i+16] }
}

var ids = sync.OnceValue(func() func(int) string { return names("m", 1<<19) }) // more than the dedup window

func (l load) run(b *testing.B) {
	l.publishers, l.consumers, l.subs = max(l.publishers, 1), max(l.consumers, 1), max(l.subs, 1)
	opts := broker.Options{MaxMessages: 8192 + 2*l.stuck, Lease: time.Hour}
	q := broker.New(opts)
	if l.disk {
		var err error
		q, err = broker.Open(b.TempDir(), opts)
		check(b, err)
	}
	defer q.Close()
	id, key, payload := ids(), names("k", l.keys), make([]byte, l.size)
	rounds := b.N/l.batch + 1

	var consumers []model.Consumer
	for i := range l.subs * l.consumers {
		consumers = append(consumers, subscribe(b, q, fmt.Sprint(i%l.subs)))
	}
	for i := range 2 * l.stuck {
		check(b, q.Publish(ctx, model.Message{ID: fmt.Sprint(i), Topic: "t", Key: fmt.Sprint(i % l.stuck)}))
	}
	for held := 0; held < l.stuck; {
		n, err := consumers[0].Receive(ctx, make([]model.Delivery, 256))
		check(b, err)
		held += n
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	var wg sync.WaitGroup
	var left, next atomic.Int64
	left.Store(int64(rounds * l.batch * l.subs))
	for _, c := range consumers {
		into := make([]model.Delivery, 256)
		wg.Go(func() {
			for {
				n, err := c.Receive(running, into)
				if err != nil || c.Ack(ctx, into[:n]...) != nil || left.Add(-int64(n)) == 0 {
					stop()
					return
				}
			}
		})
	}
	b.ReportAllocs()
	b.ResetTimer()
	for range l.publishers {
		wg.Go(func() {
			msgs := make([]model.Message, l.batch)
			for r := int(next.Add(1)) - 1; r < rounds; r = int(next.Add(1)) - 1 {
				for i := range msgs {
					m, n := &msgs[i], r*l.batch+i
					m.ID, m.Topic, m.Key, m.Payload = id(n), "t", key(n), payload
				}
				if q.Publish(running, msgs...) != nil {
					stop()
					return
				}
			}
		})
	}
	wg.Wait()
	b.StopTimer()
	if left.Load() != 0 {
		b.Fatalf("%d messages were not acked", left.Load())
	}
}

// BenchmarkPublishToAck times one message on its whole way.
func BenchmarkPublishToAck(b *testing.B) {
	for _, c := range []struct {
		name string
		load
	}{
		{"memory/batch=1", load{batch: 1, keys: 1024, size: 128}},
		{"memory/batch=256", load{batch: 256, keys: 1024, size: 128}},
		{"memory/keys=1", load{batch: 256, keys: 1, size: 128}},
		{"memory/keys=1M", load{batch: 256, keys: 1 << 20, size: 128}},
		{"memory/consumers=1000", load{batch: 256, keys: 1024, size: 128, consumers: 1000}},
		{"memory/publishers=1000", load{batch: 1, keys: 1, size: 128, publishers: 1000}},
		{"memory/subscriptions=100", load{batch: 256, keys: 1024, size: 128, subs: 100}},
		{"memory/stuck=100k", load{batch: 256, keys: 1024, size: 128, stuck: 100_000}},
		{"memory/size=1M", load{batch: 1, keys: 1024, size: 1 << 20}},
		{"disk/batch=1", load{batch: 1, keys: 1024, size: 128, disk: true}},
		{"disk/batch=256", load{batch: 256, keys: 1024, size: 128, disk: true}},
		{"disk/publishers=64", load{batch: 1, keys: 1024, size: 128, publishers: 64, disk: true}},
		{"disk/consumers=1000", load{batch: 256, keys: 1024, size: 128, consumers: 1000, disk: true}},
		{"disk/size=1M", load{batch: 1, keys: 1024, size: 1 << 20, disk: true}},
	} {
		b.Run(c.name, c.run)
	}
}

// BenchmarkFailing takes each of many keys through a pause, the dead-letter
// queue and a revival. The time for one key should not grow with their number.
func BenchmarkFailing(b *testing.B) {
	for _, keys := range []int{10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			name := names("k", keys)
			for b.Loop() {
				failAll(b, keys, name)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*keys), "ns/key")
		})
	}
}

func failAll(b *testing.B, keys int, name func(int) string) {
	clock := new(handClock)
	q := broker.New(broker.Options{Clock: clock, MaxAttempts: 2})
	c, into := subscribe(b, q, "s"), make([]model.Delivery, 250)
	for i := range keys {
		check(b, q.Publish(ctx, model.Message{ID: name(i), Topic: "t", Key: name(i)}))
	}
	for _, settle := range []func(context.Context, ...model.Delivery) error{c.Nack, c.Nack, c.Ack} {
		for q.Stats()[0].Dead > 0 {
			letters, err := q.DeadLetters(ctx, "s", 1)
			check(b, errors.Join(err, q.Revive(ctx, "s", letters[0].ID)))
		}
		for range keys / len(into) {
			_, err := c.Receive(ctx, into)
			check(b, errors.Join(err, settle(ctx, into...)))
		}
		clock.advance(time.Second)
	}
}
