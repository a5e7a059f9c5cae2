package window

import "time"

// A list is a queue of items. An item is in at most one list, and moves
// between them without allocating, which container/list cannot offer.
type list struct {
	front, back *item
	len         int
}

// push moves it to the back of l.
func (l *list) push(it *item) {
	it.unlink()
	l.link(it, l.back)
}

// insert moves it into l, which is in order of due time. Most go to the back.
func (l *list) insert(it *item, due time.Time) {
	it.unlink()
	it.due = due
	after := l.back
	for after != nil && after.due.After(due) {
		after = after.prev
	}
	l.link(it, after)
}

func (l *list) link(it, after *item) {
	it.list, it.prev = l, after
	if after == nil {
		it.next, l.front = l.front, it
	} else {
		it.next, after.next = after.next, it
	}
	if it.next == nil {
		l.back = it
	} else {
		it.next.prev = it
	}
	l.len++
}

func (it *item) unlink() {
	l := it.list
	if l == nil {
		return
	}
	if it.prev == nil {
		l.front = it.next
	} else {
		it.prev.next = it.next
	}
	if it.next == nil {
		l.back = it.prev
	} else {
		it.next.prev = it.prev
	}
	it.list, it.prev, it.next = nil, nil, nil
	l.len--
}
