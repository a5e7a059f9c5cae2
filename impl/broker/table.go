package broker

import (
	"maps"
	"slices"
	"strings"
)

// A table is a map that is a plain list while it is short. Most hold an entry
// or two, and their maps would be the larger part of opening a small broker.
// The zero value is empty.
type table[K comparable, V any] struct {
	rows []row[K, V]
	many map[K]V // in place of rows, once there have been more than maxRows
}

type row[K comparable, V any] struct {
	key   K
	value V
}

const maxRows = 16

func (t *table[K, V]) len() int { return len(t.rows) + len(t.many) }

// get returns the value of key, or the zero value.
func (t *table[K, V]) get(key K) (value V) {
	if t.many != nil {
		return t.many[key]
	}
	if i := t.find(key); i >= 0 {
		return t.rows[i].value
	}
	return value
}

// find looks at the latest rows first.
func (t *table[K, V]) find(key K) int {
	i := len(t.rows) - 1
	for i >= 0 && t.rows[i].key != key {
		i--
	}
	return i
}

func (t *table[K, V]) set(key K, value V) {
	switch i := t.find(key); {
	case i >= 0:
		t.rows[i].value = value
	case t.many != nil:
		t.many[key] = value
	case len(t.rows) < maxRows:
		t.rows = append(t.rows, row[K, V]{key, value})
	default:
		many := maps.Collect(t.all)
		t.reset()
		t.many, many[key] = many, value
	}
}

func (t *table[K, V]) delete(key K) {
	if i := t.find(key); i >= 0 {
		t.rows = slices.Delete(t.rows, i, i+1)
	}
	delete(t.many, key)
}

// all yields the entries in no fixed order.
func (t *table[K, V]) all(yield func(K, V) bool) {
	for i := range t.rows {
		if !yield(t.rows[i].key, t.rows[i].value) {
			return
		}
	}
	if t.many != nil {
		maps.All(t.many)(yield)
	}
}

// reset empties t and keeps its list.
func (t *table[K, V]) reset() {
	clear(t.rows)
	t.rows, t.many = t.rows[:0], nil
}

// A nameBlocks cuts strings from shared blocks, to save allocating for each.
type nameBlocks struct{ block strings.Builder }

const minNameBlock, maxNameBlock = 96, 2 << 10

func (n *nameBlocks) keep(p []byte) string {
	if size := n.block.Cap(); size-n.block.Len() < len(p) {
		n.block.Reset()
		n.block.Grow(max(len(p), min(2*size+minNameBlock, maxNameBlock)))
	}
	n.block.Write(p)
	all := n.block.String()
	return all[len(all)-len(p):]
}
