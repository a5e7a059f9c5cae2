package broker

import "context"

// idleConsumers are those that sleep in Receive.
//
// They are woken one at a time: each wakes the next as it leaves, if work
// remains. And only one of them, the watcher, sleeps with a deadline. A message
// thus costs the same with a thousand consumers as with one.
type idleConsumers struct {
	first, last *consumer // longest asleep first, without the watcher
	watcher     *consumer
	watchUntil  instant
	woken       *consumer // has been rung, and has yet to look
}

func (q *idleConsumers) any() bool { return q.first != nil || q.watcher != nil }

func (q *idleConsumers) push(c *consumer) {
	c.prev, c.queued = q.last, true
	if q.last == nil {
		q.first = c
	} else {
		q.last.next = c
	}
	q.last = c
}

// remove forgets c, wherever it is.
func (q *idleConsumers) remove(c *consumer) {
	if q.woken == c {
		q.woken = nil
	}
	if q.watcher == c {
		q.watcher = nil
	}
	if !c.queued {
		return
	}
	if c.prev == nil {
		q.first = c.next
	} else {
		c.prev.next = c.next
	}
	if c.next == nil {
		q.last = c.prev
	} else {
		c.next.prev = c.prev
	}
	c.prev, c.next, c.queued = nil, nil, false
}

func (q *idleConsumers) takeOne() *consumer {
	c := q.first
	if c == nil {
		c = q.watcher
	}
	q.remove(c)
	return c
}

// misses reports whether no sleeper would wake by due.
func (q *idleConsumers) misses(due instant) bool {
	return due != never && (q.watcher == nil || due < q.watchUntil)
}

// signal wakes an idle consumer if there is something for it to do, and
// otherwise asks the topic for a nudge.
func (s *subscription) signal() {
	if s.idle.woken != nil {
		return
	}
	if !s.hasWork() && !s.idle.misses(s.nextDue()) {
		s.hungry.Store(true)
		s.topic.hungry.Store(true)
		// A publisher that saw neither flag had raised visible before this look.
		if !s.hasWork() && !s.idle.misses(s.nextDue()) {
			return
		}
	}
	c := s.idle.takeOne()
	s.idle.woken = c
	c.bell.ring()
}

func (s *subscription) hasWork() bool { return s.admit(1) || s.ready.len > 0 || s.unattended }

// sleep waits until there may be work. It needs s.mu, and releases it meanwhile.
func (c *consumer) sleep(ctx context.Context) error {
	s, until := c.sub, never
	if c.bell == nil {
		c.bell = make(bell, 1)
	}
	if due := s.nextDue(); s.idle.misses(due) {
		if s.idle.watcher != nil {
			s.idle.push(s.idle.watcher)
		}
		s.idle.watcher, s.idle.watchUntil, until = c, due, due
	} else {
		s.idle.push(c)
	}
	s.signal()
	err := s.broker.env.sleep(ctx, &s.mu, c.bell, until)
	s.idle.remove(c)
	return err
}
