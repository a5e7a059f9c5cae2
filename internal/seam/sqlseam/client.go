package sqlseam

import (
	"slices"
	"sync/atomic"

	"github.com/ackward-dev/ackward/chaos/seam"
)

// A Client is one instance's way to the database. It is the driver of its pool.
type Client struct {
	stage *stage
	// gate is nil for a client that only reads what is committed, and takes no steps.
	gate   seam.Gate
	fenced atomic.Bool
}

// Postgres reports whether the database is PostgreSQL.
func (c *Client) Postgres() bool { return !c.stage.db.exclusive }

// OnEnd has f called when the run is over.
func (c *Client) OnEnd(f func()) { c.gate.OnEnd(f) }

// Session opens a session for the client library with that import path.
func (c *Client) Session(library string) *Session {
	s := &Session{client: c, stage: c.stage, library: library}
	c.stage.mu.Lock()
	defer c.stage.mu.Unlock()
	s.broken.Store(c.fenced.Load() || c.stage.closed)
	c.stage.sessions = append(c.stage.sessions, s)
	return s
}

// fence rolls back the client's transactions and frees its locks, and makes
// every later call fail.
func (c *Client) fence() {
	s := c.stage
	s.mu.Lock()
	c.fenced.Store(true)
	own := slices.DeleteFunc(slices.Clone(s.sessions), func(session *Session) bool { return session.client != c })
	s.mu.Unlock()
	s.outside(func() {
		sever(own)
		s.settle()
	})
	s.signal()
}
