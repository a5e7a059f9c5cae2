package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// process handles and settles j, and frees its slot. If the rest of its lane
// must wait for j to come again, it returns what to wait on.
func (s *session) process(j *job, l *lane) (returned <-chan struct{}) {
	defer func() {
		s.letGo(j)
		j.cancel(nil)
		<-s.slots
	}()
	if s.taking.Err() != nil {
		return nil // Close hands it back
	}
	if j.ctx.Err() != nil {
		return s.awaitReturn(j, l) // the broker has taken it back
	}
	err := s.handle(j)
	if err == nil {
		s.settle("ack", s.consumer.Ack, j)
		return nil
	}
	if s.taking.Err() != nil {
		return nil // the stop may be why it failed
	}
	s.report(fmt.Errorf("handle %q: %w", j.ID, err))
	returned = s.awaitReturn(j, l)
	s.settle("nack", s.consumer.Nack, j)
	return returned
}

func (s *session) handle(j *job) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &PanicError{v, debug.Stack()}
		}
	}()
	ctx := j.ctx
	if s.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.Timeout)
		defer cancel()
		// A handler that ignores its context must not keep the message for ever.
		defer time.AfterFunc(s.Timeout, func() { s.letGo(j) }).Stop()
	}
	return s.handler(ctx, j.Message)
}

// settleLimit bounds one ack or nack, which a stop does not interrupt.
const settleLimit = 10 * time.Second

func (s *session) settle(verb string, call func(context.Context, ...model.Delivery) error, j *job) {
	tries := 0
	err := s.retry(s.handling, func() error {
		ctx, cancel := context.WithTimeout(s.detached, settleLimit)
		defer cancel()
		tries++
		return model.ErrorOf(call(ctx, j.Delivery), 0)
	}, func(err error, failures int) bool { return failures >= patience || errors.Is(err, model.ErrStale) })
	stale := errors.Is(err, model.ErrStale)
	if err == nil || stale && tries > 1 { // an earlier try may be what ended the turn
		return
	}
	if !stale {
		s.stop()
	}
	s.report(fmt.Errorf("%s %q: %w", verb, j.ID, err))
}
