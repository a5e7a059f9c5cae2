package sqlseam

import (
	"slices"
	"sync"

	"github.com/ackward-dev/ackward/chaos/seam"
)

// A stage is a database during one run. It is safe for concurrent use.
type stage struct {
	db  *database
	run seam.Run

	mu       sync.Mutex // guards the rest, and SQLite's connection
	sessions []*Session
	closed   bool
	// owner has SQLite's one transaction.
	owner *Session
	// waiting holds the statements that wait for a lock of PostgreSQL's.
	waiting []*flight
	// changed is closed when a lock may have been freed. It is nil if nobody waits.
	changed chan struct{}

	inspecting sync.Mutex // keeps SQLite's writers out; taken before mu
}

// close rolls back whatever the run left open. It touches nothing of the run's
// bubble, and is called from outside it.
func (s *stage) close() {
	s.mu.Lock()
	s.closed = true
	sessions := slices.Clone(s.sessions)
	s.mu.Unlock()
	sever(sessions)
}

// sever ends sessions. Their statements are interrupted first, or one that
// waits for another's lock would get it and commit.
func sever(sessions []*Session) {
	for _, session := range sessions {
		session.broken.Store(true)
	}
	for _, session := range sessions {
		session.interrupt()
	}
	for _, session := range sessions {
		session.release()
	}
}

// outside calls f where it may use a connection. SQLite's needs no socket,
// timer or channel, and saves the trip.
func (s *stage) outside(f func()) {
	if s.db.exclusive {
		f()
	} else {
		s.run.Outside(f)
	}
}

// signal wakes those who wait for a lock.
func (s *stage) signal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// watch returns the channel that the next signal closes. The caller holds mu.
func (s *stage) watch() <-chan struct{} {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}
