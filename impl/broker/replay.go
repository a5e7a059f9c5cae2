package broker

import (
	"cmp"
	"slices"
	"sync"
)

// A replay rebuilds the subscriptions from the state file and the log.
type replay struct {
	broker  *Broker
	state   state
	topics  table[string, *topicReplay]
	recent  *topicReplay // spares the next record a look-up
	byID    table[uint64, *subReplay]
	all     []*subReplay // by id
	segment *segment     // that is being read
	last    int64        // the position of the message before
	changes int
	record  record
	names   nameBlocks

	// The content of the state file, of the active segment and of any other.
	encoded, active, other []byte
	// messages lists those in active, which spares the second pass a walk.
	messages []packed
	unsynced []byte

	spareSubs []*subReplay
}

type topicReplay struct {
	*topicName
	subs []*subReplay
}

type subReplay struct {
	subState
	of       *topicReplay
	sub      *subscription
	attached bool

	cursor int64 // the messages before it had been admitted
	listed decoder
	next   int64 // the next position that the state file lists, or -1
	latest table[int64, rankedChange]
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

// replays holds the memory of small recoveries. A simulation makes one after
// every crash, and would spend a third of its time on allocating for them.
var replays = sync.Pool{New: func() any { return new(replay) }}

// release keeps r's memory for the next recovery, if it is little, and lets go of the broker.
func (r *replay) release() {
	if cap(r.encoded)+cap(r.active)+cap(r.other) > maxSpareBytes || r.topics.len() > maxRows/2 {
		return
	}
	for _, t := range r.topics.all {
		t.subs = t.subs[:0] // the next broker is likely to have the topic too
	}
	for _, s := range r.byID.all {
		s.latest.reset()
		s.sub, s.attached, s.deaths, r.spareSubs = nil, false, s.deaths[:0], append(r.spareSubs, s)
	}
	r.byID.reset()
	r.state.subs, r.state.files, r.all = r.state.subs[:0], r.state.files[:0], r.all[:0]
	r.broker, r.recent, r.segment, r.last, r.changes = nil, nil, nil, 0, 0
	replays.Put(r)
}

func (r *replay) topic(name []byte) *topicReplay {
	if t := r.recent; t != nil && t.name == string(name) {
		return t
	}
	t := r.topics.get(string(name))
	if t == nil {
		t = &topicReplay{topicName: newTopicName(string(name))}
		r.topics.set(t.name, t)
	}
	r.recent = t
	return t
}

// begin takes the subscriptions of the state file.
func (r *replay) begin() error {
	r.broker.lastID = r.state.lastID
	for _, s := range r.state.subs {
		r.add(s)
		for d := (decoder{rest: s.changes}); len(d.rest) > 0; r.change(&r.record.change) {
			if d.record(&r.record, 0); d.bad {
				return malformedState("a record is malformed")
			}
		}
	}
	return nil
}

func (r *replay) add(st subState) {
	var s *subReplay
	if last := len(r.spareSubs) - 1; last >= 0 {
		s, r.spareSubs = r.spareSubs[last], r.spareSubs[:last]
	} else {
		s = new(subReplay)
	}
	s.subState, s.of, s.cursor, s.listed, s.next = st, r.topics.get(st.topic), st.from, decoder{rest: st.owed}, 0
	s.advance()
	r.byID.set(st.id, s)
	r.broker.lastID = max(r.broker.lastID, st.id)
}

func (s *subReplay) advance() {
	if len(s.listed.rest) == 0 {
		s.next = -1
	} else {
		s.next += s.listed.position()
	}
}

func (r *replay) change(c *change) {
	s := r.byID.get(c.sub)
	if s == nil {
		return // it has been deleted
	}
	r.changes++
	s.latest.set(c.pos, rankedChange{c.kind, c.counts, r.changes})
	s.cursor = max(s.cursor, c.pos+1)
}

// applyChange is the first pass, over the records since the state file.
func (r *replay) applyChange(rec *record, end int64) error {
	b := r.broker
	if rec.kind == recordMessage {
		r.messages = append(r.messages, packed{rec.pos, end - int64(len(rec.raw))})
	}
	if end += b.log.active.base; end <= r.state.pos {
		return nil
	}
	switch rec.kind {
	case recordMessage:
		b.seen.add(r.topic(rec.topic).topicName, r.names.keep(rec.id))
		b.log.countID(len(rec.topic), len(rec.id))
	case recordSubscribe:
		r.add(subState{id: rec.sub, topic: r.topic(rec.topic).name, name: r.names.keep(rec.name), from: end})
	case recordUnsubscribe:
		r.byID.delete(rec.sub)
	case recordOwed, recordDead, recordAcked:
		r.change(&rec.change)
	}
	return nil
}

// subscribe creates the subscriptions that the first pass left standing.
func (r *replay) subscribe() error {
	for _, s := range r.byID.all {
		r.all = append(r.all, s)
	}
	slices.SortFunc(r.all, func(a, b *subReplay) int { return cmp.Compare(a.id, b.id) })
	for _, s := range r.all {
		if r.broker.subs.get(s.name) != nil {
			return malformedState("two subscriptions have one name")
		}
		s.sub = r.broker.newSubscription(s.id, s.of.topicName, s.name, s.cursor)
		s.of.subs = append(s.of.subs, s)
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
	subs := r.topic(rec.topic).subs
	if len(subs) == 0 {
		return nil
	}
	t := subs[0].sub.topic
	e := entry{ref{rec.pos, rec.size(), checksum(rec.raw)}, hashKeyBytes(rec.key)}
	if rec.annexSize != 0 && rec.due != 0 {
		e.key = uint64(r.broker.env.restore(rec.due))
	}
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
	c := s.latest.get(e.pos)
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
