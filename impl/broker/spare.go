package broker

import (
	"slices"
	"sync"
)

// A small broker costs mostly its allocations, so Close hands its memory on to
// the next. That is nothing to a service, but a simulation opens a broker after
// every crash. Nothing here may hold a channel, which belongs to one synctest bubble.

// A starter is the first memory of a broker on disk, until it outgrows it.
type starter struct {
	topics              [2]row[string, *topic]
	subs                [4]row[string, *subscription]
	ring                [minWindow]seenID
	buckets             [minWindow]bucket
	frame, spare, state [minFrameRoom]byte
}

var starters = sync.Pool{New: func() any { return new(starter) }}

func (b *Broker) takeStarter() {
	m, l := starters.Get().(*starter), b.log
	b.starter, b.topics.rows, b.subs.rows, b.seen.ring, b.seen.buckets = m, m.topics[:0], m.subs[:0], m.ring[:], m.buckets[:]
	l.frame, l.spare, l.scratch = startFrame(m.frame[:]), m.spare[:0], m.state[:0]
}

// passStarter is for a broker whose log is closed, and that has let go of its
// tables and its window.
func (b *Broker) passStarter() {
	m, l := b.starter, b.log
	l.mu.Lock()
	defer l.mu.Unlock()
	// Records that were never written must still keep a late commit from succeeding.
	b.starter, l.frame, l.spare, l.scratch = nil, slices.Clone(l.frame), nil, nil
	clear(m.topics[:])
	clear(m.subs[:])
	clear(m.ring[:])
	clear(m.buckets[:])
	starters.Put(m)
}

// A workspace is all of a subscription that grows with its work.
type workspace struct {
	queue
	// On disk: the records of the call that holds the lock.
	records []byte
	reader  reader
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// noWork is the workspace of every subscription of a closed broker. The calls
// that were under way find nothing to do in it, and so only read it.
var noWork workspace

// These bound the lists and the buffers of a workspace or a replay that is kept.
const maxSpareItems, maxSpareBytes = 64, 64 << 10

// recycle empties w and hands it on, if it is small.
func (w *workspace) recycle() {
	q, r := &w.queue, &w.reader
	items := max(int(q.nodes.len), int(q.dead.all.len), len(q.lanes.all), cap(r.refs))
	if items > maxSpareItems || q.bodies.len > 0 || cap(w.records)+cap(r.scratch) > maxSpareBytes {
		return
	}
	q.nodes.reset()
	q.lanes.reset()
	q.dead.reset()
	q.freeNode, q.admitted, q.ready, q.held, q.settling, q.paused = 0, 0, laneList{}, laneList{}, laneList{}, q.paused[:0]
	w.records, r.log = w.records[:0], nil
	workspaces.Put(w)
}
