package broker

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
		s.pause(i, now+o.pause(n.failures))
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
