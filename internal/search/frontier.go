package search

import (
	"container/heap"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
)

// A node is a surveyed run: a schedule that can be extended by one move.
type node[I any] struct {
	input *I
	moves []chaos.Move
	// class is the sites and faults of its moves.
	class uint64
	spots []spot
}

// A candidate is a node's schedule with one more move.
type candidate[I any] struct {
	from  *node[I]
	spot  int32
	fault chaos.Fault
	// rank puts candidates in order, lowest first.
	rank uint64
}

func (c candidate[I]) moves() []chaos.Move {
	return append(slices.Clip(c.from.moves), c.from.spots[c.spot].Move(c.fault))
}

func (c candidate[I]) class() uint64 {
	return mix(mix(c.from.class, c.from.spots[c.spot].site), uint64(c.fault))
}

// A frontier holds the schedules of one length that are still to run.
type frontier[I any] struct {
	waiting []candidate[I]
	added   int
	run     int
}

// add queues c behind all that are no staler.
func (f *frontier[I]) add(c candidate[I], staleness uint32) {
	c.rank = uint64(staleness)<<32 | uint64(f.added)
	f.added++
	heap.Push(f, c)
}

func (f *frontier[I]) next() candidate[I] {
	return heap.Pop(f).(candidate[I])
}

func (f *frontier[I]) Len() int           { return len(f.waiting) }
func (f *frontier[I]) Less(i, j int) bool { return f.waiting[i].rank < f.waiting[j].rank }
func (f *frontier[I]) Swap(i, j int)      { f.waiting[i], f.waiting[j] = f.waiting[j], f.waiting[i] }
func (f *frontier[I]) Push(c any)         { f.waiting = append(f.waiting, c.(candidate[I])) }

func (f *frontier[I]) Pop() any {
	c := f.waiting[len(f.waiting)-1]
	f.waiting = slices.Delete(f.waiting, len(f.waiting)-1, len(f.waiting)) // which lets its node go
	return c
}
