package sqlseam

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
)

// A Session is one connection as the service sees it. One goroutine at a time uses it.
type Session struct {
	client  *Client
	stage   *stage
	library string
	broken  atomic.Bool
	// locking says that it may hold a lock between statements.
	locking atomic.Bool
	// cut says that the connection broke while a reply was awaited.
	cut bool

	// io is held while the real connection is in use or changes hands.
	io     sync.Mutex
	wire   atomic.Pointer[wire]
	open   bool // the real connection is in a transaction
	sticky bool
	// These are SQLite's, and guarded by the stage's lock. holds is the lock that
	// a real transaction would have by now, and aside says that it has made way.
	holds lock
	aside bool

	// The transaction, as the service sees it.
	tx       seam.Turn // of its first step; nil outside one
	deadline time.Time
	failed   bool
	wrote    []seam.Write // guarded by the stage's lock
	actor    string       // who began it, or made the last call outside one; guarded likewise
}

// A Reply sums up what a statement did.
type Reply struct {
	// Rows counts the rows changed or returned.
	Rows int64
	// Answer holds the values returned, as [seam.Result] describes it.
	Answer []byte
	Err    error
}

// A work runs a statement's SQL on a real connection.
type work func(w *wire, text string) Reply

var errRolledBack = errors.New("commit unexpectedly resulted in rollback")

// Close ends the session, as a lost connection does.
func (s *Session) Close() error {
	if s.broken.Swap(true) {
		return nil
	}
	s.stage.outside(func() {
		s.interrupt()
		s.release()
		s.stage.settle()
	})
	s.stage.signal()
	return nil
}

// Broken reports whether the session has ended.
func (s *Session) Broken() bool { return s.broken.Load() }

// Statement reads text.
func (s *Session) Statement(text string) (*Statement, error) { return s.stage.db.statement(text) }

// Do takes the step for st and, unless a fault comes first, calls f outside
// the bubble with the session's real connection. It is for clients that do not
// use database/sql. It carries out a rollback by itself, without f.
func (s *Session) Do(ctx context.Context, st *Statement, f func(*sql.Conn) Reply) error {
	return s.do(ctx, st, false, func(w *wire, _ string) Reply { return f(w.conn) })
}

// Aside is Do with no step, for work that runs no statement, such as preparing one.
func (s *Session) Aside(f func(*sql.Conn) Reply) error {
	return s.peek(&Statement{}, func(w *wire, _ string) Reply { return f(w.conn) })
}

// Cut reports whether the connection broke during the last statement's reply, of
// which the client is then to get the first half of the rows.
func (s *Session) Cut() bool { return s.cut }

// InTransaction reports whether a transaction has begun and not ended.
func (s *Session) InTransaction() bool { return s.tx != nil }

// release gives the real connection back. The session has been marked broken.
func (s *Session) release() {
	engine := s.stage.db.engine
	s.io.Lock()
	defer s.io.Unlock()
	if w := s.wire.Swap(nil); w != nil && s.abort(w) == nil {
		engine.giveBack(w, s.sticky)
	}
	s.stage.mu.Lock()
	defer s.stage.mu.Unlock()
	s.stage.sessions = slices.DeleteFunc(s.stage.sessions, func(other *Session) bool { return other == s })
}

// abort rolls back, if there is a transaction. The caller holds io.
func (s *Session) abort(w *wire) error {
	if !s.open {
		return nil
	}
	s.open = false
	s.locking.Store(s.sticky)
	if s.stage.db.exclusive {
		s.stage.mu.Lock()
		defer s.stage.mu.Unlock()
		if s.aside { // it has no savepoint, and nothing to undo
			s.aside = false
			return nil
		}
		s.stage.owner = nil
	}
	return s.stage.db.engine.abort(w)
}

// rollback is no step: nobody can tell a late one from a pause before it, and
// database/sql calls it from goroutines of its own.
func (s *Session) rollback() error {
	if s.tx != nil && !s.Broken() && len(s.wrote) > 0 {
		s.tx.Tell("ROLLBACK")
	}
	return s.undo()
}

func (s *Session) undo() (err error) {
	if s.tx == nil {
		return nil
	}
	if !s.Broken() {
		s.stage.outside(func() {
			s.io.Lock()
			if w := s.wire.Load(); w != nil {
				err = s.abort(w)
			}
			s.io.Unlock()
			s.stage.settle()
		})
		s.stage.signal()
	}
	s.finish()
	return err
}

// finish forgets the transaction, and returns what it wrote.
func (s *Session) finish() (wrote []seam.Write) {
	s.stage.mu.Lock()
	defer s.stage.mu.Unlock()
	wrote, s.wrote, s.tx, s.failed, s.deadline = s.wrote, nil, nil, false, time.Time{}
	return wrote
}

func (s *Session) step(st *Statement, mayPanic bool) seam.Step {
	inside, exclusive := s.tx != nil, s.stage.db.exclusive
	step := seam.Step{
		Op: chaos.OpSQL, Text: st.text, Offer: chaos.SetOf(chaos.ConnectionBroken),
		Receiver: "database", Down: chaos.Outage, Library: s.library,
		Opens: st.kind == begins, Inside: inside, Sealed: inside && exclusive,
		Pinned: inside && s.library == databaseSQL, Deadline: s.deadline,
	}
	if st.kind == commits {
		step.Op, step.Pinned = chaos.OpCommit, false
	}
	if st.kind == commits && len(s.wrote) > 0 || st.kind == writes && !inside {
		step.Offer = step.Offer.With(chaos.CommitReplyLost, chaos.TxConflict)
	}
	// SQLite is busy only for a transaction's first write.
	if st.kind == writes && (!exclusive || len(s.wrote) == 0) {
		step.Offer = step.Offer.With(chaos.TxConflict)
	}
	if mayPanic {
		step.Offer = step.Offer.With(chaos.HandlerPanic)
	}
	return step
}

func (s *Session) do(ctx context.Context, st *Statement, mayPanic bool, f work) error {
	s.cut = false
	switch {
	case st.kind == rollsBack:
		return s.rollback()
	case s.client.gate == nil:
		return s.peek(st, f)
	case s.Broken() && !s.client.fenced.Load(): // the gate deals with an instance that is dead
		return s.fail(st, seam.ErrReset)
	}
	turn, err := s.client.gate.Enter(ctx, s.step(st, mayPanic))
	if err != nil {
		return s.fail(st, err)
	}
	if s.tx == nil {
		s.stage.mu.Lock()
		s.actor = turn.Actor()
		s.stage.mu.Unlock()
	}
	var reply Reply
	switch turn.Fault() {
	case chaos.ConnectionBroken, chaos.Outage:
		if s.cut = turn.Fault() == chaos.ConnectionBroken; s.cut && st.kind == reads {
			s.execute(turn, st, f) // for the rows that arrive before the break
		}
		s.Close()
		reply.Err = seam.ErrReset
	case chaos.TxConflict:
		reply = s.execute(turn, st, func(w *wire, _ string) Reply { return Reply{Err: s.stage.db.engine.conflict(w)} })
	default:
		reply = s.execute(turn, st, f)
	}
	res := s.account(turn, st, reply)
	if turn.Fault() == chaos.CommitReplyLost {
		s.Close()
		s.cut, res.Err = st.kind == writes, seam.ErrReset
	}
	turn.Leave(res)
	return res.Err
}

// fail returns err for a statement that did not run. A commit ends its
// transaction whatever happens.
func (s *Session) fail(st *Statement, err error) error {
	if st.kind == commits {
		_ = s.undo() // err says more
	}
	return err
}

// account brings the session's view of its transaction up to date.
func (s *Session) account(turn seam.Turn, st *Statement, reply Reply) seam.Result {
	res := seam.Result{Err: reply.Err, Answer: strconv.AppendInt(reply.Answer, reply.Rows, 10)}
	changed := st.kind == writes && reply.Rows > 0
	switch {
	case reply.Err != nil:
		s.failed = s.tx != nil
		_ = s.fail(st, nil)
	case st.kind == begins:
		s.tx = turn
	case st.kind == commits:
		res.Writes = s.finish()
	case changed && s.tx == nil:
		res.Writes = []seam.Write{st.write(reply.Rows)}
	}
	res.Open, res.Empty = s.tx != nil, reply.Rows == 0 && res.Writes == nil
	return res
}

// peek runs a statement that takes no step and may not write.
func (s *Session) peek(st *Statement, f work) error {
	if st.kind == begins || st.kind == commits {
		return nil
	}
	if changes.MatchString(st.whole) && st.kind != reads {
		return errViewWrites
	}
	var reply Reply
	now := s.stage.run.Now()
	s.stage.outside(func() { reply, _ = s.attempt(st, now, f, true) })
	return reply.Err
}
