package server

import (
	"context"
	"errors"
	"time"

	"github.com/ackward-dev/ackward/chaos"
)

// Faults implements [chaos.Server].
func (s *Server) Faults() chaos.Faults {
	return s.proxy.Faults().With(chaos.BrokerCrash, chaos.BrokerPause)
}

// Inject implements [chaos.Server]. [chaos.BrokerCrash] is SIGKILL and, after
// d, a restart; [chaos.BrokerPause] is SIGSTOP and then SIGCONT. The proxy
// carries out the rest, so they reach only the clients of [Server.URL].
//
// If ctx ends first the fault is healed all the same, so that clients can
// still clean up.
func (s *Server) Inject(ctx context.Context, f chaos.Fault, d time.Duration) error {
	var begin, heal func() error
	switch f {
	case chaos.BrokerCrash:
		begin = s.Kill
		heal = func() error { return s.Restart(ctx) }
	case chaos.BrokerPause:
		begin = func() error { return s.onMain((*process).pause) }
		heal = func() error { return s.onMain((*process).resume) }
	default:
		return s.proxy.Inject(ctx, f, d)
	}
	err := begin()
	if err == nil {
		select {
		case <-time.After(d):
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return errors.Join(err, heal())
}

// Kill ends the server with SIGKILL. What it wrote stays in the page cache, so
// this shows nothing about power loss.
func (s *Server) Kill() error { return s.onMain((*process).kill) }

func (s *Server) onMain(do func(*process) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	return do(s.main)
}
