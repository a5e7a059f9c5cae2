package broker

import (
	"math/bits"
	"slices"
)

// liveness says which messages some subscription still needs.
type liveness struct {
	floors   table[string, floor] // by topic
	behind   []needed             // those behind a cursor
	distinct int                  // how many of those there were when last settled
	listed   int64                // with repeats
}

// A floor is the position from which all of a topic's messages are needed.
type floor struct {
	topic *topic
	pos   int64
}

// needed is a message's position, above one byte for its weight, rounded up to
// four bits. A backlog of millions must fit twice while it is sorted.
type needed uint64

func newNeeded(pos, weight int64) needed {
	shift := max(bits.Len64(uint64(weight))-4, 0)
	// The top bit of a shifted weight is always set, and carries into the shift.
	return needed(pos<<8 | (int64(shift)<<3 + (weight+1<<shift-1)>>shift))
}

func (n needed) pos() int64 { return int64(n >> 8) }

func (n needed) weight() int64 {
	code := int64(n & 0xFF)
	shift := max(code>>3-1, 0)
	return (code - shift<<3) << shift
}

func (v *liveness) settle() {
	slices.Sort(v.behind)
	v.behind = slices.Compact(v.behind)
	v.distinct = len(v.behind)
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
		live.behind = append(live.behind, newNeeded(n.pos, weigh(s.topic, amount{1, int64(n.size)})))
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
	slices.Sort(mine)
	st.owed = make([]byte, 0, 2*len(mine))
	for _, m := range mine {
		st.owed, last = appendNumber(st.owed, m.pos()-last), m.pos()
	}
	// Subscriptions tend to need the same messages.
	if live.listed += int64(len(mine)); len(live.behind) > 2*live.distinct {
		live.settle()
	}
	if f := live.floors.get(st.topic); f.topic == nil || st.from < f.pos {
		live.floors.set(st.topic, floor{s.topic, st.from})
	}
	return st
}

// needs reports whether some subscription needs the message r.
func (v *liveness) needs(r *record) (*topic, bool) {
	f := v.floors.get(string(r.topic))
	ok := f.topic != nil
	if ok && r.pos < f.pos {
		i, _ := slices.BinarySearch(v.behind, newNeeded(r.pos, 0))
		ok = i < len(v.behind) && v.behind[i].pos() == r.pos
	}
	return f.topic, ok
}

// weights returns how much of each segment is needed, or more, but 0 for nothing.
// The last is still being written, so it counts as needed and is not looked at.
func (v *liveness) weights(segments []*segment) []int64 {
	weights, i, last := make([]int64, len(segments)), 0, len(segments)-1
	weights[last] = 1
	for _, m := range v.behind {
		for i+1 < len(segments) && m.pos() >= segments[i+1].base {
			i++
		}
		weights[i] += m.weight()
	}
	for i, s := range segments[:last] {
		for t, sum := range s.tallies.all {
			if f := v.floors.get(t.name); f.topic == t && sum.last >= f.pos {
				weights[i] += sum.weight
			}
		}
	}
	return weights
}
