package broker

import (
	"math"
	"sync"
	"sync/atomic"
)

// A subscription is a cursor into its topic, and the messages behind the cursor
// that are not acked yet. The cursor moves only when a consumer lacks work.
type subscription struct {
	broker *Broker
	topic  *topic
	id     uint64
	name   string
	hungry atomic.Bool // a consumer sleeps for lack of messages

	mu     sync.Mutex
	closed bool

	chunk   *chunk
	cursor  int64 // the number in the topic of the next message to admit
	visible int64 // topic.visible, as last seen
	from    int64 // on disk: the messages from this log position on are not admitted

	*workspace
	turn uint32

	cleared  amount // topic.stored less what is owed or dead
	blocking bool   // publishers may be waiting for this backlog to shrink
	madeRoom bool   // and it has

	freed amount // on disk: by the records of the call that holds the lock
	// unattended says that lanes are settling and no caller will sync the log.
	unattended bool

	consumers uint64 // ever
	idle      idleConsumers
}

func (b *Broker) newSubscription(id uint64, of *topicName, name string, from int64) *subscription {
	t := b.topics.get(of.name)
	if t == nil {
		t = newTopic(of)
		b.topics.set(of.name, t)
		b.recent = nil
	}
	s := &subscription{broker: b, topic: t, id: id, name: name, from: from, workspace: workspaces.Get().(*workspace)}
	s.reader.log, s.reader.topic = b.log, of.name
	// Turns start far apart, so that a receipt from another subscription, or
	// from before a restart, is stale here.
	start := id
	if b.log != nil {
		start += uint64(b.log.opened) << 16
	}
	s.turn = uint32(start * 0x9e3779b97f4a7c15 >> 32)
	b.subs.set(name, s)
	return s
}

// unlock ends every change to s: it logs the change, and wakes whoever can now
// go on. It returns the log position that makes the change durable.
func (s *subscription) unlock() (end int64) {
	if len(s.records) > 0 {
		end = s.writeRecords()
	}
	if s.idle.any() {
		s.signal()
	}
	if !s.madeRoom {
		s.mu.Unlock()
		return end
	}
	s.madeRoom, s.blocking = false, false
	s.mu.Unlock()
	s.broker.mu.Lock()
	s.broker.offerRoom(s.topic)
	s.broker.mu.Unlock()
	return end
}

// record notes what has become of a node, if there is a log.
func (s *subscription) record(kind recordKind, n *node) {
	if s.broker.log != nil {
		s.records = appendChange(s.records, change{kind, s.id, n.pos, n.counts})
	}
}

func (s *subscription) writeRecords() int64 {
	end := s.broker.log.note(s.records, s.freed)
	s.records, s.freed = s.records[:0], amount{}
	all := s.lanes.all
	for i := s.settling.last; i != 0 && all[i].due == math.MaxInt64; i = all[i].prev {
		all[i].due = end
	}
	return end
}

// relieved is how much of topic.stored does not count as this backlog.
func (s *subscription) relieved() amount {
	o := &s.broker.opts
	return s.cleared.plus(s.dead.least(amount{int64(o.MaxDeadLetters), o.MaxBytes}))
}

// interrupt wakes all who wait on s or its topic, and may close s. It needs Broker.mu.
func (s *subscription) interrupt(closing bool) {
	s.topic.blocked.wakeAll()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = s.closed || closing
	for s.idle.any() {
		s.idle.takeOne().bell.ring()
	}
}
