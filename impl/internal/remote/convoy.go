package remote

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A publish of at least this many messages or bytes gains little from company.
const (
	aloneCount = 64
	aloneBytes = 64 << 10
)

// A convoy is the small publishes to one topic that arrived while the one
// before was under way. They share a request, a sync and an outcome.
type convoy struct {
	ctx    context.Context // ends when nobody waits for it any more
	cancel context.CancelFunc
	msgs   []model.Message
	bytes  int
	riders int
	done   chan struct{}
	err    error // set before done is closed
}

// A depot holds the convoys that wait. A topic is in it while one is under way.
type depot struct {
	mu       sync.Mutex
	waiting  map[string][]*convoy
	lastSize int // of a convoy, as a guess at the next
}

// send publishes a batch of one topic, whose messages have size bytes.
func (b *Broker) send(ctx context.Context, delay time.Duration, batch []model.Message, size int) error {
	if delay > 0 {
		return b.sendDelayed(ctx, delay, slices.Clone(batch))
	}
	if direct, ok := b.driver.(Direct); ok && ctx.Err() == nil {
		if err := b.sendDirect(ctx, direct, batch); !errors.Is(err, ErrNotConnected) {
			return err
		}
	}
	topic := batch[0].Topic
	if b.depot == nil || len(batch) >= aloneCount || size >= aloneBytes || ctx.Err() != nil {
		return b.sendNow(ctx, slices.Clone(batch)) // the call may outlast its caller
	}
	c, first := b.board(batch, size)
	if first && !b.start(b.life, func() { b.dispatch(topic) }) {
		b.dispatch(topic) // which refuses them all
	}
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		b.depot.mu.Lock()
		defer b.depot.mu.Unlock()
		if c.riders--; c.riders == 0 {
			c.cancel()
		}
		return unanswered(ctx)
	}
}

func (b *Broker) sendNow(ctx context.Context, batch []model.Message) error {
	topic := batch[0].Topic
	defer b.herald.spread(topic)
	return b.call(ctx, func(ctx context.Context) error { return b.driver.Publish(ctx, topic, batch) })
}

func (b *Broker) sendDelayed(ctx context.Context, delay time.Duration, batch []model.Message) error {
	topic := batch[0].Topic
	defer b.herald.spread(topic) // so that idle consumers learn when it falls due
	return b.call(ctx, func(ctx context.Context) error { return b.driver.(Delayer).PublishAfter(ctx, topic, delay, batch) })
}

// board adds batch to a convoy, and reports whether its topic was idle.
func (b *Broker) board(batch []model.Message, size int) (c *convoy, first bool) {
	d, topic := b.depot, batch[0].Topic
	d.mu.Lock()
	defer d.mu.Unlock()
	queue, busy := d.waiting[topic]
	if len(queue) > 0 {
		c = queue[len(queue)-1]
	}
	if c == nil || c.ctx.Err() != nil || len(c.msgs)+len(batch) > MaxBatch || c.bytes+size > maxBatchBytes {
		c = &convoy{done: make(chan struct{}), msgs: make([]model.Message, 0, d.lastSize)}
		c.ctx, c.cancel = context.WithTimeout(b.life, b.config.Timeout)
		d.waiting[topic] = append(queue, c)
	}
	c.msgs = append(c.msgs, batch...)
	c.bytes += size
	c.riders++
	return c, !busy
}

// dispatch sends the convoys of topic until none is left.
func (b *Broker) dispatch(topic string) {
	for c := b.depot.next(topic, 0); c != nil; {
		c.err = b.sendNow(c.ctx, c.msgs)
		c.cancel()
		woken := b.depot.riders(c) + b.depot.boarded(topic)
		close(c.done)
		c = b.depot.next(topic, woken)
	}
}

func (d *depot) riders(c *convoy) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return c.riders
}

// boarded counts the riders of the topic's first waiting convoy.
func (d *depot) boarded(topic string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	if queue := d.waiting[topic]; len(queue) > 0 {
		return queue[0].riders
	}
	return 0
}

// next returns the convoy to send, or nil and leaves topic idle. Publishers
// that have just had their answer often come straight back, so it first lets
// them run, until as many as expected have boarded or they stop coming.
func (d *depot) next(topic string, expected int) *convoy {
	for seen, idle := 0, 0; seen < expected && idle < 4; idle++ {
		runtime.Gosched()
		if now := d.boarded(topic); now > seen {
			seen, idle = now, 0
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	queue := d.waiting[topic]
	if len(queue) == 0 {
		delete(d.waiting, topic)
		return nil
	}
	c := queue[0]
	queue[0], d.waiting[topic], d.lastSize = nil, queue[1:], len(c.msgs)
	return c
}
