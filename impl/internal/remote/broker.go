package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ackward-dev/ackward/model"
)

// errInterrupted is not [model.ErrClosed], since the call may have acted.
var errInterrupted = errors.New("closed while the call was under way")

// A Broker makes an [adapter.Broker] of a [Driver].
type Broker struct {
	driver     Driver
	config     Config
	guarantees model.Guarantees
	maxPayload int
	checker    Checker // nil unless driver is one
	herald     *herald // nil unless driver is an Announcer
	depot      *depot  // nil if driver is a Pipeliner
	shared     atomic.Pointer[deadline]

	life     context.Context // ends when Close or Drop begins
	end      context.CancelFunc
	linger   context.Context // ends once the consumers have said goodbye
	sever    context.CancelFunc
	work     sync.WaitGroup
	jobs     chan func() // to the idle goroutines of work
	idle     atomic.Int32
	shutdown func() error

	mu        sync.Mutex
	subs      map[string]*subscription
	consumers map[*consumer]struct{}
}

// New returns a Broker that owns d. The Config must be complete, and d must be
// a [Delayer] if g has [model.Delays].
func New(d Driver, c Config, g model.Guarantees, maxPayload int) *Broker {
	b := &Broker{
		driver: d, config: c, guarantees: g, maxPayload: maxPayload, jobs: make(chan func()),
		subs: map[string]*subscription{}, consumers: map[*consumer]struct{}{},
	}
	if c.MaxAttempts == math.MaxInt {
		b.guarantees &^= model.DeadLetters | model.NacksStick
	}
	b.life, b.end = context.WithCancel(context.Background())
	b.linger, b.sever = context.WithCancel(context.Background())
	b.shutdown = sync.OnceValue(func() error {
		b.dismiss()
		b.mu.Lock()
		b.sever() // the last scope in which a job can start
		close(b.jobs)
		b.mu.Unlock()
		err := d.Close()
		b.work.Wait()
		return err
	})
	b.checker, _ = d.(Checker)
	if a, ok := d.(Announcer); ok {
		b.herald = newHerald(b, a)
	}
	if _, ok := d.(Pipeliner); !ok {
		b.depot = &depot{waiting: map[string][]*convoy{}}
	}
	return b
}

// Guarantees implements [adapter.Broker].
func (b *Broker) Guarantees() model.Guarantees { return b.guarantees }

// Close implements [model.Broker].
func (b *Broker) Close() error { return b.shutdown() }

// Drop implements [adapter.Broker].
func (b *Broker) Drop(ctx context.Context) error {
	b.dismiss()
	if err := b.callWithin(ctx, b.linger, b.driver.Drop); err != nil {
		return fmt.Errorf("drop prefix %q: %w", b.config.Prefix, err)
	}
	return b.Close()
}

// dismiss refuses further calls and closes the consumers.
func (b *Broker) dismiss() {
	b.mu.Lock()
	b.end()
	consumers := slices.Collect(maps.Keys(b.consumers))
	b.mu.Unlock()
	var closing sync.WaitGroup
	for _, c := range consumers {
		closing.Go(c.close)
	}
	closing.Wait()
}

// start runs f in a goroutine that Close waits for, unless scope has ended.
func (b *Broker) start(scope context.Context, f func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if scope.Err() != nil {
		return false
	}
	select {
	case b.jobs <- f:
	default:
		b.work.Go(func() { b.serve(f) })
	}
	return true
}

// serve runs f and then further jobs. A new goroutine for each would spend much
// of a short call on growing its stack.
func (b *Broker) serve(f func()) {
	const maxIdle = 128
	for f != nil {
		f()
		if f = nil; b.idle.Add(1) <= maxIdle {
			f = <-b.jobs
		}
		b.idle.Add(-1)
	}
}

func (b *Broker) call(ctx context.Context, f func(context.Context) error) error {
	return b.callWithin(ctx, b.life, f)
}

// callWithin runs f, and returns as soon as ctx or scope ends or the time is
// up, since most clients go on waiting for a silent server. After an error f
// may still be running, so what it writes must not be read.
func (b *Broker) callWithin(ctx, scope context.Context, f func(context.Context) error) error {
	if err := ctx.Err(); err != nil && scope.Err() == nil {
		return Refuse("%w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, b.config.Timeout)
	defer cancel()
	done := make(chan error, 1)
	if !b.start(scope, func() { done <- f(ctx) }) {
		return model.ErrClosed
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return unanswered(ctx)
	case <-scope.Done():
		return errInterrupted
	}
}

// Subscribe implements [model.Broker]. The Consumer is a [model.Extender].
func (b *Broker) Subscribe(ctx context.Context, topic, subscription string) (model.Consumer, error) {
	c, err := b.subscribe(ctx, topic, subscription)
	if err != nil {
		return nil, fmt.Errorf("subscription %.64q: subscribe to %.64q: %w", subscription, topic, err)
	}
	return c, nil
}

func (b *Broker) subscribe(ctx context.Context, topic, name string) (*consumer, error) {
	if err := errors.Join(checkName("topic", topic), checkName("subscription name", name)); err != nil {
		return nil, err
	}
	b.mu.Lock()
	s := b.subs[name]
	b.mu.Unlock()
	if s == nil {
		made := &subscription{name: name, topic: topic, channel: Name(topic), bell: NewBell()}
		if err := b.call(ctx, func(ctx context.Context) (err error) {
			made.store, err = b.driver.Subscribe(ctx, topic, name, made.bell.Ring)
			return err
		}); err != nil {
			return nil, err
		}
		s = made
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life.Err() != nil {
		return nil, model.ErrClosed
	}
	if first := b.subs[name]; first != nil {
		s = first
	}
	if err := SameTopic(s.topic, topic); err != nil {
		return nil, err
	}
	b.subs[name] = s
	return b.join(s), nil
}

// DeadLetters implements [model.DeadLetterer].
func (b *Broker) DeadLetters(ctx context.Context, subscription string, limit int) ([]model.Message, error) {
	var letters []model.Message
	if err := b.call(ctx, func(ctx context.Context) (err error) {
		if limit > 0 {
			letters, err = b.driver.DeadLetters(ctx, subscription, limit)
		}
		return err
	}); err != nil {
		return nil, fmt.Errorf("subscription %.64q: read dead letters: %w", subscription, err)
	}
	return letters, nil
}

// Revive implements [model.DeadLetterer].
func (b *Broker) Revive(ctx context.Context, subscription string, ids ...string) error {
	wanted := make(map[string]bool, len(ids))
	for _, id := range ids {
		wanted[id] = true
	}
	err := b.call(ctx, func(ctx context.Context) error { return b.driver.Revive(ctx, subscription, wanted) })
	b.mu.Lock()
	if s := b.subs[subscription]; s != nil {
		s.bell.Ring()
	}
	b.mu.Unlock()
	if err != nil {
		return fmt.Errorf("subscription %.64q: revive: %w", subscription, err)
	}
	return nil
}

func checkName(what, name string) error {
	switch {
	case name == "":
		return Refuse("the %s is empty", what)
	case len(name) > MaxName:
		return Refuse("the %s has %d bytes, and the limit is %d", what, len(name), MaxName)
	}
	return nil
}
