package model

// A pos is a position in the history, from 1. Zero means never.
type pos int64

// A ledger holds what the rules need to know about each message.
type ledger struct {
	ids      names
	messages table[message] // row for row with ids
	keys     names          // a topic's number, then a key
	lanes    table[ref]     // row for row with keys: the topic
	slots    table[slot]

	// Facts that few messages have stay out of the rows.
	refused  map[ref]pos     // by message: the last refuse
	delayed  map[ref]bool    // by message: some publish of it had a delay
	troubles map[ref]trouble // by slot
	wide     map[[2]ref]ref  // by message and subscription: slots past the first few

	laneName []byte
}

type message struct {
	published, confirmed pos   // the first of each
	lane                 ref   // its topic and key
	slot                 ref   // the head of its list of slots
	after                ref   // the message that must take effect before it
	copies               int32 // publishes that were not refused
}

// possible reports whether the broker may have been given the message.
func (m *message) possible() bool { return m.published != 0 && (m.copies > 0 || m.confirmed != 0) }

// A slot is one message in one subscription.
type slot struct {
	delivered, effect, ack pos // the first of each
	sub, next              ref
}

type trouble struct {
	again               pos // the second effect
	firstDead, lastDead pos
	revived             pos // the last revive
}

func (l *ledger) forget() {
	l.ids.reset()
	l.keys.reset()
	l.messages.len, l.lanes.len, l.slots.len = 0, 0, 0
	clear(l.refused)
	clear(l.delayed)
	clear(l.troubles)
	clear(l.wide)
}

const topicPrefix = 4 // bytes of a lane's name

func (l *ledger) lane(topic ref, key string) ref {
	l.laneName = append(l.laneName[:0], byte(topic), byte(topic>>8), byte(topic>>16), byte(topic>>24))
	l.laneName = append(l.laneName, key...)
	lane := l.keys.intern(view(l.laneName))
	if lane > l.lanes.len {
		l.lanes.add(topic)
	}
	return lane
}

func (l *ledger) keyed(lane ref) bool { return lane != 0 && len(l.keys.bytes(lane)) > topicPrefix }

// shortList is how many of a message's slots are found by walking its list.
const shortList = 8

// findSlot returns the slot of message m in sub. If there is none, it returns
// the link at which to insert one, and whether the list is past being short.
func (l *ledger) findSlot(m, sub ref) (found ref, link *ref, long bool) {
	link = &l.messages.at(m).slot
	for range shortList {
		if *link == 0 {
			return 0, link, false
		}
		s := l.slots.at(*link)
		if s.sub == sub {
			return *link, nil, false
		}
		link = &s.next
	}
	return l.wide[[2]ref{m, sub}], link, true
}

func (l *ledger) slot(m, sub ref) ref {
	r, link, long := l.findSlot(m, sub)
	if r == 0 {
		r = l.slots.add(slot{sub: sub, next: *link})
		*link = r
		if long {
			put(&l.wide, [2]ref{m, sub}, r)
		}
	}
	return r
}

// first sets *p to now unless it is set, and reports whether it did.
func first(p *pos, now pos) bool {
	if *p != 0 {
		return false
	}
	*p = now
	return true
}

// earliest returns the earlier of two positions, where zero means never.
func earliest(a, b pos) pos {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
