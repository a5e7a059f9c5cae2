package broker

import (
	"cmp"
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
	starved bool // the one under way has spent the reserve
	finished    waitList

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

// squeeze frees what it can on a full disk, and reports whether that may have helped.
func (b *Broker) squeeze() bool {
	l := b.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.freed.n == 0 || l.compacting || l.failure() != nil {
		return false
	}
	l.starved = true
	l.spendReserve()
	l.frame, l.sealSoon = append(l.frame, byte(recordNothing)), true
	return b.compactLocked() == nil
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
		err = l.commit(context.Background(), l.position())
	}
	if err == nil {
		err = b.checkpoint()
	}
	l.mu.Lock()
	l.compacting, l.starved = false, false
	l.finished.wakeAll()
	return err
}

func (b *Broker) checkpoint() error {
	l := b.log
	l.env.yield()
	b.mu.Lock()
	l.mu.Lock()
	st := state{pos: l.end(), lastID: b.lastID, compactions: l.compactions}
	segments, freed := slices.Clone(l.segments), l.freed
	l.replayFrom, l.freed = st.pos, amount{}
	l.mu.Unlock()
	content := startState(l.scratch[:0], st.pos, st.lastID, &b.seen)
	subs := b.subscriptions()
	b.mu.Unlock()

	// Each subscription is read a little after the position, while the others
	// run. Once the log is synced past all that, replay brings them into line.
	live := liveness{floors: map[string]floor{}}
	for _, s := range subs {
		l.env.yield()
		st.subs = append(st.subs, s.snapshot(&live))
	}
	listed := int64(len(live.behind))
	live.settle()
	if err := l.commit(context.Background(), l.position()); err != nil {
		return err
	}
	st.durable = l.synced.Load()

	last := len(segments) - 1
	kept := l.repack(segments, &live, st.compactions)
	for _, s := range kept {
		st.files = append(st.files, s.segmentID)
	}
	content = finishState(content, &st)
	if cap(content) <= maxSpare {
		l.scratch = content
	}
	err := l.install(content)
	if err != nil {
		l.retire(kept, segments)
	}

	l.mu.Lock()
	if err == nil {
		l.stateSize, l.listed, l.logSize = int64(len(content)), listed, 0
		l.segmentsMu.Lock()
		l.segments = append(slices.Clip(kept), l.segments[last+1:]...)
		l.segmentsMu.Unlock()
		for _, s := range l.segments {
			l.logSize += s.size
		}
	} else {
		l.freed.n += min(freed.n, 1) // still worth a squeeze
	}
	l.mu.Unlock()
	if err == nil {
		l.env.yield()
		l.retire(segments, kept)
	}
	return err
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
	spent := l.spendReserve()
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

// liveness says which messages some subscription still needs.
type liveness struct {
	floors map[string]floor // by topic
	behind []needed         // those behind a cursor
}

// A floor is the position from which all of a topic's messages are needed.
type floor struct {
	topic *topic
	pos   int64
}

type needed struct{ pos, weight int64 }

func byPosition(a, b needed) int { return cmp.Compare(a.pos, b.pos) }

func (v *liveness) settle() {
	slices.SortFunc(v.behind, byPosition)
	v.behind = slices.Compact(v.behind)
}

// snapshot describes s for the state file, and adds what it needs to live.
func (s *subscription) snapshot(live *liveness) subState {
	s.mu.Lock()
	st := subState{id: s.id, topic: s.topic.name, name: s.name, from: s.from}
	first := len(live.behind)
	live.behind = slices.Grow(live.behind, s.admitted)
	for i := uint32(1); i < s.nodes.len; i++ {
		n := s.nodes.at(i)
		if n.size == 0 {
			continue
		}
		live.behind = append(live.behind, needed{n.pos, weigh(s.topic, amount{1, int64(n.size)})})
		if n.turns > 0 && n.next != deadNode {
			st.changes = appendChange(st.changes, change{recordOwed, s.id, n.pos, n.counts})
		}
	}
	for _, i := range s.dead.oldest(int(s.dead.n)) {
		n := s.nodes.at(s.dead.all.at(i).node)
		st.changes = appendChange(st.changes, change{recordDead, s.id, n.pos, n.counts})
	}
	s.mu.Unlock()

	mine, last := live.behind[first:], int64(0)
	slices.SortFunc(mine, byPosition)
	for _, m := range mine {
		st.owed, last = appendNumber(st.owed, m.pos-last), m.pos
	}
	if f, ok := live.floors[st.topic]; !ok || st.from < f.pos {
		live.floors[st.topic] = floor{s.topic, st.from}
	}
	return st
}

// closeLog waits for the calls under way, and leaves a state file that vouches
// for the whole log: after that, nothing in it can pass for a torn tail.
func (b *Broker) closeLog() error {
	l, ctx := b.log, context.Background()
	l.mu.Lock()
	for l.compacting {
		_ = l.finished.wait(ctx, l.env, &l.mu, 1) // fails only with its context
	}
	if l.failure() == nil && (l.end() != l.opened || l.replayFrom != l.opened) {
		_ = b.compactLocked() // the log is complete without it
	}
	l.compacting = true // for good
	l.mu.Unlock()
	err := cmp.Or(l.commit(ctx, l.position()), l.failure())

	l.mu.Lock()
	defer l.mu.Unlock()
	for l.syncing {
		_ = l.followers.wait(ctx, l.env, &l.mu, 0)
	}
	_ = l.stop(fs.ErrClosed)
	return cmp.Or(err, l.closeFiles())
}

func (l *log) closeFiles() error {
	var err error
	for _, s := range l.segments {
		err = cmp.Or(err, s.file.Close())
	}
	if l.reserveFile != nil {
		_ = l.reserveFile.Close() // only zeros
	}
	if l.release != nil {
		err = cmp.Or(err, l.release())
	}
	return err
}
