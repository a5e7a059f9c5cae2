package broker

import (
	"cmp"
	"slices"
)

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

// needs reports whether some subscription needs the message r.
func (v *liveness) needs(r *record) (*topic, bool) {
	f, ok := v.floors[string(r.topic)]
	if ok && r.pos < f.pos {
		_, ok = slices.BinarySearchFunc(v.behind, needed{pos: r.pos}, byPosition)
	}
	return f.topic, ok
}

// weights returns how much of each segment is needed, or more, but 0 for nothing.
// The last is still being written, so it counts as needed and is not looked at.
func (v *liveness) weights(segments []*segment) []int64 {
	weights, i, last := make([]int64, len(segments)), 0, len(segments)-1
	weights[last] = 1
	for _, m := range v.behind {
		for i+1 < len(segments) && m.pos >= segments[i+1].base {
			i++
		}
		weights[i] += m.weight
	}
	for i, s := range segments[:last] {
		for t, sum := range s.tallies {
			if f := v.floors[t.name]; f.topic == t && sum.last >= f.pos {
				weights[i] += sum.weight
			}
		}
	}
	return weights
}
