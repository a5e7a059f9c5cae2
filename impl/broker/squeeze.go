package broker

import (
	"context"
	"errors"
)

// squeeze frees what it can for a publish that has met a full disk, and reports
// whether that may have helped.
func (b *Broker) squeeze() bool {
	l := b.log
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.freed.n > 0 && !l.compacting && b.squeezeLocked() == nil
}

// insist follows a commit to pos that has failed with err. If that was for lack
// of space, it takes the last of the reserve.
func (b *Broker) insist(ctx context.Context, pos int64, err error) error {
	l := b.log
	for errors.Is(err, errNoSpace) {
		l.mu.Lock()
		hopeless := !l.hasReserve() || l.failure() != nil
		if hopeless || !l.compacting {
			if !hopeless && l.synced.Load() < pos {
				_ = b.squeezeLocked() // only the records matter here
			}
			l.mu.Unlock()
			break
		}
		// The compaction under way may free enough.
		err = l.finished.wait(ctx, l.env, &l.mu, struct{}{})
		if l.mu.Unlock(); err == nil {
			err = l.commit(ctx, pos, false)
		}
	}
	if l.synced.Load() >= pos {
		return nil
	}
	return err
}

// squeezeLocked is a compaction with the whole reserve, which also ends the
// active segment so that its garbage can go. It needs log.mu, and releases it
// meanwhile.
func (b *Broker) squeezeLocked() error {
	l := b.log
	if err := l.failure(); err != nil {
		return err
	}
	// Were the records written and the state file not, the floor would be gone.
	// While it stands, deleting subscriptions can always make the state fit.
	if l.hasReserve() {
		l.compacting = true
		pos, segments := l.start, l.segments
		l.mu.Unlock()
		size := int64(len(b.draftState(pos, segments)))
		l.mu.Lock()
		if err := l.fillReserve(frameSize(l.pending()) + size + slack); err != nil {
			l.endCompaction()
			return err
		}
	}
	l.starved = true
	l.spendReserve(0)
	l.frame, l.sealSoon = append(l.frame, byte(recordNothing)), true
	return b.compactLocked()
}

// draftState returns a state file for a log that consists of segments and ends at pos.
func (b *Broker) draftState(pos int64, segments []*segment) []byte {
	b.mu.Lock()
	st := state{pos: pos, durable: pos, lastID: b.lastID, compactions: b.log.compactions}
	content, subs := startState(nil, b.log.version.Load(), pos, b.lastID, &b.seen), b.subscriptions()
	b.mu.Unlock()
	var live liveness
	for _, s := range subs {
		sub := s.snapshot(&live)
		sub.from = min(sub.from, pos)
		st.subs = append(st.subs, sub)
	}
	for _, s := range segments {
		st.files = append(st.files, s.segmentID)
	}
	return finishState(content, &st)
}
