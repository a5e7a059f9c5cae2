package zoo

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A design is one kind of small broker, with or without its mistake.
type design struct {
	// logged keeps the state on disk.
	// With groupCommit, publishes share their syncs.
	logged, groupCommit bool
	// stickyKeys gives each key to one consumer, and wakesOne wakes only one for each change.
	stickyKeys, wakesOne bool
	flaw                 flaw
}

// A queue is a plain broker: a slice for each subscription, behind one lock.
type queue struct {
	design
	props.Setup

	mu       sync.Mutex
	log      storage
	lines    []*line
	seen     map[string]bool
	receipts uint64
	// changed is closed and replaced at every change.
	changed chan struct{}
}

// A line is the queue of one subscription.
type line struct {
	topic, name string
	entries     []*entry
	members     []*member
	// signal wakes one member.
	signal chan struct{}
}

type entry struct {
	model.Message
	holder   *member
	receipt  uint64
	until    time.Time
	failures int
}

func newQueue(s props.Setup, d design) *queue {
	return &queue{design: d, Setup: s, seen: map[string]bool{}, changed: make(chan struct{})}
}

func openQueue(s props.Setup, d design) (model.Broker, error) {
	q := newQueue(s, d)
	if !d.logged {
		return q, nil
	}
	var err error
	if q.log, err = openJournal(s.Disk, d.flaw, q.apply); err != nil {
		return nil, err
	}
	if d.flaw == forgetsAckedIDs {
		clear(q.seen)
		for _, l := range q.lines {
			for _, e := range l.entries {
				q.seen[e.ID] = true
			}
		}
	}
	return q, nil
}

// commit logs a change and then makes it.
func (q *queue) commit(r record) error {
	if q.logged {
		err := q.log.append(r)
		// An ack's sync takes along what was written before it.
		if later := len(r.Messages) > 0 && (q.groupCommit || q.flaw == confirmsBeforeSync); err == nil && !later {
			err = q.log.sync()
		}
		if err != nil {
			return err
		}
	}
	q.apply(r)
	q.wake()
	return nil
}

func (q *queue) apply(r record) {
	switch {
	case r.Topic != "":
		q.lines = append(q.lines, &line{topic: r.Topic, name: r.Line, signal: make(chan struct{}, 1)})
	case r.Acked != "":
		if l := q.line(r.Line); l != nil {
			if at := slices.IndexFunc(l.entries, func(e *entry) bool { return e.ID == r.Acked }); at >= 0 {
				l.entries = slices.Delete(l.entries, at, at+1)
			}
		}
	}
	for _, m := range r.Messages {
		q.seen[m.ID] = true
		for _, l := range q.lines {
			if l.topic == m.Topic && (r.Line == "" || r.Line == l.name) {
				l.entries = append(l.entries, &entry{Message: m})
			}
		}
	}
}

func (q *queue) wake() {
	close(q.changed)
	q.changed = make(chan struct{})
	for _, l := range q.lines {
		l.nudge()
	}
}

func (l *line) nudge() {
	select {
	case l.signal <- struct{}{}:
	default:
	}
}

// backlog counts the unacked messages of all lines.
func (q *queue) backlog() (n int) {
	for _, l := range q.lines {
		n += len(l.entries)
	}
	return n
}

func (q *queue) line(name string) *line {
	if at := slices.IndexFunc(q.lines, func(l *line) bool { return l.name == name }); at >= 0 {
		return q.lines[at]
	}
	return nil
}

func (q *queue) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	return q.join(topic, name, func(m *member) model.Consumer { return m })
}

// join adds a member, and returns the consumer that wrap makes of it.
func (q *queue) join(topic, name string, wrap func(*member) model.Consumer) (model.Consumer, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.line(name) == nil {
		if err := q.commit(record{Line: name, Topic: topic}); err != nil {
			return nil, fmt.Errorf("subscribe: %w", err)
		}
	}
	m := &member{queue: q, line: q.line(name)}
	m.line.members = append(m.line.members, m)
	if q.stickyKeys {
		q.wake()
	}
	return wrap(m), nil
}

func (q *queue) Publish(_ context.Context, msgs ...model.Message) error {
	if err := q.store(msgs); err != nil || !q.groupCommit {
		return err
	}
	return q.shareSync()
}

// shareSync returns once all that has been written is synced, by anyone.
func (q *queue) shareSync() error {
	j := q.log.(*journal)
	q.mu.Lock()
	defer q.mu.Unlock()
	aside := func() {
		q.mu.Unlock()
		defer q.mu.Lock()
		q.Yield()
	}
	mine := j.end
	if aside(); j.synced >= mine {
		return nil
	}
	covered := j.end
	if err := j.sync(); err != nil {
		return err
	}
	if aside(); q.flaw == sharesEarlierSync {
		covered = j.end
	}
	j.synced = max(j.synced, covered)
	return nil
}

func (q *queue) store(msgs []model.Message) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	fresh := slices.DeleteFunc(slices.Clone(msgs), func(m model.Message) bool { return q.seen[m.ID] })
	if len(fresh) == 0 {
		return nil
	}
	if q.flaw == remembersUnstored {
		for _, m := range fresh {
			q.seen[m.ID] = true
		}
	}
	return q.commit(record{Messages: fresh})
}

func (q *queue) Close() error { return nil }

// yieldUnlocked lets others cut in on a caller that holds the lock.
func (q *queue) yieldUnlocked() {
	q.mu.Unlock()
	defer q.mu.Lock()
	q.Yield()
}
