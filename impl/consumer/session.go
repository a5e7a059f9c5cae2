package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A session is the life of one model.Consumer. If a message cannot be settled,
// the session ends: closing the consumer is the one way to hand it back that
// every broker has.
type session struct {
	*runner
	consumer model.Consumer

	taking   context.Context // ends when no more messages are to be started
	stop     context.CancelFunc
	handling context.Context // ends Grace later
	detached context.Context // never ends

	slots   chan struct{} // one token for each message in hand
	workers sync.WaitGroup

	mu    sync.Mutex
	held  []*job
	lanes map[string]*lane
}

// A job is a delivery in hand.
type job struct {
	model.Delivery
	ctx    context.Context
	cancel context.CancelCauseFunc
	index  int // in session.held, or -1
}

// serve runs a session to its end, and reports whether any message came.
func (r *runner) serve(ctx context.Context, c model.Consumer) (progress bool) {
	s := &session{
		runner: r, consumer: c, detached: context.WithoutCancel(ctx),
		slots: make(chan struct{}, r.Concurrency), lanes: map[string]*lane{},
	}
	s.taking, s.stop = context.WithCancel(ctx)
	var interrupt context.CancelFunc
	s.handling, interrupt = context.WithCancel(s.detached)

	var helpers sync.WaitGroup
	renewing, done := context.WithCancel(s.detached)
	helpers.Go(func() {
		<-s.taking.Done()
		select {
		case <-time.After(r.Grace):
		case <-renewing.Done():
		}
		interrupt()
	})
	if e, ok := c.(model.Extender); ok && e.Lease() > 0 {
		helpers.Go(func() { s.renew(renewing, e) })
	}
	defer func() {
		s.stop()
		s.workers.Wait()
		done()
		helpers.Wait()
		if err := c.Close(); err != nil && !errors.Is(err, model.ErrClosed) {
			r.report(err)
		}
	}()
	return s.take()
}

// take receives as many messages as there are free slots, again and again.
func (s *session) take() (progress bool) {
	const maxBatch = 256
	into := make([]model.Delivery, min(s.Concurrency, maxBatch))
	for mine := 0; s.taking.Err() == nil; {
		if mine == 0 {
			select {
			case s.slots <- struct{}{}:
				mine++
			case <-s.taking.Done():
				return progress
			}
		}
		// Nobody else fills slots, so these sends cannot block.
		for ; mine < len(into) && len(s.slots) < cap(s.slots); mine++ {
			s.slots <- struct{}{}
		}
		var n int
		err := s.retry(s.taking, func() (err error) {
			n, err = s.consumer.Receive(s.taking, into[:mine])
			return err
		}, func(_ error, failures int) bool { return failures >= patience })
		if err != nil {
			if s.taking.Err() == nil {
				s.report(err)
			}
			return progress
		}
		s.start(into[:n])
		clear(into[:n])
		mine, progress = mine-n, true
	}
	return progress
}

// hold needs s.mu.
func (s *session) hold(d model.Delivery) *job {
	j := &job{Delivery: d, index: len(s.held)}
	j.ctx, j.cancel = context.WithCancelCause(s.handling)
	s.held = append(s.held, j)
	return j
}

// letGo ends the renewal of j's lease.
func (s *session) letGo(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.held) - 1; j.index >= 0 {
		s.held[j.index], s.held[last].index = s.held[last], j.index
		s.held[last], j.index = nil, -1
		s.held = s.held[:last]
	}
}

// renew extends all leases three times in each, so that one failure is harmless.
func (s *session) renew(ctx context.Context, e model.Extender) {
	every := max(e.Lease()/3, time.Millisecond)
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.extend(ctx, e, every)
		case <-ctx.Done():
			return
		}
	}
}

func (s *session) extend(ctx context.Context, e model.Extender, limit time.Duration) {
	s.mu.Lock()
	jobs := slices.Clone(s.held)
	s.mu.Unlock()
	if len(jobs) == 0 {
		return
	}
	ds := make([]model.Delivery, len(jobs))
	for i, j := range jobs {
		ds[i] = j.Delivery
	}
	call, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := e.Extend(call, ds...)
	var failure error
	for i, j := range jobs {
		if err := model.ErrorOf(err, i); errors.Is(err, model.ErrStale) {
			j.cancel(model.ErrStale)
			s.letGo(j)
		} else if err != nil {
			failure = err
		}
	}
	if failure != nil && ctx.Err() == nil {
		s.report(fmt.Errorf("renew leases: %w", failure))
	}
}
