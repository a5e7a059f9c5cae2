package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/impl/consumer"
	"github.com/ackward-dev/ackward/model"
)

// A rig is a broker with a backlog, and a loop on it, all on virtual time.
type rig struct {
	t      *testing.T
	broker *broker.Broker
	stop   context.CancelFunc
	result chan error

	mu      sync.Mutex
	handled []string // with success
	errors  []error
}

// inRig publishes the ids, each with its first letter as its key.
func inRig(t *testing.T, opts broker.Options, ids []string, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, broker: broker.New(opts), result: make(chan error, 1)}
		defer r.broker.Close()
		_, err := r.broker.Subscribe(t.Context(), "t", "s")
		for _, id := range ids {
			err = errors.Join(err, r.broker.Publish(t.Context(), model.Message{ID: id, Topic: "t", Key: id[:1]}))
		}
		if err != nil {
			t.Fatal(err)
		}
		test(r)
	})
}

func (r *rig) run(b model.Broker, opts consumer.Options, h model.Handler) {
	ctx, stop := context.WithCancel(r.t.Context())
	r.stop = stop
	opts.OnError = func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.errors = append(r.errors, err)
	}
	go func() {
		r.result <- consumer.Run(ctx, b, "t", "s", func(ctx context.Context, m model.Message) error {
			err := h(ctx, m)
			r.mu.Lock()
			defer r.mu.Unlock()
			if err == nil {
				r.handled = append(r.handled, m.ID)
			}
			return err
		}, opts)
	}()
}

// finish stops the loop after a while, and checks what it leaves.
func (r *rig) finish(after time.Duration, backlog, dead int, handled ...string) {
	r.t.Helper()
	time.Sleep(after)
	r.stop()
	if err := <-r.result; err != nil {
		r.t.Errorf("Run: %v", err)
	}
	if s := r.broker.Stats()[0]; s.Backlog != backlog || s.Dead != dead || s.Held != 0 {
		r.t.Errorf("left %+v, want a backlog of %d and %d dead", s, backlog, dead)
	}
	if !slices.Equal(r.handled, handled) {
		r.t.Errorf("handled %v, want %v; errors: %v", r.handled, handled, r.errors)
	}
}

func TestHandlersGetTheHeaders(t *testing.T) {
	inRig(t, broker.Options{}, nil, func(r *rig) {
		m := model.Message{ID: "a1", Topic: "t", Headers: map[string]string{"tenant": "acme"}}
		if err := r.broker.Publish(t.Context(), m, model.Message{ID: "b1", Topic: "t"}); err != nil {
			r.t.Fatal(err)
		}
		var tenants []string
		r.run(r.broker, consumer.Options{}, func(_ context.Context, m model.Message) error {
			if tenants = append(tenants, m.Headers["tenant"]); len(tenants) == 1 {
				return errTest
			}
			return nil
		})
		if r.finish(time.Minute, 0, 0, "b1", "a1"); !slices.Equal(tenants, []string{"acme", "", "acme"}) {
			r.t.Errorf("the handler saw the tenants %q", tenants)
		}
	})
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func succeed(context.Context, model.Message) error { return nil }

var errTest = errors.New("made to fail")

// A wrapped broker passes each consumer through wrap.
type wrapped struct {
	model.Broker
	wrap func(model.Consumer) model.Consumer
}

func (w wrapped) Subscribe(ctx context.Context, topic, sub string) (model.Consumer, error) {
	c, err := w.Broker.Subscribe(ctx, topic, sub)
	if err != nil {
		return nil, err
	}
	return w.wrap(c), nil
}

func TestErrorPanicAndGoexitAllComeAgain(t *testing.T) {
	inRig(t, broker.Options{}, []string{"a1", "a2"}, func(r *rig) {
		var calls atomic.Int32
		r.run(r.broker, consumer.Options{}, func(context.Context, model.Message) error {
			switch calls.Add(1) {
			case 1:
				return errTest
			case 2:
				panic("boom")
			case 3:
				runtime.Goexit()
			}
			return nil
		})
		r.finish(time.Minute, 0, 0, "a1", "a2")
		if p, ok := errors.AsType[*consumer.PanicError](r.errors[1]); !errors.Is(r.errors[0], errTest) || !ok || p.Value != "boom" {
			r.t.Errorf("reported %v", r.errors)
		}
	})
}

func TestSlowHandlerKeepsItsLease(t *testing.T) {
	// The twin hides Extend, and must lose the message to the rival.
	for renews, dead := range map[bool]int{true: 0, false: 1} {
		inRig(t, broker.Options{Lease: time.Second, MaxAttempts: 1}, []string{"a1"}, func(r *rig) {
			r.run(wrapped{r.broker, func(c model.Consumer) model.Consumer {
				if renews {
					return c
				}
				return struct{ model.Consumer }{c}
			}}, consumer.Options{Concurrency: 2}, func(ctx context.Context, _ model.Message) error { return sleep(ctx, time.Minute) })
			r.finish(time.Hour, 0, dead, "a1")
		})
	}
}

func TestTakesNoMoreThanItCanStart(t *testing.T) {
	inRig(t, broker.Options{}, []string{"a", "b", "c", "d", "e"}, func(r *rig) {
		r.run(r.broker, consumer.Options{Concurrency: 3}, func(ctx context.Context, m model.Message) error {
			return sleep(ctx, time.Duration(m.ID[0])*time.Second)
		})
		time.Sleep(time.Second)
		if held := r.broker.Stats()[0].Held; held != 3 {
			r.t.Errorf("holds %d messages, want 3", held)
		}
		r.finish(time.Hour, 0, 0, "a", "b", "c", "d", "e")
	})
}

func TestStopIsNoFailure(t *testing.T) {
	inRig(t, broker.Options{MaxAttempts: 1}, []string{"a1", "b1", "a2"}, func(r *rig) {
		r.run(r.broker, consumer.Options{Concurrency: 2}, func(ctx context.Context, m model.Message) error {
			return sleep(ctx, map[string]time.Duration{"a1": 3 * time.Second, "b1": time.Hour}[m.ID])
		})
		r.finish(time.Second, 2, 0, "a1")
	})
}

func TestTimeoutFreesTheMessageOfAHungHandler(t *testing.T) {
	inRig(t, broker.Options{Lease: time.Second, MaxAttempts: 1}, []string{"a1", "b1"}, func(r *rig) {
		r.run(r.broker, consumer.Options{Concurrency: 3, Timeout: time.Minute}, func(ctx context.Context, m model.Message) error {
			if m.ID == "a1" {
				ctx = context.Background()
			}
			return errors.Join(sleep(ctx, time.Hour), errTest)
		})
		time.Sleep(2 * time.Minute)
		if s := r.broker.Stats()[0]; s.Dead != 2 {
			r.t.Errorf("after the timeout: %+v", s)
		}
		r.finish(time.Hour, 0, 2)
	})
}

// A flaky consumer fails each call while its count lasts.
type flaky struct {
	model.Consumer
	receives, acks, nacks *atomic.Int32
}

func (f flaky) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	if f.receives.Add(-1) >= 0 {
		return 0, errTest
	}
	return f.Consumer.Receive(ctx, into)
}

func (f flaky) Ack(ctx context.Context, ds ...model.Delivery) error {
	if f.acks.Add(-1) >= 0 {
		return errTest
	}
	return f.Consumer.Ack(ctx, ds...)
}

func (f flaky) Nack(ctx context.Context, ds ...model.Delivery) error {
	if f.nacks.Add(-1) >= 0 {
		return errTest
	}
	return f.Consumer.Nack(ctx, ds...)
}

func TestOutlastsBrokerErrors(t *testing.T) {
	cases := []struct {
		receives, acks, nacks int32
		handled               []string
	}{
		{receives: 30, handled: []string{"a1", "a2"}},
		{acks: 2, handled: []string{"a1", "a2"}},
		{acks: 5, handled: []string{"a1", "a1", "a2"}}, // handed back, with no lease to rely on
		{nacks: 5, handled: []string{"a1", "a2"}},
	}
	for _, c := range cases {
		inRig(t, broker.Options{Lease: 24 * time.Hour}, []string{"a1", "a2"}, func(r *rig) {
			var receives, acks, nacks, calls atomic.Int32
			receives.Store(c.receives)
			acks.Store(c.acks)
			nacks.Store(c.nacks)
			r.run(wrapped{r.broker, func(c model.Consumer) model.Consumer { return flaky{c, &receives, &acks, &nacks} }},
				consumer.Options{}, func(context.Context, model.Message) error {
					if calls.Add(1) == 1 {
						return errTest
					}
					return nil
				})
			r.finish(time.Hour, 0, 0, c.handled...)
		})
	}
}

// oneKey shows distinct keys as one, like a broker that hands out a key's
// messages together.
type oneKey struct{ model.Consumer }

func (o oneKey) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	n, err := o.Consumer.Receive(ctx, into)
	for i := range n {
		into[i].Key = "k"
	}
	return n, err
}

func TestKeyWaitsForItsFailedMessage(t *testing.T) {
	for attempts, handled := range map[int][]string{5: {"1", "2", "3"}, 1: {"2", "3"}} {
		inRig(t, broker.Options{MaxAttempts: attempts}, []string{"1", "2", "3"}, func(r *rig) {
			var calls atomic.Int32
			r.run(wrapped{r.broker, func(c model.Consumer) model.Consumer { return oneKey{c} }},
				consumer.Options{Concurrency: 3}, func(_ context.Context, m model.Message) error {
					if m.ID == "1" && calls.Add(1) <= 2 {
						return errTest
					}
					return nil
				})
			r.finish(time.Minute, 0, 3-len(handled), handled...)
		})
	}
}

// A slowNack takes a second to reach the broker.
type slowNack struct{ model.Consumer }

func (s slowNack) Nack(ctx context.Context, ds ...model.Delivery) error {
	time.Sleep(time.Second)
	return s.Consumer.Nack(ctx, ds...)
}

func TestKeyWaitsAlsoWithWhatArrivesDuringTheNack(t *testing.T) {
	inRig(t, broker.Options{}, []string{"1"}, func(r *rig) {
		var calls atomic.Int32
		r.run(wrapped{r.broker, func(c model.Consumer) model.Consumer { return oneKey{slowNack{c}} }},
			consumer.Options{Concurrency: 3}, func(context.Context, model.Message) error {
				if calls.Add(1) == 1 {
					return errTest
				}
				return nil
			})
		synctest.Wait()
		if err := r.broker.Publish(r.t.Context(), model.Message{ID: "2", Topic: "t"}); err != nil {
			r.t.Fatal(err)
		}
		r.finish(time.Minute, 0, 0, "1", "2")
	})
}

func TestOrderedBrokerIsNotWaitedFor(t *testing.T) {
	inRig(t, broker.Options{MaxAttempts: 1}, []string{"a1", "a2"}, func(r *rig) {
		r.run(r.broker, consumer.Options{Concurrency: 2}, func(_ context.Context, m model.Message) error {
			return map[string]error{"a1": errTest}[m.ID]
		})
		r.finish(time.Millisecond, 0, 1, "a2")
	})
}

func TestManyKeysStayInOrder(t *testing.T) {
	var ids []string
	for i := range 2000 {
		ids = append(ids, fmt.Sprintf("%c%04d", 'a'+i%20, i))
	}
	inRig(t, broker.Options{MaxAttempts: -1}, ids, func(r *rig) {
		var calls atomic.Int32
		r.run(r.broker, consumer.Options{Concurrency: 8}, func(context.Context, model.Message) error {
			if calls.Add(1)%7 == 0 {
				return errTest
			}
			return nil
		})
		time.Sleep(time.Hour)
		byKey := func(a, b string) int { return int(a[0]) - int(b[0]) }
		r.mu.Lock()
		slices.SortStableFunc(r.handled, byKey)
		r.mu.Unlock()
		slices.SortStableFunc(ids, byKey)
		r.finish(0, 0, 0, ids...)
	})
}

func TestWhatEndsRunWithAnError(t *testing.T) {
	inRig(t, broker.Options{}, nil, func(r *rig) {
		quiet := consumer.Options{OnError: func(error) {}}
		if err := consumer.Run(r.t.Context(), r.broker, "other", "s", succeed, quiet); !errors.Is(err, model.ErrRefused) {
			r.t.Errorf("with the wrong topic: %v", err)
		}
		if err := consumer.Run(r.t.Context(), r.broker, "t", "s", nil, quiet); err == nil {
			r.t.Error("accepted a nil handler")
		}
		r.run(r.broker, quiet, succeed)
		synctest.Wait()
		r.broker.Close()
		if err := <-r.result; !errors.Is(err, model.ErrClosed) {
			r.t.Errorf("after Close: %v", err)
		}
	})
}
