package broker

import (
	"container/heap"
	"slices"
)

// A lane is the queue of one key in one subscription. Only its head can be
// delivered, which is all that per-key order takes. A message without a key has
// a lane to itself. A lane exists only while it has work, so the number of keys
// ever seen costs nothing.
type lane struct {
	key        uint64
	due        int64  // held: the instant its lease ends; settling: a log position
	holder     uint64 // held: the consumer
	idHash     uint64 // held, on disk: of the head's id
	turn       uint32 // held: tells this delivery from others
	head, tail uint32 // nodes
	revived    uint32 // the node last revived into it, while that is there
	prev, next uint32 // in the list of its state
	chain      uint32 // in its bucket
	state      laneState
}

type laneState uint8

const (
	laneFree     laneState = iota
	laneReady              // its head can be delivered
	laneHeld               // a consumer has its head
	lanePaused             // its head is backing off, or not yet due
	laneSettling           // its last head is gone, but the log is not yet synced
)

// lanes holds the lanes of a subscription and finds them by key. They refer to
// each other by index, which keeps them out of the garbage collector's sight.
type lanes struct {
	all     []lane // all[0] stands for none, and absorbs writes to it
	buckets []uint32
	free    uint32
	used    int
}

func (ls *lanes) bucket(key uint64) *uint32 { return &ls.buckets[key&uint64(len(ls.buckets)-1)] }

// find returns the lane of key, or 0.
func (ls *lanes) find(key uint64) uint32 {
	if key == 0 || ls.used == 0 {
		return 0
	}
	i := *ls.bucket(key)
	for i != 0 && ls.all[i].key != key {
		i = ls.all[i].chain
	}
	return i
}

// open makes a lane that holds node and is in no list yet.
func (ls *lanes) open(key uint64, node uint32) uint32 {
	if ls.free == 0 {
		ls.grow()
	}
	i := ls.free
	l := &ls.all[i]
	ls.free = l.next
	ls.used++
	l.key, l.head, l.tail = key, node, node
	if key != 0 {
		b := ls.bucket(key)
		l.chain, *b = *b, i
	}
	return i
}

func (ls *lanes) grow() {
	if len(ls.all) == 0 {
		ls.all = append(slices.Grow(ls.all, 4), lane{})
	}
	ls.free = uint32(len(ls.all))
	ls.all = append(ls.all, lane{})
	// Sparse buckets make nearly every chain one link long, and so predictable.
	if 8*ls.used < len(ls.buckets) {
		return
	}
	ls.buckets = make([]uint32, max(32, 2*len(ls.buckets)))
	for i := range ls.all {
		if l := &ls.all[i]; l.key != 0 {
			b := ls.bucket(l.key)
			l.chain, *b = *b, uint32(i)
		}
	}
}

func (ls *lanes) reset() {
	clear(ls.buckets)
	ls.all, ls.free, ls.used = ls.all[:0], 0, 0
}

// close frees a lane that is empty and in no list.
func (ls *lanes) close(i uint32) {
	l := &ls.all[i]
	if l.key != 0 {
		link := ls.bucket(l.key)
		for *link != i {
			link = &ls.all[*link].chain
		}
		*link = l.chain
	}
	l.key, l.state, l.next = 0, laneFree, ls.free
	ls.free = i
	ls.used--
}

// A laneList is a queue from which any lane can leave.
type laneList struct {
	first, last uint32
	len         int
}

func (q *laneList) push(all []lane, i uint32, state laneState) {
	l := &all[i]
	l.prev, l.next, l.state = q.last, 0, state
	all[q.last].next = i
	if q.len == 0 {
		q.first = i
	}
	q.last = i
	q.len++
}

func (q *laneList) remove(all []lane, i uint32) {
	prev, next := all[i].prev, all[i].next
	all[prev].next, all[next].prev = next, prev
	if prev == 0 {
		q.first = next
	}
	if next == 0 {
		q.last = prev
	}
	q.len--
}

// pauses is a heap of the paused lanes.
type pauses []pause

type pause struct {
	until instant
	lane  uint32
}

func (p pauses) Len() int           { return len(p) }
func (p pauses) Less(i, j int) bool { return p[i].until < p[j].until }
func (p pauses) Swap(i, j int)      { p[i], p[j] = p[j], p[i] }

// Push and Pop only complete heap.Interface. Passing a pause through them
// would allocate, so add and takeFirst do that themselves.
func (p *pauses) Push(any) {}
func (p *pauses) Pop() any { return nil }

func (p *pauses) add(x pause) {
	*p = append(*p, x)
	heap.Push(p, nil)
}

func (p *pauses) takeFirst() uint32 {
	heap.Pop(p)
	last := len(*p) - 1
	lane := (*p)[last].lane
	*p = (*p)[:last]
	return lane
}
