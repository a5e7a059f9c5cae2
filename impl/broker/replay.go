package broker

import (
	"cmp"
	"maps"
	"slices"
)

// A replay rebuilds the subscriptions from the state file and the log.
type replay struct {
	broker  *Broker
	pos     int64 // of the state file
	byID    map[uint64]*subReplay
	byTopic map[string][]*subReplay
	all     []*subReplay // by id
	segment *segment     // that is being read
	last    int64        // the position of the message before
	changes int
}

type subReplay struct {
	subState
	sub      *subscription
	attached bool

	cursor int64 // the messages before it had been admitted
	listed decoder
	next   int64 // the next position that the state file lists, or -1
	latest map[int64]rankedChange
	deaths []death
}

type rankedChange struct {
	kind recordKind
	counts
	rank int
}

type death struct {
	rank        int
	node        uint32
	key, idHash uint64
}

func malformedState(what string) error { return damaged(stateName, int64(stateHeader), what) }

func newReplay(b *Broker, st *state) (*replay, error) {
	r := &replay{broker: b, pos: st.pos, byID: map[uint64]*subReplay{}, byTopic: map[string][]*subReplay{}}
	b.lastID = st.lastID
	for _, s := range st.subs {
		r.add(s)
		var rec record
		for d := (decoder{rest: s.changes}); len(d.rest) > 0; r.change(rec.change) {
			if d.record(&rec, 0); d.bad {
				return nil, malformedState("a record is malformed")
			}
		}
	}
	return r, nil
}

func (r *replay) add(st subState) {
	s := &subReplay{subState: st, cursor: st.from, listed: decoder{rest: st.owed}}
	s.advance()
	r.byID[st.id] = s
	r.broker.lastID = max(r.broker.lastID, st.id)
}

func (s *subReplay) advance() {
	if len(s.listed.rest) == 0 {
		s.next = -1
	} else {
		s.next += s.listed.position()
	}
}

func (r *replay) change(c change) {
	s := r.byID[c.sub]
	if s == nil {
		return // it has been deleted
	}
	if s.latest == nil {
		s.latest = map[int64]rankedChange{}
	}
	r.changes++
	s.latest[c.pos] = rankedChange{c.kind, c.counts, r.changes}
	s.cursor = max(s.cursor, c.pos+1)
}

// applyChange is the first pass, over the records since the state file.
func (r *replay) applyChange(rec *record, end int64) error {
	b := r.broker
	if end += b.log.active.base; end <= r.pos {
		return nil
	}
	switch rec.kind {
	case recordMessage:
		if b.recent == nil || b.recent.name != string(rec.topic) {
			b.topic(string(rec.topic))
		}
		b.seen.add(b.recent.topicName, string(rec.id))
	case recordSubscribe:
		r.add(subState{id: rec.sub, topic: string(rec.topic), name: string(rec.name), from: end})
	case recordUnsubscribe:
		delete(r.byID, rec.sub)
	case recordOwed, recordDead, recordAcked:
		r.change(rec.change)
	}
	return nil
}

// subscribe creates the subscriptions that the first pass left standing.
func (r *replay) subscribe() error {
	for _, id := range slices.Sorted(maps.Keys(r.byID)) {
		s := r.byID[id]
		if r.broker.subs[s.name] != nil {
			return malformedState("two subscriptions have one name")
		}
		s.sub = r.broker.newSubscription(id, s.topic, s.name, s.cursor)
		r.all, r.byTopic[s.topic] = append(r.all, s), append(r.byTopic[s.topic], s)
	}
	return nil
}

// enter moves the second pass on to the next segment.
func (r *replay) enter(s *segment) error {
	before := r.segment
	if r.segment = s; before != nil && r.last >= s.base {
		return damaged(before.name(), 0, "it holds a message of the next file")
	}
	return nil
}

// applyMessage is the second pass, over all messages.
func (r *replay) applyMessage(rec *record, end int64) error {
	if rec.kind != recordMessage {
		return nil
	}
	seg, offset := r.segment, end-int64(len(rec.raw))
	if rec.pos <= r.last || rec.pos < seg.base || seg.pack == 0 && rec.pos != seg.base+offset {
		return damaged(seg.name(), offset, "the message is out of place")
	}
	if r.last = rec.pos; seg.pack != 0 {
		seg.index = append(seg.index, packed{rec.pos, offset})
	}
	subs := r.byTopic[string(rec.topic)]
	if len(subs) == 0 {
		return nil
	}
	t := subs[0].sub.topic
	e := entry{ref{rec.pos, rec.size(), checksum(rec.raw)}, hashKeyBytes(rec.key)}
	seg.count(t, amount{1, int64(e.size)}, e.pos)
	for _, s := range subs {
		if e.pos >= s.cursor {
			s.attach()
		} else if e.pos == s.next {
			s.advance()
			s.admit(e, rec.id)
		} else if e.pos >= s.from {
			s.admit(e, rec.id)
		}
	}
	if t.tail != nil {
		t.addEntry(e)
	}
	return nil
}

func (s *subReplay) attach() {
	if !s.attached {
		s.attached = true
		s.sub.topic.attach(s.sub)
	}
}

// admit restores a message that lies behind the cursor.
func (s *subReplay) admit(e entry, id []byte) {
	c := s.latest[e.pos]
	if c.kind == recordAcked {
		return
	}
	sub := s.sub
	node := sub.newNode(e.ref)
	sub.nodes.at(node).counts = c.counts
	sub.cleared = sub.cleared.minus(amount{1, int64(e.size)})
	if c.kind == recordDead {
		s.deaths = append(s.deaths, death{c.rank, node, e.key, hashKeyBytes(id)})
	} else {
		sub.enqueue(e.key, node)
	}
}

func (r *replay) finish() error {
	for _, s := range r.all {
		if s.next >= 0 || s.listed.bad {
			return malformedState("it lists a message that no file holds")
		}
		s.attach()
		slices.SortFunc(s.deaths, func(a, b death) int { return cmp.Compare(a.rank, b.rank) })
		for _, d := range s.deaths {
			s.sub.bury(d.node, d.key, d.idHash)
		}
		t := s.sub.topic
		t.visible.Store(t.stored.n)
	}
	return nil
}
