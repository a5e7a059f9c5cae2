package sqlseam

import (
	"errors"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/chaos/seam"
)

// On SQLite, transactions take turns on the one connection. A service that goes
// round its own transaction would wait for itself, so it gets what a file in WAL
// mode would give it: any read, and a write unless the transaction has made one.

type lock uint8

const (
	noLock lock = iota
	readLock
	staleLock // it has read, and another has written since
	writeLock
)

// executeAlone runs a statement once no other transaction is in its way.
func (s *Session) executeAlone(turn seam.Turn, st *Statement, f work) Reply {
	stage := s.stage
	patience := 5 * time.Second
	if stage.run.Virtual() {
		patience = 5 * time.Minute // longer than any stall
	}
	for force := false; ; {
		stage.inspecting.Lock()
		reply, freed := s.attempt(st, stage.run.Now(), f, force)
		stage.inspecting.Unlock()
		if freed == nil {
			if st.kind == commits {
				stage.signal()
			}
			return reply
		}
		var err error
		switch holder := stage.holder(); {
		case st.kind == reads && !s.aside && holder != "" && (holder == turn.Actor() || holder == turn.Handler()):
			force = true
		case holder == turn.Actor():
			err = stage.makeWay(holder)
		default:
			if err = turn.Wait(heldBy("the database's write lock", holder), freed, patience); errors.Is(err, seam.ErrWaitedOut) {
				err = stage.busy(fmt.Sprintf("%s has kept a transaction open for %v", holder, patience))
			}
		}
		if err != nil {
			return Reply{Err: err}
		}
	}
}

func (s *stage) holder() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner == nil {
		return ""
	}
	return s.owner.actor
}

// busy returns the driver's SQLITE_BUSY, with a reason that it cannot know.
func (s *stage) busy(why string) error {
	return fmt.Errorf("%w: %s", s.db.engine.conflict(nil), why)
}

// makeWay sets the holder's transaction aside, unless it has the write lock.
func (s *stage) makeWay(holder string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	owner := s.owner
	switch {
	case owner == nil || owner.actor != holder:
		return nil
	case owner.holds == writeLock:
		return s.busy("this goroutine has written in a transaction that is still open, and now goes round it; use that transaction, end it first, or check on PostgreSQL if you deploy there")
	}
	owner.aside, s.owner = true, nil
	return s.db.engine.(*sqlite).wire.run(sqliteCommit)
}

// resume takes up a transaction that was set aside, and refuses it a write that
// may rest on a stale read. The caller holds the stage's lock.
func (s *Session) resume(w *wire, st *Statement) error {
	if s.aside {
		if s.aside, s.stage.owner = false, s; s.holds == readLock {
			s.holds = staleLock
		}
		if err := w.run(sqliteBegin); err != nil {
			return err
		}
	}
	if s.open && s.holds == staleLock && st.kind == writes {
		return s.stage.busy("this transaction has read, and its goroutine has since written outside it; use the transaction for both, or check on PostgreSQL if you deploy there")
	}
	return nil
}
