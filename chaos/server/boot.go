package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"
)

const (
	bootTimeout  = 2 * time.Minute
	probeTimeout = 2 * time.Second
	probeEvery   = 20 * time.Millisecond
)

var errClosed = errors.New("the server is closed")

func (s *Server) firstBoot(ctx context.Context) (err error) {
	for name, text := range s.plan.files {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	if s.plan.format != nil {
		p, err := s.spawn(s.plan.format)
		if err != nil {
			return err
		}
		select {
		case <-p.exited:
		case <-ctx.Done():
			return errors.Join(ctx.Err(), p.kill())
		}
		if p.err != nil {
			return s.gaveUp(p)
		}
	}
	if s.plan.sidekick != nil {
		if s.sidekick, err = s.spawn(s.plan.sidekick); err != nil {
			return err
		}
	}
	return s.Restart(ctx)
}

// Restart starts a killed server again, on the same data and address, and
// returns once it answers. If the server is running, it only waits for that.
func (s *Server) Restart(ctx context.Context) error {
	p, err := s.running()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	for !s.answers(ctx) {
		select {
		case <-p.exited:
			return s.gaveUp(p)
		case <-ctx.Done():
			return fmt.Errorf("wait for the server to answer: %w", ctx.Err())
		case <-time.After(probeEvery):
		}
	}
	return nil
}

// running returns the server's process, starting it if there is none.
func (s *Server) running() (_ *process, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	if !s.main.alive() {
		s.main, err = s.spawn(s.plan.run)
	}
	return s.main, err
}

func (s *Server) gaveUp(p *process) error {
	return fmt.Errorf("the server ended (%v) after printing:\n%s", p.cmd.ProcessState, lastLines(s.Log()))
}

// answers reports whether the server greets a new client in its own protocol.
// An open port is not enough: Redis and PostgreSQL accept while they recover.
func (s *Server) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := io.WriteString(conn, s.recipe.hello); err != nil {
		return false
	}
	reply := make([]byte, 64)
	n, _ := conn.Read(reply)
	return s.recipe.welcome.Match(reply[:n])
}
