package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/internal/engine"
)

var errNoTime = errors.New("no time")

func TestARunEndsWithItsPlansContext(t *testing.T) {
	for name, e := range map[string]engine.Engine{
		"coroutines": engine.NewCoroutines(), "bubble": engine.NewBubble(t), "live": engine.NewLive(t), "real time": engine.NewLive(nil),
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		trace := closing(t, e).Run(engine.Plan{Context: ctx}, func(r *engine.Run) {
			r.Go("a", func(a *engine.Actor) {
				say(r, "before")
				r.Outside(func() { cancel(errNoTime) })
				for r.Context().Err() == nil {
					r.Outside(func() { time.Sleep(time.Millisecond) })
					a.Sleep(time.Millisecond)
				}
			})
			if !r.Until(time.Hour, never) {
				say(r, "it is stuck")
			}
		})
		if cancel(nil); !errors.Is(trace.Err, errNoTime) || said(trace) != "before" {
			t.Errorf("%s: got %q, error %v", name, said(trace), trace.Err)
		}
	}
}

// expiring passes its deadline on demand, so that no test depends on how fast a run begins.
type expiring struct{ context.Context }

func (expiring) Deadline() (time.Time, bool) { return time.Time{}, true }

func (c expiring) Err() error {
	if c.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestARunThatIgnoresItsDeadlineIsLeftBehind(t *testing.T) {
	for name, start := range map[string]func(*testing.T) engine.Engine{
		"bubble": engine.NewBubble, "live": engine.NewLive, "real time": func(*testing.T) engine.Engine { return engine.NewLive(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			forever, freed := make(chan struct{}), false
			trace := closing(t, start(t)).Run(engine.Plan{Context: expiring{ctx}}, func(r *engine.Run) {
				r.OnAbandon(func() { freed = true })
				say(r, "before")
				r.Outside(func() { cancel(errNoTime); <-forever })
			})
			if !errors.Is(trace.Err, errNoTime) || said(trace) != "before" || !freed {
				t.Errorf("got %q, error %v, freed %v", said(trace), trace.Err, freed)
			}
		})
	}
}
