package broker

import (
	"context"
	"errors"
	"io/fs"
	"slices"
)

// upkeep decides when to compact. log.mu guards it.
//
// A compaction writes a new state file. The segments before its position are
// then needed for their messages alone: one with none left is removed, and
// sparse ones are copied into packs. A backlog that fills its files is never
// copied. The caller that makes a compaction due runs it; the others carry on.
type upkeep struct {
	compacting  bool
	compactions int64
	replayFrom  int64  // the position of the last one
	freed       amount // since then
	stateSize   int64
	listed      int64 // the messages that the state file lists
	starved     bool  // the one under way has spent the reserve
	upgrading   bool  // the next state file is to have annexVersion
	finished    waitList[struct{}]

	// Only the caller that compacts uses these.
	litter  []string // files that could not be removed
	scratch []byte
}

// considerCompaction asks for one when the log has grown, or the backlog has
// shrunk, by many times what the state file would cost.
func (l *log) considerCompaction() {
	const timesCost, free, perListed = 8, 4 << 10, 2
	cost := l.stateSize - perListed*min(l.listed, l.freed.n) - free
	debt := max(l.start-l.replayFrom, l.freed.bytes+maxMessageHeader*l.freed.n)
	if len(l.segments) > 1 && debt >= max(l.segmentSize, timesCost*cost) && !l.compacting {
		l.wantsCompaction.Store(true)
	}
}

// compact runs a compaction unless one is under way. Failure costs only space:
// the next tries again, and anything worse has stopped the log.
func (b *Broker) compact() {
	l := b.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.wantsCompaction.Swap(false) && !l.compacting && l.failure() == nil {
		_ = b.compactLocked()
	}
}

// upgrade moves the log to the format version that has annexes. It goes before
// the first of them, so that an older build never takes one for damage.
func (b *Broker) upgrade(ctx context.Context) error {
	l := b.log
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.version.Load() < annexVersion {
		err := l.failure()
		switch l.upgrading = true; {
		case err != nil:
		case l.compacting:
			err = l.finished.wait(ctx, l.env, &l.mu, struct{}{})
		default:
			if err = b.compactLocked(); err != nil && l.failure() == nil {
				return because(ErrDiskFull, err)
			}
		}
		if err != nil {
			return refused(err)
		}
	}
	return nil
}

// compactLocked needs log.mu, and releases it meanwhile.
func (b *Broker) compactLocked() error {
	l := b.log
	l.compacting = true
	l.compactions++
	seal := l.sealSoon
	l.mu.Unlock()
	var err error
	if seal {
		err = l.commitForCompaction()
	}
	if err == nil {
		err = b.checkpoint()
	}
	l.mu.Lock()
	l.endCompaction()
	return err
}

func (l *log) endCompaction() {
	if l.starved {
		if l.starved, l.tight = false, false; l.failure() == nil {
			_ = l.refill(0) // what it gets, no other program can take
		}
	}
	l.compacting = false
	l.finished.wakeAll()
}

// commitForCompaction makes the log durable as far as it has come.
func (l *log) commitForCompaction() error {
	l.mu.Lock()
	pos := l.end()
	l.granted = pos
	l.mu.Unlock()
	return l.commit(context.Background(), pos, false)
}

func (b *Broker) checkpoint() error {
	l := b.log
	l.env.yield()
	b.mu.Lock()
	l.mu.Lock()
	st := state{pos: l.end(), lastID: b.lastID, compactions: l.compactions}
	segments, freed, ids, version := slices.Clone(l.segments), l.freed, l.newIDs, l.version.Load()
	if l.upgrading {
		version = annexVersion
	}
	l.replayFrom, l.freed = st.pos, amount{}
	l.mu.Unlock()
	content := startState(l.scratch[:0], version, st.pos, st.lastID, &b.seen)
	head, subs := len(content), b.subscriptions()
	b.mu.Unlock()

	// Each subscription is read a little after the position, while the others
	// run. Once the log is synced past all that, replay brings them into line.
	var live liveness
	st.subs = make([]subState, 0, len(subs))
	for _, s := range subs {
		l.env.yield()
		st.subs = append(st.subs, s.snapshot(&live))
	}
	live.settle()
	if err := l.commitForCompaction(); err != nil {
		return err
	}
	st.durable = l.synced.Load()

	weights := live.weights(segments)
	kept := l.repack(segments, weights, &live, st.compactions)
	content, err := l.adopt(kept, segments, content, &st)
	if err != nil {
		// The packs may have taken the last of the space.
		kept = nil
		for i, s := range segments {
			if weights[i] > 0 {
				kept = append(kept, s)
			}
		}
		content, err = l.adopt(kept, segments, content[:head], &st)
	}
	if cap(content) <= maxSpare {
		l.scratch = content
	}

	l.mu.Lock()
	if err != nil {
		l.freed.n += min(freed.n, 1) // still worth a squeeze
		l.mu.Unlock()
		return err
	}
	l.stateSize, l.listed, l.logSize = int64(len(content)), live.listed, 0
	l.newIDs -= ids
	l.version.Store(version)
	l.segmentsMu.Lock()
	l.segments = append(slices.Clip(kept), l.segments[len(segments):]...)
	l.segmentsMu.Unlock()
	for _, s := range l.segments {
		l.logSize += s.size
	}
	l.mu.Unlock()
	l.env.yield()
	l.retire(segments, kept)
	return nil
}

// adopt completes the state file so that it lists kept, and installs it. If
// that fails, it removes those of kept that are not among old.
func (l *log) adopt(kept, old []*segment, content []byte, st *state) ([]byte, error) {
	st.files = slices.Grow(st.files[:0], len(kept))
	for _, s := range kept {
		st.files = append(st.files, s.segmentID)
	}
	content = finishState(content, st)
	err := l.install(content)
	if err != nil {
		l.retire(kept, old)
	}
	return content, err
}

// install is writeState at the cost of the reserve, if need be.
func (l *log) install(content []byte) error {
	if err := l.failure(); err != nil {
		return err
	}
	litter := l.litter
	l.litter = nil
	for _, name := range litter {
		l.discard(name)
	}
	err := l.writeState(content)
	if err == nil || l.failure() != nil {
		return err
	}
	l.mu.Lock()
	l.starved = true
	spent := l.spendReserve(0)
	l.mu.Unlock()
	if !spent {
		return err
	}
	return l.writeState(content)
}

// retire closes and removes those of segments that are not among kept. Both are
// sorted by base.
func (l *log) retire(segments, kept []*segment) {
	for _, s := range segments {
		if i := segmentOf(kept, s.base); i < 0 || kept[i] != s {
			_ = s.file.Close() // nothing in it is needed
			l.discard(s.name())
		}
	}
}

// discard removes a file, now or at the next compaction. A log that has stopped
// cannot be sure which files it needs, and leaves them all to the next Open.
func (l *log) discard(name string) {
	if l.failure() != nil {
		return
	}
	if err := l.disk.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.litter = append(l.litter, name)
	}
}
