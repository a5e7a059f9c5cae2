package consumer

import (
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A lane holds the messages that wait for an earlier one of their key. A broker
// that is model.Ordered never hands out two, so there the lanes stay empty. With
// any other, they keep the consumer from adding disorder of its own.
type lane struct {
	waiting  []*job
	failed   string        // the id of a message that must come back first
	returned chan struct{} // closed when it has
}

// failedWait is how long a lane waits for a failed message, which may have gone
// to another consumer or a dead-letter queue. To nack the rest instead would
// charge them for attempts that they never had.
const failedWait = 5 * time.Second

func (s *session) start(ds []model.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range ds {
		j := s.hold(d)
		switch l := s.lanes[d.Key]; {
		case l == nil:
			if d.Key != "" {
				l = new(lane)
				s.lanes[d.Key] = l
			}
			s.workers.Go(func() { s.work(j, l) })
		case l.failed != "" && l.failed == d.ID:
			l.waiting, l.failed = slices.Insert(l.waiting, 0, j), ""
			close(l.returned)
		default:
			l.waiting = append(l.waiting, j)
		}
	}
}

// work handles j and then the rest of its lane, which is nil without a key.
func (s *session) work(j *job, l *lane) {
	finished := false
	defer func() {
		if !finished {
			s.stop() // the handler called runtime.Goexit
		}
	}()
	for j != nil {
		returned := s.process(j, l)
		if returned != nil {
			select {
			case <-returned:
			case <-time.After(failedWait):
			case <-s.taking.Done():
			}
		}
		j = s.next(j.Key, l)
	}
	finished = true
}

// awaitReturn makes the rest of j's key wait for j, including what is still on
// its way here. It must come before the nack, after which j may be back at once.
func (s *session) awaitReturn(j *job, l *lane) <-chan struct{} {
	// With one slot nothing else is in hand, and to wait would keep j out.
	if l == nil || s.ordered || s.Concurrency == 1 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(l.waiting, func(w *job) bool { return w.ID == j.ID }); i >= 0 {
		back := l.waiting[i] // its lease had ended
		l.waiting = slices.Insert(slices.Delete(l.waiting, i, i+1), 0, back)
		return nil
	}
	l.failed, l.returned = j.ID, make(chan struct{})
	return l.returned
}

func (s *session) next(key string, l *lane) *job {
	if l == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.failed = ""; len(l.waiting) == 0 {
		delete(s.lanes, key)
		return nil
	}
	j := l.waiting[0]
	l.waiting[0], l.waiting = nil, l.waiting[1:]
	return j
}
