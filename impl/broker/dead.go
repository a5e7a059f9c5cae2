package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/ackward-dev/ackward/model"
)

// deadLetters is a queue in the order of death, with an index by id.
type deadLetters struct {
	amount
	all    slab[deadLetter] // a ring through element 0
	free   uint32
	latest map[uint64]uint32 // by the hash of the id
}

type deadLetter struct {
	key, idHash uint64
	node        uint32
	prev, next  uint32
	twin        uint32 // an earlier one with the same hash
}

func (q *deadLetters) reset() {
	if q.all.len > 0 {
		q.all.reset()
		clear(q.latest)
		q.amount, q.free = amount{}, 0
	}
}

func (s *subscription) bury(node uint32, key, idHash uint64) {
	q, n := &s.dead, s.nodes.at(node)
	n.next = deadNode
	q.amount = q.plus(amount{1, int64(n.size)})
	i := q.free
	if i == 0 {
		i = q.all.grow()
	}
	if q.latest == nil {
		q.latest = map[uint64]uint32{}
	}
	ring, d := q.all.at(0), q.all.at(i)
	q.free = d.next
	*d = deadLetter{key: key, idHash: idHash, node: node, prev: ring.prev, twin: q.latest[idHash]}
	q.all.at(ring.prev).next, ring.prev, q.latest[idHash] = i, i, i
}

// exhume takes a dead letter out of the queue.
func (s *subscription) exhume(i uint32) deadLetter {
	q := &s.dead
	d := *q.all.at(i)
	q.amount = q.minus(amount{1, int64(s.nodes.at(d.node).size)})
	q.all.at(d.prev).next, q.all.at(d.next).prev = d.next, d.prev
	q.all.at(i).next, q.free = q.free, i
	switch later := q.latest[d.idHash]; {
	case later != i:
		for q.all.at(later).twin != i {
			later = q.all.at(later).twin
		}
		q.all.at(later).twin = d.twin
	case d.twin != 0:
		q.latest[d.idHash] = d.twin
	default:
		delete(q.latest, d.idHash)
	}
	return d
}

// oldest lists the first limit dead letters.
func (q *deadLetters) oldest(limit int) []uint32 {
	list := make([]uint32, min(int64(max(limit, 0)), q.n))
	var i uint32
	for k := range list {
		i = q.all.at(i).next
		list[k] = i
	}
	return list
}

func (s *subscription) readDead(list []uint32) ([]model.Message, error) {
	msgs := make([]model.Message, len(list))
	r := &s.reader
	r.refs = r.refs[:0]
	for k, i := range list {
		node := s.dead.all.at(i).node
		if r.log != nil {
			r.refs = append(r.refs, s.nodes.at(node).ref)
		} else {
			s.bodies.at(node).get(&msgs[k], r.topic)
		}
	}
	if r.log == nil {
		return msgs, nil
	}
	return msgs, r.read(func(k int) *model.Message { return &msgs[k] })
}

// withDead runs do on a subscription whose overdue leases have been ended, and
// then makes all that do saw or changed durable.
func (b *Broker) withDead(ctx context.Context, op, name string, do func(*subscription) error) error {
	s, err := b.find(ctx, name)
	if err != nil {
		return &callError{name, op, err}
	}
	defer s.unlock()
	s.expire(b.env.now())
	if err := do(s); err != nil {
		return s.wrap(op, err)
	}
	return s.wrap(op, s.sync(ctx))
}

// DeadLetters implements [model.DeadLetterer].
func (b *Broker) DeadLetters(ctx context.Context, name string, limit int) (msgs []model.Message, err error) {
	err = b.withDead(ctx, "read dead letters", name, func(s *subscription) (err error) {
		msgs, err = s.readDead(s.dead.oldest(limit))
		return err
	})
	if err != nil {
		return nil, err
	}
	return msgs, nil
}

// Revive implements [model.DeadLetterer]. A message goes back ahead of the later
// ones of its key, except one that a consumer holds. Revive never waits for
// room, so it can take a backlog past its limit.
func (b *Broker) Revive(ctx context.Context, name string, ids ...string) error {
	var t *topic
	err := b.withDead(ctx, "revive", name, func(s *subscription) error {
		t = s.topic
		return s.exhumeIDs(ids, s.revive)
	})
	if t != nil {
		b.mu.Lock()
		t.allowed = amount{}
		b.mu.Unlock()
	}
	return err
}

// Discard deletes the subscription's dead letters with these ids. Other ids
// are ignored, so a retry is safe.
func (b *Broker) Discard(ctx context.Context, name string, ids ...string) error {
	return b.withDead(ctx, "discard", name, func(s *subscription) error {
		defer s.shrink()
		return s.exhumeIDs(ids, func(d deadLetter) { s.forget(d.node) })
	})
}

// exhumeIDs passes the dead letters with these ids to do, in publish order.
func (s *subscription) exhumeIDs(ids []string, do func(deadLetter)) error {
	var list []uint32
	for _, id := range ids {
		for i := s.dead.latest[hashKey(id)]; i != 0; i = s.dead.all.at(i).twin {
			// The hash only suggests it.
			msgs, err := s.readDead([]uint32{i})
			if err != nil {
				return refused(err)
			}
			if msgs[0].ID == id {
				list = append(list, i)
			}
		}
	}
	pos := func(i uint32) int64 { return s.nodes.at(s.dead.all.at(i).node).pos }
	slices.SortFunc(list, func(i, j uint32) int { return cmp.Compare(pos(i), pos(j)) })
	for _, i := range slices.Compact(list) {
		do(s.exhume(i))
	}
	return nil
}

func (s *subscription) revive(d deadLetter) {
	n := s.nodes.at(d.node)
	n.next, n.counts = 0, counts{}
	s.record(recordOwed, n)
	i := s.lanes.find(d.key)
	if i == 0 {
		s.enqueue(d.key, d.node)
		return
	}
	l := &s.lanes.all[i]
	link := &l.head
	if l.revived != 0 && s.nodes.at(l.revived).pos < n.pos {
		link = &s.nodes.at(l.revived).next // spares a walk over all revived before
	} else if l.state == laneHeld {
		link = &s.nodes.at(l.head).next
	}
	for *link != 0 && s.nodes.at(*link).pos < n.pos {
		link = &s.nodes.at(*link).next
	}
	n.next, *link, l.revived = *link, d.node, d.node
	if n.next == 0 {
		l.tail = d.node
	}
}
