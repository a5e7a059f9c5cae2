package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/ackward-dev/ackward/model"
)

// Options configure [Run]. The zero value handles one message at a time.
type Options struct {
	// Concurrency is the most handlers that run at once. The default is 1.
	Concurrency int
	// Timeout ends the context of a handler that has run so long, and its lease
	// is then no longer renewed. The default is no limit.
	Timeout time.Duration
	// Grace is how long running handlers may go on once Run has been told to
	// stop, before their contexts end. The default is 5 seconds; a negative one
	// ends them at once.
	Grace time.Duration
	// OnError is told of every failure that Run survives, whether a handler's or
	// the broker's. It may be called concurrently. The default logs to
	// [slog.Default].
	OnError func(error)
}

// A PanicError is how [Options.OnError] learns that a handler panicked.
type PanicError struct {
	// Value is what the handler passed to panic.
	Value any
	// Stack is the handler's stack at that moment.
	Stack []byte
}

// Error quotes the value and the stack.
func (p *PanicError) Error() string { return fmt.Sprintf("panic: %v\n%s", p.Value, p.Stack) }

// Run joins the subscription and passes its messages to h until ctx ends. It
// then waits for the handlers that are running, settles their messages, leaves
// the subscription and returns nil.
//
// It returns an error only if the broker is closed, or keeps refusing the first
// attempt to subscribe.
//
// A handler's context has the values of ctx. It ends after [Options.Timeout] or
// [Options.Grace], or with the cause [model.ErrStale] if the message has gone to
// another consumer.
//
// Unless b has a method Guarantees that includes [model.Ordered], the messages
// of a key wait up to 5 seconds for one that failed to come again. Order across
// consumers is the broker's to keep.
func Run(ctx context.Context, b model.Broker, topic, subscription string, h model.Handler, opts Options) error {
	r := &runner{Options: opts, broker: b, topic: topic, subscription: subscription, handler: h}
	if b == nil || h == nil || opts.Concurrency < 0 || opts.Timeout < 0 {
		return r.wrap(errors.New("a consumer needs a broker and a handler, and no negative Concurrency or Timeout"))
	}
	r.Concurrency, r.Grace = cmp.Or(r.Concurrency, 1), cmp.Or(r.Grace, 5*time.Second)
	if declaring, ok := b.(interface{ Guarantees() model.Guarantees }); ok {
		r.ordered = declaring.Guarantees().Has(model.Ordered)
	}
	for pause := newBackOff(); ctx.Err() == nil; {
		c, err := r.subscribe(ctx)
		if err != nil {
			if ctx.Err() != nil {
				break
			}
			return r.wrap(err)
		}
		if r.serve(ctx, c) {
			pause.Reset()
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause.NextBackOff()):
		}
	}
	return nil
}

type runner struct {
	Options
	broker              model.Broker
	topic, subscription string
	handler             model.Handler
	ordered             bool // the broker says so
	joined              bool // ever
}

func (r *runner) wrap(err error) error { return fmt.Errorf("consume %q: %w", r.subscription, err) }

func (r *runner) report(err error) {
	if err = r.wrap(err); r.OnError != nil {
		r.OnError(err)
	} else {
		slog.Warn("ackward: consumer carries on after an error", "error", err)
	}
}

// patience is how often in a row a call may fail before the next remedy.
const patience = 4

// newBackOff has no jitter, so that a run on virtual time repeats.
func newBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 25 * time.Millisecond, Multiplier: 2, MaxInterval: 5 * time.Second}
}

// retry calls try until it succeeds, the consumer or broker is closed, or
// hopeless says so. It returns the last error, and reports the others.
func (r *runner) retry(ctx context.Context, try func() error, hopeless func(err error, failures int) bool) error {
	failures := 0
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := try()
		if failures++; err != nil && (errors.Is(err, model.ErrClosed) || hopeless(err, failures)) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(newBackOff()), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { r.report(err) }))
	return backoff.LastError(err)
}

func (r *runner) subscribe(ctx context.Context) (c model.Consumer, err error) {
	err = r.retry(ctx, func() (err error) {
		c, err = r.broker.Subscribe(ctx, r.topic, r.subscription)
		return err
	}, func(err error, failures int) bool {
		// Names that have never been accepted are probably wrong.
		return !r.joined && failures >= patience && errors.Is(err, model.ErrRefused)
	})
	r.joined = r.joined || err == nil
	return c, err
}
