package props_test

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A pinningServer feeds each subscription to one client at a time, as Kafka
// does a partition, and turns to the other when a message first fails. Its
// clients do the dead-lettering.
type pinningServer struct {
	*broker.Broker
	counting

	mu      sync.Mutex
	clients int
	pins    map[string]*pin
	counts  map[countKey]*count
	dead    map[string][]model.Message
}

// counting is how the clients of a pinningServer count attempts.
type counting struct {
	shared bool // there is one count for both
	extra  int  // how many more failures they allow than they should
	silent bool // deliveries do not tell their attempt
	// backoff is the wait after a first failure, if not a millisecond.
	backoff time.Duration
}

type pin struct {
	client int
	moved  chan struct{}
}

type countKey struct {
	client  int
	sub, id string
}

type count struct{ attempts, failures int }

type pinnedClient struct {
	*pinningServer
	number, maxAttempts int
}

type pinnedConsumer struct {
	model.Consumer
	pinnedClient
	sub string
}

func (c pinnedClient) Subscribe(ctx context.Context, topic, name string) (model.Consumer, error) {
	inner, err := c.Broker.Subscribe(ctx, topic, name)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pins[name] == nil {
		c.pins[name] = &pin{moved: make(chan struct{})}
	}
	return pinnedConsumer{inner, c, name}, err
}

func (c pinnedClient) DeadLetters(_ context.Context, sub string, _ int) ([]model.Message, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.dead[sub]), nil
}

func (c pinnedClient) Revive(ctx context.Context, sub string, _ ...string) error {
	c.mu.Lock()
	letters := c.dead[sub]
	c.dead[sub] = nil
	c.mu.Unlock()
	for i := range letters {
		letters[i].Headers = map[string]string{"for": sub}
	}
	return c.Publish(ctx, letters...)
}

func (c pinnedConsumer) Close() error { return c.Consumer.Close() }

func (c pinnedConsumer) countOf(id string) *count {
	key := countKey{c.number, c.sub, id}
	if c.shared {
		key.client = 0
	}
	if c.counts[key] == nil {
		c.counts[key] = new(count)
	}
	return c.counts[key]
}

func (c pinnedConsumer) Receive(ctx context.Context, into []model.Delivery) (n int, err error) {
	for n == 0 && ctx.Err() == nil {
		c.mu.Lock()
		p := c.pins[c.sub]
		c.mu.Unlock()
		pinned, cancel := context.WithCancel(ctx)
		go func() {
			defer cancel()
			select {
			case <-p.moved:
			case <-pinned.Done():
			}
		}()
		if p.client != c.number {
			<-pinned.Done()
		} else if n, err = c.Consumer.Receive(pinned, into); err != nil && pinned.Err() == nil {
			cancel()
			return 0, err
		}
		cancel()
		n = len(slices.DeleteFunc(into[:n], func(d model.Delivery) bool {
			only, revived := d.Headers["for"]
			return revived && only != c.sub && c.Ack(context.WithoutCancel(ctx), d) == nil
		}))
	}
	if n == 0 {
		return 0, ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range into[:n] {
		count := c.countOf(into[i].ID)
		count.attempts++
		if into[i].Attempt = count.attempts; c.silent {
			into[i].Attempt = 0
		}
	}
	return n, nil
}

func (c pinnedConsumer) Nack(ctx context.Context, ds ...model.Delivery) error {
	results := make(model.BatchError, len(ds))
	for i, d := range ds {
		c.mu.Lock()
		if p := c.pins[c.sub]; p.client == 0 {
			c.pins[c.sub] = &pin{1, make(chan struct{})}
			close(p.moved)
		}
		// A nack that is refused as stale counts for nothing.
		if count := c.countOf(d.ID); count.failures+1 < c.maxAttempts+c.extra {
			if results[i] = c.Consumer.Nack(ctx, d); results[i] == nil {
				count.failures++
			}
		} else if results[i] = c.Ack(ctx, d); results[i] == nil {
			c.dead[c.sub] = append(c.dead[c.sub], d.Message)
			count.attempts, count.failures = 0, 0
		}
		c.mu.Unlock()
	}
	return results
}

type calmServer struct{ chaos.Server }

func (calmServer) Faults() chaos.Faults { return chaos.Faults{} }
func (calmServer) Log() []byte          { return nil }

// check runs the check for real servers, in a bubble so that no load on the
// machine can make a lease run out.
func (how counting) check(t *testing.T, declared model.Guarantees) (r props.Report) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		servers := map[string]*pinningServer{}
		open := func(_ context.Context, s props.Setup) (model.Broker, error) {
			mu.Lock()
			defer mu.Unlock()
			if servers[s.Prefix] == nil {
				servers[s.Prefix] = &pinningServer{
					Broker:   broker.New(broker.Options{Lease: s.Lease, MaxAttempts: -1, DedupWindow: -1, Backoff: cmp.Or(how.backoff, time.Millisecond)}),
					counting: how, pins: map[string]*pin{}, counts: map[countKey]*count{}, dead: map[string][]model.Message{},
				}
			}
			server := servers[s.Prefix]
			server.clients++
			return pinnedClient{server, server.clients - 1, s.MaxAttempts}, nil
		}
		b := props.Broker{Open: open, Server: calmServer{}, Guarantees: model.Ordered | model.Leases | model.DeadLetters | declared}
		r = verify(t, b, props.Search{Schedules: 8})
	})
	return r
}

func TestAttemptsAreCountedAcrossTwoClients(t *testing.T) {
	const never = 1 << 30
	for name, c := range map[string]struct {
		counting
		declared model.Guarantees
		want     string // in the story; empty if it must hold
	}{
		"each client counts":                       {},
		"each client counts in silence":            {counting: counting{silent: true}},
		"the server counts":                        {counting{shared: true}, model.NacksStick, ""},
		"each client counts, yet nacks must stick": {counting{}, model.NacksStick, "again after 3 failures"},
		"the server allows one too many":           {counting{shared: true, extra: 1}, model.NacksStick, "again after 3 failures"},
		"the server allows one too few":            {counting{shared: true, extra: -1}, model.NacksStick, "after 2 of its 3 attempts"},
		"each client allows one too many":          {counting{extra: 1}, 0, "again after 4 failures"},
		"each client allows two too few":           {counting{extra: -2}, 0, "after 1 of its 3 attempts"},
		"no client dead-letters":                   {counting{extra: never}, 0, "should have dead-lettered it"},
		"no client dead-letters, in silence":       {counting{extra: never, silent: true}, 0, "should have dead-lettered it"},
		"nor with a growing back-off":              {counting{extra: never, silent: true, backoff: time.Second / 10}, 0, "should have dead-lettered it"},
		"too few, in silence":                      {counting{shared: true, extra: -1, silent: true}, 0, "after 2 of its 3 attempts"},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.check(t, c.declared)
			if c.want != "" {
				if r.Verdict != model.Violated || r.Violations[0].Kind != model.WrongDeadLetter || !strings.Contains(r.Story, c.want) {
					t.Errorf("want a wrong dead letter with %q, got\n%s", c.want, r)
				}
				return
			}
			for g := range (model.DeadLetters | c.declared).Each() {
				if !slices.Contains(r.Guarantees, props.Guarantee{Name: g.String(), Verdict: model.Held}) {
					t.Errorf("%q did not hold in\n%s", g, r)
				}
			}
		})
	}
}

func TestTheStoryOfAForgottenFailureShowsTheMove(t *testing.T) {
	r := counting{}.check(t, model.NacksStick)
	if r.Verdict != model.Violated || !strings.Contains(r.Story, "moved from client 1 to client 2") {
		t.Fatalf("the story tells of no move:\n%s", r)
	}
	t.Log(r.Story)
	for _, id := range regexp.MustCompile(`\bevt-\d+\b`).FindAllString(r.Story, -1) {
		if id != r.Violations[0].ID {
			t.Fatalf("the story tells of %s:\n%s", id, r.Story)
		}
	}
}
