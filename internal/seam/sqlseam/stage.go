package sqlseam

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	scheduler "github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/seam"
)

// A Stage is a database during one run. It is safe for concurrent use.
type Stage struct {
	db  *Database
	run *scheduler.Run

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

// Stage ends the last run's sessions and resets the database for run.
func (d *Database) Stage(run *scheduler.Run) (s *Stage, err error) {
	s = &Stage{db: d, run: run}
	last := d.stage
	d.stage = s
	s.outside(func() {
		if last != nil {
			last.Close()
		}
		err = d.engine.reset()
	})
	if err != nil {
		return nil, fmt.Errorf("resetting the database: %w", err)
	}
	return s, nil
}

// Close rolls back whatever the run left open. It touches nothing of the run's
// bubble, and is called from outside it.
func (s *Stage) Close() {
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
func (s *Stage) outside(f func()) {
	if s.db.exclusive {
		f()
	} else {
		s.run.Outside(f)
	}
}

// signal wakes those who wait for a lock.
func (s *Stage) signal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// watch returns the channel that the next signal closes. The caller holds mu.
func (s *Stage) watch() <-chan struct{} {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// A Client is one instance's way to the database. It is the driver of its DB.
type Client struct {
	stage   *Stage
	gate    seam.Gate
	db      *sql.DB
	fenced  atomic.Bool
	onClose []func() // guarded by the stage's lock
}

// Client connects an instance, whose calls pass gate.
func (s *Stage) Client(gate seam.Gate) *Client {
	c := &Client{stage: s, gate: gate}
	c.db = sql.OpenDB(c)
	return c
}

// DB returns the client's pool. Close it when the run is over.
func (c *Client) DB() *sql.DB { return c.db }

// Postgres reports whether the database is PostgreSQL.
func (c *Client) Postgres() bool { return !c.stage.db.exclusive }

// OnClose has f called when the client's pool is closed.
func (c *Client) OnClose(f func()) {
	c.stage.mu.Lock()
	defer c.stage.mu.Unlock()
	c.onClose = append(c.onClose, f)
}

// Close is called by the pool as it closes.
func (c *Client) Close() error {
	c.stage.mu.Lock()
	hooks := c.onClose
	c.stage.mu.Unlock()
	for _, f := range hooks {
		f()
	}
	return nil
}

// Fence rolls back the client's transactions and frees its locks, and makes
// every later call fail.
func (c *Client) Fence() {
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

// A View reads what has been committed. It takes no steps and meets no faults.
type View struct{ client *Client }

// Inspect calls f with a view, unless that would show a transaction half done,
// as it can on SQLite. It reports whether it did.
func (s *Stage) Inspect(f func(*View)) bool {
	if s.db.exclusive {
		s.inspecting.Lock()
		defer s.inspecting.Unlock()
		s.mu.Lock()
		busy := s.owner != nil && len(s.owner.wrote) > 0
		s.mu.Unlock()
		if busy {
			return false
		}
	}
	v := &View{&Client{stage: s}}
	defer func() {
		if v.client.db != nil {
			v.client.db.Close()
			v.client.Fence()
		}
	}()
	f(v)
	return true
}

var errViewWrites = errors.New("an invariant or observation may only read")

// DB returns the view as a pool, which lasts as long as the view.
func (v *View) DB() *sql.DB {
	if v.client.db == nil {
		v.client.db = sql.OpenDB(v.client)
	}
	return v.client.db
}

// Query returns the rows of a query.
func (v *View) Query(text string) (Rows, error) {
	session := v.client.Session()
	defer session.Close()
	return session.query(v.client.stage.run.Context(), text, nil)
}

// Shift moves every sequence to a far range of its own, which shows where its values go.
func (s *Stage) Shift() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outside(func() { err = s.db.engine.shift() })
	return err
}

// Counters returns the columns, as "table.column", that a run on a shifted
// stage has filled from a counter that could not be shifted.
func (s *Stage) Counters() ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.db.engine.counters()
}
