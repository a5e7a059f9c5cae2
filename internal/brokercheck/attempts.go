package brokercheck

import (
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// These rules hold a broker to its count of attempts: a message is
// dead-lettered when its failures run out, and no sooner.

// A trail is what a run on real time must know of a message's turns to tell a
// wrong count from one that moved, or that lost an attempt to a slow machine.
type trail struct {
	// These describe the latest delivery. changes is the sum of the upsets and
	// closes before it.
	client, attempt, changes int
	sentAt                   time.Time
	// A stint is a run of deliveries that certainly share one count.
	stint, stintNacks int
	highestAttempt    int
	// nackedAt is when the latest turn was nacked, if it certainly ended so, and
	// nackUpsets how many upsets had come before.
	nackedAt   time.Time
	nackUpsets int
	// calmDeath says that no upset came before the message was found dead.
	calmDeath bool
}

// A trailMark is a turn's place on its message's trail.
type trailMark struct {
	// nth counts the message's deliveries, and movedFrom is the client of the
	// one before if that was another.
	nth, stint, movedFrom int
	settledAt             time.Time
}

// client numbers the consumer's client, from 1.
func (c *consumer) client() int {
	if c.life.twin == nil {
		return 1
	}
	return 1 + c.number%2
}

// countAttempt notes that the broker has handed t out. The caller holds the lock.
func (c *consumer) countAttempt(t *turn) {
	f := &c.sub.fates[t.message]
	if f.deliveries++; c.run.Virtual() {
		return
	}
	if f.trail == nil {
		f.trail = new(trail)
	}
	tr, client, changes := f.trail, c.client(), c.upsets+c.sub.closes
	if client != tr.client && f.deliveries > 1 {
		t.movedFrom = tr.client
	}
	if client != tr.client || t.Attempt <= tr.attempt || changes != tr.changes || c.upset {
		tr.stint, tr.stintNacks = tr.stint+1, 0
	}
	tr.client, tr.attempt, tr.changes, tr.nackedAt = client, t.Attempt, changes, time.Time{}
	tr.sentAt, tr.highestAttempt = c.run.Now(), max(tr.highestAttempt, t.Attempt)
	t.stint, t.nth = tr.stint, f.deliveries
}

// withMove adds to the note of t's delivery that it came by another client than
// the one before, which a story could not otherwise show.
func (c *consumer) withMove(note *model.Note, t *turn) *model.Note {
	if t.movedFrom == 0 {
		return note
	}
	moved := model.Note{Text: fmt.Sprintf("moved from client %d to client %d", t.movedFrom, c.client())}
	if t.Attempt > 0 {
		moved.Text += fmt.Sprintf(", as attempt %d", t.Attempt)
	}
	if note != nil {
		moved.Fault = note.Fault
	}
	return &moved
}

// countFailure notes a nack that was confirmed within its turn. The caller holds the lock.
func (c *consumer) countFailure(t *turn, f *fate) {
	f.nacks++
	if c.Server == nil {
		f.nackers |= 1 << c.number
	} else {
		f.nackers |= 1 << c.client()
	}
	if tr := f.trail; tr != nil && t.stint == tr.stint {
		if tr.stintNacks++; t.nth == f.deliveries {
			tr.nackedAt, tr.nackUpsets = t.settledAt, c.upsets
		}
	}
}

// auditLate checks that the delivery t is not one too many. The caller holds the lock.
func (c *consumer) auditLate(t *turn, m *messageState, f *fate) {
	if !c.Guarantees.Has(model.DeadLetters) || f.lastReceipt != c.receipts {
		return
	}
	allowed := MaxAttempts
	if !c.Guarantees.Has(model.Dedup) {
		allowed *= max(m.copies, 1) // each has its own count
	}
	restarts, late := c.upsets+c.sub.closes, false
	switch {
	case c.flipped:
	case c.Guarantees.Has(model.NacksStick), c.Server == nil && c.Guarantees.Has(model.SurvivesKill|model.AcksStick):
		restarts = 0
	case c.Server != nil:
		// A consumer that joins may take the message to its client. However
		// often that happens, a count that visibly goes on must end in time.
		restarts += len(c.sub.consumers)
		late = t.stint == f.trail.stint && f.trail.stintNacks >= allowed
	}
	if !late && f.nacks < allowed*(1+restarts) {
		return
	}
	why := ""
	if c.Server != nil && restarts == 0 && bits.OnesCount16(f.nackers|1<<c.client()) > 1 {
		why = "\nit moved between clients, and the broker declares that its count goes with it (model.NacksStick)"
	}
	c.run.Record(finding(model.WrongDeadLetter, t.ID, c.sub.name,
		"%s got %s again after %d failures, where %d should have dead-lettered it%s", c.sub.name, t.ID, f.nacks, MaxAttempts, why))
	// A run on a server is not shrunk, and would go on to report all that waits behind it as lost.
	c.cured = c.cured || c.Server != nil
}

// leavePoison holds the consumer back while the poison has failed only through its
// client. Left to chance, half the runs on a server would never see it move.
func (c *consumer) leavePoison() {
	n := c.load.Poison - 1
	if c.Server == nil || !c.Guarantees.Has(model.NacksStick) || n < 0 || n >= len(c.sub.fates) {
		return
	}
	free := func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		f := &c.sub.fates[n]
		return f.nackers != 1<<c.client() || f.trail.nackedAt.IsZero() || c.run.Now().Sub(f.trail.nackedAt) > c.Lease
	}
	if !free() {
		c.actor.AwaitFor(c.Lease, free)
	}
}

// lookForEarlyDeath reads the dead letters right after the poison has failed.
// On real time, a later read could not rule out that leases had run out unseen.
func (c *consumer) lookForEarlyDeath() {
	if c.run.Virtual() {
		return
	}
	c.mu.Lock()
	n := c.load.Poison - 1
	look := n >= 0 && !c.cured && slices.ContainsFunc(c.turns, func(t turn) bool { return t.message == n }) &&
		c.sub.fates[n].deliveries < MaxAttempts
	c.mu.Unlock()
	if look {
		_ = c.inspect(c.actor, c.sub) // a later one finds it, though it can say less
	}
}

// auditEarly checks that message n, just found dead, has had its attempts. The
// caller holds the lock.
func (w *world) auditEarly(sub *subState, n int) {
	if !w.Guarantees.Has(model.DeadLetters) {
		return
	}
	m, f := &w.messages[n], &sub.fates[n]
	if bits.OnesCount16(f.nackers) > 1 {
		w.situations |= failuresSpread
	}
	oneCopy := w.Guarantees.Has(model.Dedup) || m.copies == 1
	switch {
	case !f.wasDead && f.deliveries < MaxAttempts && w.noneUnseen(m, f, oneCopy):
		w.run.Record(finding(model.WrongDeadLetter, m.ID, sub.name,
			"%s was dead-lettered in %s after %d of its %d attempts", m.ID, sub.name, f.deliveries, MaxAttempts))
	// Each upset may have spent one attempt unseen, and each copy has its own.
	case f.wasDead && f.deliveries+w.upsets-f.upsets < MaxAttempts && oneCopy && w.run.Virtual():
		w.run.Record(finding(model.WrongDeadLetter, m.ID, sub.name,
			"%s was sent back to %s, and is dead again after %d of its %d fresh attempts", m.ID, sub.name, f.deliveries, MaxAttempts))
	}
	if f.trail != nil {
		f.trail.calmDeath = w.upsets == 0 && !f.wasDead
	}
}

// noneUnseen reports whether attempts that no consumer saw cannot make up for
// those that m lacks. Each takes an upset or, on real time, a whole lease.
func (w *world) noneUnseen(m *messageState, f *fate, oneCopy bool) bool {
	if w.run.Virtual() {
		return w.upsets == 0
	}
	now := w.run.Now()
	if leases := int(now.Sub(m.firstSent) / w.surely(now).Sub(now)); w.upsets == 0 && f.deliveries+leases < MaxAttempts {
		return true
	}
	// The broker's own count covers the time up to the last turn, however long that was.
	tr := f.trail
	return tr != nil && oneCopy && tr.attempt > 0 && tr.highestAttempt < MaxAttempts &&
		now.Before(w.surely(tr.nackedAt)) && tr.nackUpsets == w.upsets && !w.upset
}

// triedInFull reports whether the death of message n put the count to the test.
// It is asked at the revival, when no delivery is on its way any more. The
// caller holds the lock.
func (w *world) triedInFull(sub *subState, n int) bool {
	f := &sub.fates[n]
	if w.run.Virtual() || f.deliveries >= MaxAttempts {
		return true
	}
	if w.Server != nil && f.trail != nil && f.trail.calmDeath {
		w.doubt = fmt.Sprintf("%s was dead in %s after %d of its %d attempts, but was found so late that leases may have run out unseen",
			w.messages[n].ID, sub.name, f.deliveries, MaxAttempts)
	}
	return false
}
