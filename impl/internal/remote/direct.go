package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A Direct is a [Pipeliner] that can publish on its caller's goroutine, which
// spares each publish a goroutine, a timer and two wake-ups.
type Direct interface {
	Pipeliner
	// PublishDirect is Publish, but blocks only in wait. If it would have to
	// connect, it does nothing and returns [ErrNotConnected].
	PublishDirect(topic string, msgs []model.Message, wait Wait) error
}

// ErrNotConnected asks for a call to [Driver.Publish] instead.
var ErrNotConnected = errors.New("not connected")

// A Wait returns nil once ready is closed, or an error if the call must end first.
type Wait func(ready <-chan struct{}) error

// WaitWithin returns a Wait that ends with ctx.
func WaitWithin(ctx context.Context) Wait {
	return func(ready <-chan struct{}) error {
		select {
		case <-ready:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A deadline is shared by the calls that begin before until. So each has
// between 63/64 of the Timeout and all of it.
type deadline struct {
	ctx   context.Context
	until time.Time
	_     context.CancelFunc // its own time ends it, or Close
}

func (b *Broker) deadline() context.Context {
	d := b.shared.Load()
	if d == nil || time.Until(d.until) <= 0 {
		ctx, cancel := context.WithTimeout(b.life, b.config.Timeout)
		d = &deadline{ctx, time.Now().Add(b.config.Timeout / 64), cancel}
		b.shared.Store(d)
	}
	return d.ctx
}

// sendDirect ends as [Broker.call] does.
func (b *Broker) sendDirect(ctx context.Context, driver Direct, batch []model.Message) error {
	limit := b.deadline()
	return driver.PublishDirect(batch[0].Topic, batch, func(ready <-chan struct{}) error {
		select {
		case <-ready:
			return nil
		case <-ctx.Done():
			return unanswered(ctx)
		case <-limit.Done():
			if b.life.Err() != nil {
				return errInterrupted
			}
			return unanswered(limit)
		}
	})
}

func unanswered(ctx context.Context) error {
	return fmt.Errorf("no answer from the server: %w", ctx.Err())
}
