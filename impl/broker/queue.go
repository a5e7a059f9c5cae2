package broker

import "math"

// A queue holds the messages that a subscription has admitted.
type queue struct {
	nodes    slab[node]
	bodies   slab[body] // in memory: of the nodes, by the same index
	freeNode uint32
	admitted int // nodes in use
	lanes    lanes
	ready    laneList
	held     laneList // by the end of the lease, since all are equally long
	settling laneList // by log position
	paused   pauses
	dead     deadLetters
}

// A node is a message that a subscription has admitted.
type node struct {
	ref
	next uint32 // in its lane or among the free; deadNode for a dead letter
	counts
}

const deadNode = math.MaxUint32

// counts stop at their greatest value.
type counts struct{ turns, failures uint16 }

func bump(n *uint16) {
	if *n < math.MaxUint16 {
		*n++
	}
}

func (s *subscription) newNode(r ref) uint32 {
	i := s.freeNode
	if i == 0 {
		if i = s.nodes.grow(); s.broker.log == nil {
			s.bodies.grow()
		}
	}
	n := s.nodes.at(i)
	s.freeNode = n.next
	s.admitted++
	*n = node{ref: r}
	return i
}

// forget drops a node that is in no lane, for good.
func (s *subscription) forget(i uint32) {
	n := s.nodes.at(i)
	size := amount{1, int64(n.size)}
	s.cleared, s.madeRoom = s.cleared.plus(size), s.blocking
	if s.broker.log == nil {
		*s.bodies.at(i) = body{}
	} else {
		s.record(recordAcked, n)
		s.freed = s.freed.plus(size)
	}
	n.size, n.next, s.freeNode = 0, s.freeNode, i
	s.admitted--
}

// shrink returns the memory of a large backlog once nearly all of it is gone.
func (s *subscription) shrink() {
	switch {
	case s.nodes.len <= 64*pageSize:
	case s.admitted == 0 && s.lanes.used == 0:
		s.queue = queue{}
	case s.admitted < int(s.nodes.len/16):
		s.moveNodes()
	}
}

// moveNodes copies the nodes in use to a new slab. Lanes stay where they are,
// because receipts name them.
func (s *subscription) moveNodes() {
	nodes, bodies, admitted := s.nodes, s.bodies, s.admitted
	s.nodes, s.bodies, s.freeNode, s.admitted = slab[node]{}, slab[body]{}, 0, 0
	move := func(old uint32) uint32 {
		i := s.newNode(ref{})
		if *s.nodes.at(i) = *nodes.at(old); s.broker.log == nil {
			*s.bodies.at(i) = *bodies.at(old)
		}
		return i
	}
	for i := range s.lanes.all {
		l := &s.lanes.all[i]
		old := l.head
		for l.head, l.revived = 0, 0; old != 0; old = nodes.at(old).next {
			s.extendLane(l, move(old))
		}
	}
	for _, i := range s.dead.oldest(int(s.dead.n)) {
		d := s.dead.all.at(i)
		d.node = move(d.node)
	}
	assert(s.admitted == admitted, "every node is in a lane or dead")
}

// release lets go of the messages of a closed subscription.
func (s *subscription) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.chunk; c != nil && c.next == nil {
		c.leave() // only the last, or the pool would keep a backlog
	}
	s.recycle()
	s.workspace, s.chunk = &noWork, nil
}

// admitBatch bounds the messages that one look passes over, so that a long run
// of blocked keys does not keep the lock.
const admitBatch = 4096

// admit moves the cursor until want lanes are ready. It reports whether it
// stopped short with messages still ahead.
func (s *subscription) admit(want int) (more bool) {
	for budget := want + admitBatch; s.ready.len < want; budget-- {
		if s.cursor >= s.visible {
			if s.visible = s.topic.visible.Load(); s.cursor >= s.visible {
				return false
			}
		}
		if budget == 0 {
			return true
		}
		c := s.chunk
		if s.cursor == c.end.Load() {
			c = c.leave()
			s.chunk = c
		}
		if at := s.cursor - c.first.n; c.bodies != nil {
			b := &c.bodies[at]
			i := s.newNode(ref{pos: s.cursor, size: b.size})
			*s.bodies.at(i) = *b
			if b.annex != nil && b.annex.due != 0 {
				s.enqueue(uint64(b.annex.due), i)
			} else {
				s.enqueue(hashKey(b.key), i)
			}
			if b.size >= largePayload && c.cursors.Load() == 1 {
				b.payload, b.annex = nil, nil // or a quiet topic would keep it after its ack
			}
		} else {
			e := &c.entries[at]
			s.enqueue(e.key, s.newNode(e.ref))
			s.from = e.pos + 1
		}
		s.cursor++
	}
	return false
}

// behind reports whether messages are waiting for a consumer.
func (s *subscription) behind() bool {
	return s.admitted > s.held.len+int(s.dead.n) || s.cursor < s.topic.visible.Load()
}

// enqueue puts a node at the back of its key's lane. A delayed one gets a lane
// to itself, as if it had no key. The key is that of an entry.
func (s *subscription) enqueue(key uint64, node uint32) {
	if due := instant(key); due > 0 {
		if key = 0; due > s.broker.env.now() {
			s.pause(s.lanes.open(0, node), due)
			return
		}
	}
	i := s.lanes.find(key)
	if i == 0 {
		i = s.lanes.open(key, node)
		s.ready.push(s.lanes.all, i, laneReady)
		return
	}
	s.extendLane(&s.lanes.all[i], node)
}

func (s *subscription) pause(lane uint32, until instant) {
	s.lanes.all[lane].state = lanePaused
	s.paused.add(pause{until, lane})
}

func (s *subscription) extendLane(l *lane, node uint32) {
	if l.head == 0 {
		l.head = node
	} else {
		s.nodes.at(l.tail).next = node
	}
	l.tail = node
}

// behead takes the head off a lane that was held, and lets the next message
// follow. On disk that one waits until the log is synced. Otherwise a crash
// could bring the head back after its successor had been handled.
func (s *subscription) behead(i uint32) (node uint32) {
	l := &s.lanes.all[i]
	node, l.head = l.head, s.nodes.at(l.head).next
	if l.revived == node {
		l.revived = 0
	}
	if s.broker.log != nil && l.key != 0 {
		l.due = math.MaxInt64 // until writeRecords knows better
		s.settling.push(s.lanes.all, i, laneSettling)
	} else {
		s.resume(i)
	}
	return node
}

func (s *subscription) resume(i uint32) {
	if s.lanes.all[i].head == 0 {
		s.lanes.close(i)
	} else {
		s.ready.push(s.lanes.all, i, laneReady)
	}
}

// resumeSettled resumes the lanes whose records are durable.
func (s *subscription) resumeSettled() {
	synced := s.broker.log.synced.Load()
	for s.settling.len > 0 && s.lanes.all[s.settling.first].due <= synced {
		i := s.settling.first
		s.settling.remove(s.lanes.all, i)
		s.resume(i)
	}
	s.unattended = s.unattended && s.settling.len > 0
	s.shrink()
}
