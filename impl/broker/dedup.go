package broker

import (
	"hash/maphash"
	"iter"
)

// seed places ids and keys in tables. It is random so that no input can be
// made to collide, and it decides nothing else.
var seed = maphash.MakeSeed()

// A window remembers the latest ids, exactly.
//
// The ids lie in a ring, and each links to the one before it in its bucket. A
// walk stops at the first link that has left the window, so nothing is ever
// deleted. Each bucket also has a small Bloom filter of its chain, with which
// a new id costs one cache miss and hardly ever a walk.
type window struct {
	limit   uint32
	count   uint32 // ids in the window
	serial  uint32 // of the latest id; may wrap
	ring    []seenID
	buckets []bucket // as many as the ring has slots, a power of two
}

const minWindow = 16

type seenID struct {
	id    string
	topic *topicName
	older uint32
}

type bucket struct{ latest, filter uint32 }

// A topicName is a name with its hash.
type topicName struct {
	name string
	hash uint64
}

func newTopicName(name string) *topicName { return &topicName{name, maphash.String(seed, name)} }

func (w *window) place(t *topicName, id string) (b *bucket, bits uint32) {
	h := maphash.Comparable(seed, id) ^ t.hash
	return &w.buckets[h&uint64(len(w.buckets)-1)], 1<<(h>>59) | 1<<(h>>54&31)
}

func (w *window) chained(b *bucket, t *topicName, id string) bool {
	// Ages must rise, which ends the walk even at a link from before a wrap.
	for at, least := b.latest, uint32(0); ; {
		age := w.serial - at
		if age < least || age >= w.count {
			return false
		}
		e := &w.ring[at&uint32(len(w.ring)-1)]
		if e.id == id && e.topic.name == t.name {
			return true
		}
		at, least = e.older, age+1
	}
}

func (w *window) has(t *topicName, id string) bool {
	if w.count == 0 {
		return false
	}
	b, _ := w.place(t, id)
	return w.chained(b, t, id)
}

// add remembers id, and reports whether it is new.
func (w *window) add(t *topicName, id string) bool {
	if int(w.count) == len(w.ring) && w.count < w.limit {
		w.grow()
	} else if w.limit == 0 {
		return true
	}
	b, bits := w.place(t, id)
	filter := b.filter
	if w.serial-b.latest >= w.count {
		filter = 0
	}
	if filter&bits == bits && w.chained(b, t, id) {
		return false
	}
	w.serial++
	w.count = min(w.count+1, w.limit)
	w.ring[w.serial&uint32(len(w.ring)-1)] = seenID{id, t, b.latest}
	*b = bucket{w.serial, filter | bits}
	return true
}

func (w *window) grow() {
	old := *w
	size := max(minWindow, 2*len(w.ring))
	*w = window{limit: w.limit, ring: make([]seenID, size), buckets: make([]bucket, size)}
	for t, id := range old.all() {
		w.add(t, id)
	}
}

// all yields the window, oldest first.
func (w *window) all() iter.Seq2[*topicName, string] {
	return func(yield func(*topicName, string) bool) {
		for age := w.count; age > 0; age-- {
			if e := &w.ring[(w.serial-age+1)&uint32(len(w.ring)-1)]; !yield(e.topic, e.id) {
				return
			}
		}
	}
}
