package chaos

import (
	"fmt"
	"iter"
	"math/bits"
	"slices"
	"unique"
)

// Faults is a set of faults. The zero value is empty. Sets are values, which
// no method changes, and == compares their members.
type Faults struct {
	// word has a bit for each built-in fault, and the bit others for all the rest,
	// whenever they are defined. Sets are combined at every step of a run, and
	// for most sets that is one operation on this word.
	word uint64
	// except is a bitmap of the other faults for which the bit others is wrong.
	// It has no zero byte at its end, and is blank if it is empty.
	except bitmap
}

type bitmap = unique.Handle[string]

var blank bitmap

const others = 1 << builtInCount

// AllFaults holds every fault but [Pause], those that are defined later too.
var AllFaults = Faults{word: (others<<1 - 1) &^ (1<<None | 1<<Pause)}

// SetOf returns the set of the given faults. [None] is a member of no set.
func SetOf(faults ...Fault) Faults { return Faults{}.With(faults...) }

// With returns s and the given faults.
func (s Faults) With(faults ...Fault) Faults {
	for _, f := range faults {
		if f < builtInCount {
			s.word |= 1 << f &^ (1 << None)
		} else {
			s = s.Union(only(f))
		}
	}
	return s
}

func only(f Fault) Faults {
	n := int(f - builtInCount)
	var room [32]byte
	return Faults{except: newBitmap(append(append(room[:0], make([]byte, n/8)...), 1<<(n%8)))}
}

// Union returns the faults that are in s or in t.
func (s Faults) Union(t Faults) Faults {
	if s.except != blank || t.except != blank {
		return combine(s, t, '|')
	}
	s.word |= t.word
	return s
}

// Intersect returns the faults that are in both s and t.
func (s Faults) Intersect(t Faults) Faults {
	if s.except != blank || t.except != blank {
		return combine(s, t, '&')
	}
	s.word &= t.word
	return s
}

// Minus returns the faults that are in s and not in t.
func (s Faults) Minus(t Faults) Faults {
	if s.except != blank || t.except != blank {
		return combine(s, t, '-')
	}
	s.word &^= t.word
	return s
}

// combine is the general form of the three operations.
func combine(s, t Faults, operator byte) Faults {
	apply := func(a, b uint64) uint64 {
		switch operator {
		case '|':
			return a | b
		case '&':
			return a & b
		}
		return a &^ b
	}
	result := Faults{word: apply(s.word, t.word)}
	var room [32]byte
	except := room[:0]
	for i := range max(len(s.exceptions()), len(t.exceptions())) {
		except = append(except, byte(apply(uint64(s.eight(i)), uint64(t.eight(i))))^result.eight(i))
	}
	result.except = newBitmap(except)
	return result
}

func newBitmap(b []byte) bitmap {
	for len(b) > 0 && b[len(b)-1] == 0 {
		b = b[:len(b)-1]
	}
	if len(b) == 0 {
		return blank
	}
	return unique.Make(string(b))
}

func (s Faults) exceptions() string {
	if s.except == blank {
		return ""
	}
	return s.except.Value()
}

// eight returns a bit for each member among the ith eight of the faults that are not built in.
func (s Faults) eight(i int) (members byte) {
	if s.word&others != 0 {
		members = 0xff
	}
	if except := s.exceptions(); i < len(except) {
		members ^= except[i]
	}
	return members
}

// Has reports whether f is in s.
func (s Faults) Has(f Fault) bool {
	if f >= builtInCount {
		return s.hasOther(f)
	}
	return s.word>>f&1 != 0
}

//go:noinline
func (s Faults) hasOther(f Fault) bool {
	n := int(f - builtInCount)
	return s.eight(n/8)>>(n%8)&1 != 0
}

// Empty reports whether s has no member, and can gain none from [NewFault].
func (s Faults) Empty() bool { return s == Faults{} }

func (s Faults) builtInOnly() bool { return s.word&others == 0 && s.except == blank }

// Len returns the number of faults in s, of those that are defined by now.
func (s Faults) Len() (n int) {
	if s.builtInOnly() {
		return bits.OnesCount64(s.word)
	}
	for range s.Each() {
		n++
	}
	return n
}

// Each yields the members of s that are defined by now: the built-in ones in
// the order of their constants, and then the others in the order of their names.
func (s Faults) Each() iter.Seq[Fault] {
	return func(yield func(Fault) bool) {
		for rest := s.word &^ others; rest != 0; rest &= rest - 1 {
			if !yield(Fault(bits.TrailingZeros64(rest))) {
				return
			}
		}
		if s.builtInOnly() {
			return
		}
		for _, f := range defined().byName {
			if s.hasOther(f) && !yield(f) {
				return
			}
		}
	}
}

// Slice returns what [Faults.Each] yields. To check interleavings alone, give
// AllFaults.Slice() to a search as the faults to leave out.
func (s Faults) Slice() []Fault { return slices.Collect(s.Each()) }

// String lists the members' names, as "[ack-lost crash]".
func (s Faults) String() string { return fmt.Sprint(s.Slice()) }

// Draw turns random bits into a member of s, which is not empty, and a variant of it.
func (s Faults) Draw(random uint64) (f Fault, variant uint32) {
	skip := int(uint16(random)) % s.Len()
	for f = range s.Each() {
		if skip--; skip < 0 {
			break
		}
	}
	return f, uint32(random >> 48)
}
