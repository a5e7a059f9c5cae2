package model

import (
	"hash/maphash"
	"unsafe"
)

// The checker's tables hold no pointers and grow a page at a time, so a long
// history costs the garbage collector nothing and is never copied.

const pageSize = 256

// A ref is a row of a table, from 1. Zero means none.
type ref uint32

type table[T any] struct {
	pages []*[pageSize]T
	len   ref
}

func (t *table[T]) at(r ref) *T { return &t.pages[(r-1)/pageSize][(r-1)%pageSize] }

func (t *table[T]) add(row T) ref {
	if int(t.len/pageSize) == len(t.pages) {
		t.pages = append(t.pages, new([pageSize]T))
	}
	t.len++
	*t.at(t.len) = row
	return t.len
}

// names numbers strings in the order in which they first appear. It takes about
// 12 bytes beyond the text of each, where a Go map takes over 50.
type names struct {
	ends table[uint32] // where each name ends in the text of its page
	text [][]byte
	// A cell holds a ref in the bits of len(cells)-1, and more of the name's
	// hash in the others, so that a collision rarely has to read the text.
	cells []uint32
	// Histories tend to name one thing several times running, or things in the
	// order in which they first came. So find tries last+step before it hashes.
	last, step ref
}

var seed = maphash.MakeSeed()

func (n *names) len() ref { return n.ends.len }

func (n *names) bytes(r ref) []byte {
	page, i := (r-1)/pageSize, (r-1)%pageSize
	ends, start := n.ends.pages[page], uint32(0)
	if i > 0 {
		start = ends[i-1]
	}
	return n.text[page][start:ends[i]]
}

func (n *names) name(r ref) string {
	if r == 0 {
		return ""
	}
	return string(n.bytes(r))
}

// find returns the number of s, or zero and the hash to pass to add.
func (n *names) find(s string) (ref, uint64) {
	if r := n.last + n.step; r != 0 && r <= n.len() && string(n.bytes(r)) == s {
		n.last = r
		return r, 0
	}
	hash := maphash.String(seed, s)
	if len(n.cells) == 0 {
		return 0, hash
	}
	mask := uint32(len(n.cells) - 1)
	for i := uint32(hash) & mask; n.cells[i] != 0; i = (i + 1) & mask {
		cell := n.cells[i]
		if r := ref(cell & mask); (cell^uint32(hash>>32))&^mask == 0 && string(n.bytes(r)) == s {
			if r-n.last <= 1 {
				n.step = r - n.last
			}
			n.last = r
			return r, hash
		}
	}
	return 0, hash
}

func (n *names) add(s string, hash uint64) ref {
	if int(n.len()) >= len(n.cells)/4*3 {
		n.cells = make([]uint32, max(32, 2*len(n.cells)))
		for r := ref(1); r <= n.len(); r++ {
			n.place(r, maphash.Bytes(seed, n.bytes(r)))
		}
	}
	page := int(n.len() / pageSize)
	switch {
	case page == 0 && n.text == nil:
		n.text = append(n.text, nil)
	case page == len(n.text):
		n.text = append(n.text, make([]byte, 0, len(n.text[page-1])))
	case n.len()%pageSize == 0:
		n.text[page] = n.text[page][:0]
	}
	n.text[page] = append(n.text[page], s...)
	n.last = n.ends.add(uint32(len(n.text[page])))
	n.place(n.last, hash)
	return n.last
}

func (n *names) place(r ref, hash uint64) {
	mask := uint32(len(n.cells) - 1)
	i := uint32(hash) & mask
	for n.cells[i] != 0 {
		i = (i + 1) & mask
	}
	n.cells[i] = uint32(hash>>32)&^mask | uint32(r)
}

func (n *names) intern(s string) ref {
	r, hash := n.find(s)
	if r == 0 {
		r = n.add(s, hash)
	}
	return r
}

func (n *names) reset() {
	if len(n.cells) > 1024 && len(n.cells) > 64*int(n.len()) {
		n.cells = nil // one long history must not slow every later reset
	}
	clear(n.cells)
	n.ends.len, n.last, n.step = 0, 0, 0
}

// zeroed returns n zero values, in the memory of s if they fit.
func zeroed[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n, n+min(n, 1024))
	}
	s = s[:n]
	clear(s)
	return s
}

// extend appends an element that keeps whatever an earlier use left in it.
func extend[T any](s []T) ([]T, *T) {
	if len(s) == cap(s) {
		var zero T
		s = append(s, zero)
	} else {
		s = s[:len(s)+1]
	}
	return s, &s[len(s)-1]
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// view passes b as a string to a method of names, none of which keeps it. A
// conversion would allocate for every key of more than 32 bytes.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
