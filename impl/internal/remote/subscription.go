package remote

import (
	"context"
	"sync"
	"time"
)

// pollEvery bounds the delay that a lost announcement can cause.
const pollEvery = time.Second

// A subscription is what the consumers of one name in this process share.
//
// Its bell wakes one of them, which rings it again if it finds something. That
// way a thousand idle consumers cost the server no more than one.
type subscription struct {
	name, topic string
	channel     string // the topic's Name
	store       Store
	bell        Bell

	// Guarded by Broker.mu.
	members int
	stop    context.CancelFunc // ends the Runner
	stopped chan struct{}

	mu      sync.Mutex
	alarm   *time.Timer
	alarmAt time.Time
}

// ringIn rings the bell after d at the latest.
func (s *subscription) ringIn(d time.Duration) {
	d = min(d, pollEvery)
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	switch {
	case s.alarm == nil:
		s.alarm = time.AfterFunc(d, s.bell.Ring)
	case s.alarmAt.After(now) && s.alarmAt.Before(now.Add(d)):
		return
	default:
		s.alarm.Reset(d)
	}
	s.alarmAt = now.Add(d)
}

// join adds a consumer to s. The caller holds b.mu.
func (b *Broker) join(s *subscription) *consumer {
	c := newConsumer(b, s)
	b.consumers[c] = struct{}{}
	b.herald.listenFor(s)
	s.members++
	if runner, ok := s.store.(Runner); ok && s.members == 1 {
		ctx, stop := context.WithCancel(context.Background())
		before, stopped := s.stopped, make(chan struct{})
		s.stop, s.stopped = stop, stopped
		b.work.Go(func() {
			defer close(stopped)
			if before != nil {
				<-before
			}
			runner.Run(ctx)
		})
	}
	return c
}

// leave removes c. The last to leave waits, until ctx ends, for the Runner to
// hand the subscription back to the server.
func (b *Broker) leave(ctx context.Context, c *consumer) {
	s := c.sub
	b.mu.Lock()
	s.members--
	last, stop, stopped := s.members == 0, s.stop, s.stopped
	b.mu.Unlock()
	if last && stop != nil {
		stop()
		select {
		case <-stopped:
		case <-ctx.Done():
		}
	}
	// Only now, so that a Close of the broker waits for this one.
	b.mu.Lock()
	delete(b.consumers, c)
	b.mu.Unlock()
}
