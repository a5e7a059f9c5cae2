package sqlseam

import (
	"cmp"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/chaos/seam"
)

// execute runs a statement, and waits in the scheduler for the locks that it needs.
func (s *Session) execute(turn seam.Turn, st *Statement, f work) Reply {
	if s.stage.db.exclusive {
		return s.executeAlone(turn, st, f)
	}
	return s.executeShared(turn, st, f)
}

// attempt runs a statement now. On SQLite it returns a channel to wait for
// instead, if another session's transaction is in the way and force is not set.
func (s *Session) attempt(st *Statement, now time.Time, f work, force bool) (Reply, <-chan struct{}) {
	stage := s.stage
	s.io.Lock()
	defer s.io.Unlock()
	if s.Broken() {
		return Reply{Err: seam.ErrReset}, nil
	}
	w, err := s.wire.Load(), error(nil)
	if w == nil {
		if w, err = stage.db.engine.borrow(); err != nil {
			return Reply{Err: err}, nil
		}
		s.wire.Store(w)
	}
	if stage.db.exclusive {
		stage.mu.Lock()
		defer stage.mu.Unlock()
		if owner := stage.owner; owner != nil && owner != s && !force && (st.kind != reads || s.aside || len(owner.wrote) > 0) {
			return Reply{}, stage.watch()
		}
		if err := s.resume(w, st); err != nil {
			return Reply{Err: err}, nil
		}
	}
	text, err := stage.db.engine.prepare(st, now)
	if err != nil {
		return Reply{Err: err}, nil
	}
	s.sticky = s.sticky || st.sticky
	s.locking.Store(s.sticky || s.open || st.kind == begins)
	reply := f(w, text)
	if reply.Err != nil {
		return reply, nil
	}
	if !stage.db.exclusive {
		stage.mu.Lock()
		defer stage.mu.Unlock()
	}
	switch s.holds = max(s.holds, st.takes); {
	case st.kind == begins:
		s.open, s.holds, stage.owner = true, st.takes, s
	case st.kind == commits && s.open:
		s.open, stage.owner = false, nil
		s.locking.Store(s.sticky)
	case st.kind == writes && s.open && reply.Rows > 0:
		s.wrote = append(s.wrote, st.write(reply.Rows))
	}
	return reply, nil
}

// A flight is a statement on its way through PostgreSQL. All of it lives
// outside the bubble.
type flight struct {
	session *Session
	done    chan struct{}
	reply   Reply
}

// land waits until f has finished or is blocked by a lock, and reports which.
func (f *flight) land() (finished bool) {
	for pause := 300 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		select {
		case <-f.done:
			return true
		case <-time.After(pause):
		}
		if w := f.session.wire.Load(); w != nil && f.session.hasRival() && f.session.stage.db.engine.(*postgres).blocked(w) {
			return false
		}
	}
}

// hasRival reports whether another session may hold a lock. Asking the server costs more than most statements.
func (s *Session) hasRival() bool {
	s.stage.mu.Lock()
	defer s.stage.mu.Unlock()
	return slices.ContainsFunc(s.stage.sessions, func(other *Session) bool { return other != s && other.locking.Load() })
}

// settle lets the statements that waited for a lock run as far as they can, so
// that none races with the next step. It runs outside the bubble.
func (s *stage) settle() {
	s.mu.Lock()
	waiting := slices.Clone(s.waiting)
	s.mu.Unlock()
	// One that finishes may free another that was asked before it.
	for before := -1; before != len(waiting); {
		before = len(waiting)
		waiting = slices.DeleteFunc(waiting, (*flight).land)
	}
}

// executeShared is PostgreSQL's way: the server decides who waits.
func (s *Session) executeShared(turn seam.Turn, st *Statement, f work) Reply {
	stage, now := s.stage, s.stage.run.Now()
	fl := &flight{session: s}
	defer func() {
		stage.mu.Lock()
		stage.waiting = slices.DeleteFunc(stage.waiting, func(other *flight) bool { return other == fl })
		others := len(stage.waiting) > 0
		stage.mu.Unlock()
		if others {
			stage.run.Outside(stage.settle)
			stage.signal()
		}
	}()
	var finished bool
	stage.run.Outside(func() {
		fl.done = make(chan struct{})
		go func() {
			defer close(fl.done)
			fl.reply, _ = s.attempt(st, now, f, false)
		}()
		finished = fl.land()
	})
	for !finished {
		stage.mu.Lock()
		if !slices.Contains(stage.waiting, fl) {
			stage.waiting = append(stage.waiting, fl)
		}
		freed := stage.watch()
		stage.mu.Unlock()
		if stage.run.Outside(func() { finished = fl.land() }); finished {
			break
		}
		if err := turn.Wait(s.awaited(), freed, 24*time.Hour); err != nil {
			// Drivers drop the connection when a context ends a statement.
			s.Close()
			stage.run.Outside(func() { <-fl.done })
			if fl.reply.Err != nil || s.tx != nil {
				return Reply{Err: err}
			}
			break // it got through first
		}
	}
	return fl.reply
}

// awaited words the lock of PostgreSQL's that the session waits for.
func (s *Session) awaited() (what string) {
	var blockers []int64
	if w := s.wire.Load(); w != nil {
		s.stage.run.Outside(func() { what, blockers = s.stage.db.engine.(*postgres).awaited(w) })
	}
	what = cmp.Or(what, "a lock")
	s.stage.mu.Lock()
	defer s.stage.mu.Unlock()
	for _, other := range s.stage.sessions {
		if w := other.wire.Load(); w != nil && other.actor != "" && slices.Contains(blockers, w.pid) {
			return heldBy(what, other.actor)
		}
	}
	return what
}

func heldBy(what, actor string) string {
	if actor == "" {
		return what
	}
	return what + " that " + actor + " holds"
}

// interrupt returns once the session runs no statement. It has been marked
// broken, so it starts no other.
func (s *Session) interrupt() {
	server, shared := s.stage.db.engine.(*postgres)
	if !shared {
		return
	}
	for !s.io.TryLock() {
		if w := s.wire.Load(); w != nil && server.blocked(w) {
			server.cancel(w)
		}
		time.Sleep(100 * time.Microsecond)
	}
	s.io.Unlock()
}
