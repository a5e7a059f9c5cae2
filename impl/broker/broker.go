package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/ackward-dev/ackward/model"
)

// A Broker carries messages between goroutines, in memory or over a log on
// disk. It is safe for concurrent use and starts no goroutine.
type Broker struct {
	opts Options
	env  env
	log  *log // nil in memory

	_ cacheLine

	// Locks are taken in the order Broker.mu, subscription.mu, log.mu.
	mu      sync.Mutex
	closed  bool
	topics  table[string, *topic] // those with a subscription
	recent  *topic                // spares the next publish a look-up
	subs    table[string, *subscription]
	lastID  uint64 // of a subscription
	seen    window
	starter *starter // nil in memory
	asking  []*topic // the topics of the publish that holds the lock
}

var (
	_ model.Broker       = (*Broker)(nil)
	_ model.DeadLetterer = (*Broker)(nil)
	_ model.Delayer      = (*Broker)(nil)
)

// New returns a broker that keeps everything in memory.
func New(opts Options) *Broker { return newBroker(opts.withDefaults(false)) }

func newBroker(opts Options) *Broker {
	return &Broker{opts: opts, env: newEnv(&opts), seen: window{limit: uint32(opts.DedupWindow)}}
}

// Guarantees returns what b promises with the options that it was given.
func (b *Broker) Guarantees() model.Guarantees {
	g := model.AllGuarantees
	if b.log == nil {
		g &^= model.SurvivesKill | model.SurvivesPowerLoss | model.ReportsDamage
	}
	if b.opts.DedupWindow == 0 {
		g &^= model.Dedup
	}
	if b.opts.MaxAttempts < 0 {
		g &^= model.DeadLetters | model.NacksStick
	}
	return g
}

// admits returns the reason to refuse a call, if there is one.
func (b *Broker) admits(ctx context.Context, closed bool) error {
	if closed {
		return model.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return refused(err)
	}
	if b.log != nil {
		if err := b.log.failure(); err != nil {
			return refused(err)
		}
	}
	return nil
}

// commit returns once all that has been done so far is durable.
func (b *Broker) commit(ctx context.Context) error {
	if b.log == nil {
		return nil
	}
	return b.commitTo(ctx, b.log.position(), false)
}

func (b *Broker) commitTo(ctx context.Context, pos int64, eager bool) error {
	err := b.log.commit(ctx, pos, eager)
	if err != nil {
		err = b.insist(ctx, pos, err)
	}
	if b.log.wantsCompaction.Load() {
		b.compact()
	}
	b.announceStop()
	return err
}

// announceStop ends all waits if the log has stopped, since nothing else would.
// It follows every write to the log, with no lock held.
func (b *Broker) announceStop() {
	if b.log == nil || b.log.failure() == nil || b.log.announced.Swap(true) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.subscriptions() {
		s.interrupt(false)
	}
}

// Subscribe implements [model.Broker]. The consumer is a [model.Extender].
func (b *Broker) Subscribe(ctx context.Context, topic, subscription string) (model.Consumer, error) {
	c, err := b.join(ctx, topic, subscription)
	if err == nil {
		err = b.commit(ctx)
	}
	if err != nil {
		return nil, &callError{subscription, "subscribe", err}
	}
	return c, nil
}

func (b *Broker) join(ctx context.Context, topic, name string) (*consumer, error) {
	if err := cmp.Or(checkName("topic", topic), checkName("subscription name", name)); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.admits(ctx, b.closed); err != nil {
		return nil, err
	}
	s := b.subs.get(name)
	switch {
	case s == nil:
		var pos int64
		if b.log != nil {
			var err error
			if pos, err = b.log.add(appendSubscribe(make([]byte, 0, 64), b.lastID+1, topic, name)); err != nil {
				return nil, err
			}
		}
		b.lastID++
		s = b.newSubscription(b.lastID, newTopicName(topic), name, pos)
		s.topic.attach(s)
	case s.topic.name != topic:
		return nil, fmt.Errorf("%w: it belongs to topic %q, not %q", model.ErrRefused, s.topic.name, topic)
	}
	return s.newConsumer(), nil
}

// Unsubscribe deletes a subscription with its backlog and its dead letters,
// and closes its consumers. An unknown name is ignored, so a retry is safe.
func (b *Broker) Unsubscribe(ctx context.Context, subscription string) error {
	err := b.drop(ctx, subscription)
	if err == nil {
		err = b.commit(ctx)
	}
	if err != nil {
		return &callError{subscription, "unsubscribe", err}
	}
	return nil
}

func (b *Broker) drop(ctx context.Context, name string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.subs.get(name)
	if err := b.admits(ctx, b.closed); err != nil || s == nil {
		return err
	}
	s.interrupt(true)
	if b.log != nil {
		b.log.note(appendUnsubscribe(nil, s.id), s.topic.stored.minus(s.cleared))
	}
	b.subs.delete(name)
	t := s.topic
	if t.detach(s); len(t.subscriptions()) == 0 {
		b.topics.delete(t.name)
		b.recent = nil
	}
	return nil
}

// find returns the named subscription, locked.
func (b *Broker) find(ctx context.Context, name string) (*subscription, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.admits(ctx, b.closed); err != nil {
		return nil, err
	}
	s := b.subs.get(name)
	if s == nil {
		return nil, ErrNoSubscription
	}
	s.mu.Lock()
	return s, nil
}

// subscriptions lists them in the order of their creation. It needs b.mu.
func (b *Broker) subscriptions() []*subscription {
	subs := make([]*subscription, 0, b.subs.len())
	for _, s := range b.subs.all {
		subs = append(subs, s)
	}
	slices.SortFunc(subs, func(x, y *subscription) int { return cmp.Compare(x.id, y.id) })
	return subs
}

// Stats describe one subscription at one moment.
type Stats struct {
	Topic, Subscription string
	// Backlog counts the messages that are neither acked nor dead, delayed
	// ones too.
	Backlog int
	// Held counts those of them that a consumer holds.
	Held int
	// Dead counts the dead letters.
	Dead int
	// Bytes is the size of the backlog, as [Options.MaxBytes] counts it.
	Bytes int64
}

// Stats describes every subscription, in the order of their creation.
func (b *Broker) Stats() []Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	var stats []Stats
	for _, s := range b.subscriptions() {
		s.mu.Lock()
		backlog := s.topic.stored.minus(s.cleared).minus(s.dead.amount)
		stats = append(stats, Stats{s.topic.name, s.name, int(backlog.n), s.held.len, int(s.dead.n), backlog.bytes})
		s.mu.Unlock()
	}
	return stats
}

// Close implements [model.Broker]. On disk, what the consumers hold comes
// again after the next Open, and is not charged. A second Close does nothing.
func (b *Broker) Close() error {
	b.mu.Lock()
	if b.closed {
		b.mu.Unlock()
		return nil
	}
	b.closed = true
	for _, s := range b.subs.all {
		s.interrupt(true)
	}
	b.mu.Unlock()

	var err error
	if b.log != nil {
		err = b.closeLog()
	}
	b.release()
	return err
}

// release lets go of a closed broker's memory. The caller may keep b or a
// consumer for long, but need not keep a backlog.
func (b *Broker) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.subs.all {
		s.release()
	}
	b.topics, b.subs, b.recent, b.seen = table[string, *topic]{}, table[string, *subscription]{}, nil, window{}
	if b.log != nil {
		b.passStarter()
	}
}
