package window

import (
	"cmp"
	"slices"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// An Ack is what the server needs to be told that a message is settled.
type Ack struct {
	// Seq rises within a lane: an offset, a delivery tag or a stream sequence.
	Seq uint64
	// Reply is where to send the ack, if the server has such a place.
	Reply string
}

// An Entry is a fetched message.
type Entry struct {
	model.Message
	Ack
	// Copy tells this stored message from others with its id, and stays the same
	// when the server sends it again. Without it, a revived letter could inherit
	// the failures that this process counted before another buried it.
	Copy uint64
	// Raw is for [Config.Bury]: whatever the server's message has that Message
	// cannot hold, such as another producer's repeated headers. It may be nil.
	Raw any
}

// An identity names a stored message from one lane to the next.
type identity struct {
	id   string
	copy uint64
}

func (e *Entry) identity() identity { return identity{e.ID, e.Copy} }

// A Lane is a run of messages that the server sends in order, for as long as
// this process owns it: a partition, a channel, or a pinned consumer.
type Lane struct {
	window *Window
	// Guarded by Window.mu.
	items []*item // in order of Seq; the first is not settled
	limit int     // the length at which to clear settled items out
	next  uint64  // one more than the highest Seq
	done  []Ack   // settled and not yet collected
}

// NewLane adds a lane.
func (w *Window) NewLane() *Lane {
	w.mu.Lock()
	defer w.mu.Unlock()
	l := &Lane{window: w}
	w.lanes[l] = true
	return l
}

// Add appends entries. One without an id is not for this subscription, and is
// settled at once.
func (l *Lane) Add(entries []Entry) {
	w := l.window
	items := make([]item, len(entries))
	w.mu.Lock()
	defer w.config.Ring()
	defer w.mu.Unlock()
	for i, e := range entries {
		if l.next = e.Seq + 1; e.ID == "" {
			l.done = append(l.done, e.Ack)
			w.settled.Ring()
			continue
		}
		it := &items[i]
		it.Entry, it.lane = e, l
		if t, ok := w.carried[e.identity()]; ok {
			it.tally = t
			delete(w.carried, e.identity())
		}
		l.items = append(l.items, it)
		w.count++
		it.size = int32(remote.Size(&it.Message))
		w.bytes += int(it.size)

		var ahead *item
		if w.keyed(it) {
			ahead, w.tails[e.Key] = w.tails[e.Key], it
		}
		if ahead != nil {
			ahead.behind = it
		} else {
			w.fresh.push(it)
		}
	}
}

// trim forgets settled items, also those behind one that is stuck.
func (l *Lane) trim() {
	for len(l.items) > 0 && l.items[0].gone {
		l.items[0] = nil
		l.items = l.items[1:]
	}
	if len(l.items) > l.limit {
		l.items = slices.DeleteFunc(l.items, func(it *item) bool { return it.gone })
		l.limit = 2*len(l.items) + 1024
	}
}

// Collect appends to acks those settled since the last call, in the order in
// which they were. Every message with a Seq below floor is settled.
func (l *Lane) Collect(acks []Ack) (_ []Ack, floor uint64) {
	l.window.mu.Lock()
	defer l.window.mu.Unlock()
	acks = append(acks, l.done...)
	l.done = l.done[:0]
	return acks, l.floor()
}

// Floor is [Lane.Collect] for a server that takes no single acks.
func (l *Lane) Floor() uint64 {
	l.window.mu.Lock()
	defer l.window.mu.Unlock()
	l.done = l.done[:0]
	return l.floor()
}

func (l *Lane) floor() uint64 {
	if len(l.items) > 0 {
		return l.items[0].Seq
	}
	return l.next
}

// Repeat notes that the server sent a message of the lane again. If that is
// settled, its ack was lost and will be collected once more.
func (l *Lane) Repeat(ack Ack) {
	l.window.mu.Lock()
	defer l.window.mu.Unlock()
	i, ok := slices.BinarySearchFunc(l.items, ack.Seq, func(it *item, seq uint64) int { return cmp.Compare(it.Seq, seq) })
	if !ok || l.items[i].gone {
		l.done = append(l.done, ack)
		l.window.settled.Ring()
	}
}

// Drop forgets a lane that the server has taken back. A message in a
// consumer's hands keeps its key closed until its turn ends.
func (l *Lane) Drop() {
	l.window.mu.Lock()
	defer l.window.mu.Unlock()
	l.window.drop(l)
}

func (w *Window) drop(l *Lane) {
	if len(w.carried) > 2*w.config.Limit {
		clear(w.carried) // those went to another process for good
	}
	for _, it := range l.items {
		if it.gone {
			continue
		}
		if it.attempts > 0 {
			w.carried[it.identity()] = it.tally
		}
		switch it.lane = nil; it.list {
		case &w.held:
		case nil:
			w.discard(it)
		default:
			w.remove(it)
		}
	}
	// A dropped message is not a settled one, so the floor must stay.
	l.next, l.items = l.floor(), nil
	delete(w.lanes, l)
	w.freed.Ring()
	w.config.Ring()
}
