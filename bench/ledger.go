package bench

import (
	"iter"
	"slices"
)

// A ledger is the set of one publisher's messages that one subscription has
// acked. A bit for each, and not a count, so that a repeat cannot stand in for
// a loss. It forgets the leading run of ones, which keeps it small.
type ledger struct {
	floor uint64 // every sequence number below is in the set; a multiple of 64
	words []uint64
}

func (l *ledger) has(seq uint64) bool {
	if seq < l.floor {
		return true
	}
	word := (seq - l.floor) / 64
	return word < uint64(len(l.words)) && l.words[word]&(1<<(seq%64)) != 0
}

// covers reports whether add can take seq without growing.
func (l *ledger) covers(seq uint64) bool { return seq < l.floor+64*uint64(len(l.words)) }

// grow makes room for every sequence number below limit.
func (l *ledger) grow(limit uint64) {
	full := 0
	for full < len(l.words) && l.words[full] == ^uint64(0) {
		full++
	}
	l.floor += 64 * uint64(full)
	l.words = slices.Delete(l.words, 0, full)
	for !l.covers(limit - 1) {
		l.words = append(l.words, 0)
	}
}

// add puts seq, which the ledger covers, in the set, and reports whether it is new.
func (l *ledger) add(seq uint64) bool {
	if seq < l.floor {
		return false
	}
	word, bit := &l.words[(seq-l.floor)/64], uint64(1)<<(seq%64)
	fresh := *word&bit == 0
	*word |= bit
	return fresh
}

// where yields the sequence numbers from first up to limit whose membership is want.
func (l *ledger) where(want bool, first, limit uint64) iter.Seq[uint64] {
	if !want {
		first = max(first, l.floor)
	}
	return func(yield func(uint64) bool) {
		for seq := first; seq < limit; seq++ {
			if l.has(seq) == want && !yield(seq) {
				return
			}
		}
	}
}
