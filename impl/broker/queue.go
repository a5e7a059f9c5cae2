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

// shrink returns the memory of a large backlog once it is gone.
func (s *subscription) shrink() {
	if s.nodes.len > 64*pageSize && s.admitted == 0 && s.lanes.used == 0 {
		s.queue = queue{}
	}
}

// release lets go of the messages of a closed subscription.
func (s *subscription) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue, s.chunk = queue{}, nil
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
			i := s.newNode(ref{pos: s.cursor, size: uint32(b.size())})
			*s.bodies.at(i) = *b
			s.enqueue(hashKey(b.key), i)
			if len(b.payload) >= largePayload && c.cursors.Load() == 1 {
				b.payload = nil // or a quiet topic would keep it after its ack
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

// enqueue puts a node at the back of its key's lane.
func (s *subscription) enqueue(key uint64, node uint32) {
	i := s.lanes.find(key)
	if i == 0 {
		i = s.lanes.open(key, node)
		s.ready.push(s.lanes.all, i, laneReady)
		return
	}
	l := &s.lanes.all[i]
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

// fail charges the head of a lane that was held, and reports whether it died.
func (s *subscription) fail(i uint32, now instant, backOff bool) bool {
	l, o := &s.lanes.all[i], &s.broker.opts
	n := s.nodes.at(l.head)
	bump(&n.failures)
	if o.MaxAttempts > 0 && int(n.failures) >= o.MaxAttempts {
		s.record(recordDead, n)
		key, idHash := l.key, l.idHash
		if s.broker.log == nil {
			idHash = hashKey(s.bodies.at(l.head).id)
		}
		s.bury(s.behead(i), key, idHash)
		s.madeRoom = s.blocking
		return true
	}
	s.record(recordOwed, n)
	if backOff && o.Backoff > 0 {
		l.state = lanePaused
		s.paused.add(pause{now + o.pause(n.failures), i})
	} else {
		s.ready.push(s.lanes.all, i, laneReady)
	}
	return false
}

// nextDue is when time alone next changes something.
func (s *subscription) nextDue() instant {
	due := never
	if s.held.len > 0 {
		due = instant(s.lanes.all[s.held.first].due)
	}
	if len(s.paused) > 0 {
		due = min(due, s.paused[0].until)
	}
	return due
}

// expire ends the leases and the pauses that are over.
func (s *subscription) expire(now instant) {
	for s.held.len > 0 && instant(s.lanes.all[s.held.first].due) <= now {
		i := s.held.first
		s.held.remove(s.lanes.all, i)
		if s.fail(i, now, false) && s.settling.len > 0 {
			s.unattended = true
		}
	}
	for len(s.paused) > 0 && s.paused[0].until <= now {
		s.ready.push(s.lanes.all, s.paused.takeFirst(), laneReady)
	}
}
