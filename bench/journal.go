package bench

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A journal puts a round's events in one order and feeds them to the checker.
// Publishers and consumers only append short entries; one goroutine turns those
// into events, so that no call waits for the checker unless it falls behind.
type journal struct {
	r *round

	mu     sync.Mutex
	page   []entry
	events int // that page stands for

	full, free chan []entry
	waited     atomic.Int64 // nanoseconds in which nobody could append
	done       chan struct{}

	scribe scribe
}

// An entry is one op on consecutive messages of a publisher.
type entry struct {
	first     uint64
	count     uint32
	publisher uint16
	sub       uint16
	op        model.Op
	opensCall bool
}

const (
	pageEvents = 4096
	pages      = 8
)

func startJournal(r *round) *journal {
	j := &journal{r: r, full: make(chan []entry, pages), free: make(chan []entry, pages), done: make(chan struct{})}
	for range pages - 1 {
		j.free <- nil
	}
	j.scribe.start(r)
	go j.judge()
	return j
}

func (j *journal) publishing(msgs []model.Message) {
	j.mu.Lock()
	for i := range msgs {
		j.append(model.OpPublish, 0, msgs[i].ID, i == 0)
	}
	j.unlock()
}

func (j *journal) published(msgs []model.Message, err error) {
	j.mu.Lock()
	for i := range msgs {
		switch {
		case err == nil || model.OutcomeOf(err, i) == model.Done:
			j.append(model.OpConfirm, 0, msgs[i].ID, false)
		case model.OutcomeOf(err, i) == model.Refused:
			j.append(model.OpRefuse, 0, msgs[i].ID, false)
		}
	}
	j.unlock()
}

// handled records the acks that a consumer is about to send. The handler has no
// effect of its own, so a message's first ack stands in for it.
func (j *journal) handled(sub int, ds []model.Delivery) {
	j.mu.Lock()
	for i := range ds {
		j.append(model.OpAck, uint16(sub), ds[i].ID, false)
	}
	j.unlock()
}

func (j *journal) append(op model.Op, sub uint16, id string, opensCall bool) {
	m := j.r.tag.parse(id)
	if m.publisher >= uint64(len(j.r.publishers)) {
		return // the subscription reports it
	}
	j.events++
	if n := len(j.page); n > 0 && !opensCall {
		if e := &j.page[n-1]; e.op == op && e.sub == sub && e.publisher == uint16(m.publisher) && e.first+uint64(e.count) == m.seq {
			e.count++
			return
		}
	}
	j.page = append(j.page, entry{m.seq, 1, uint16(m.publisher), sub, op, opensCall})
}

func (j *journal) unlock() {
	if j.events >= pageEvents {
		j.full <- j.page
		began := time.Now()
		j.page, j.events = <-j.free, 0
		j.waited.Add(int64(time.Since(began)))
	}
	j.mu.Unlock()
}

func (j *journal) judge() {
	defer close(j.done)
	// A long run should end soon after a violation, but asking costs time in
	// step with the backlog, so it gets at most a twentieth.
	next := time.Now().Add(time.Second)
	for page := range j.full {
		j.scribe.write(page)
		j.free <- page[:0]
		if now := time.Now(); now.After(next) {
			if j.scribe.checker.Result().Verdict == model.Violated {
				j.r.broken.Store(true)
			}
			next = now.Add(time.Second + 20*time.Since(now))
		}
	}
}

// close returns the checker's result, once nobody appends any more.
func (j *journal) close(drained bool) model.Result {
	j.full <- j.page
	close(j.full)
	<-j.done
	if drained {
		j.scribe.checker.Add(model.Event{Op: model.OpDrained})
	}
	result := j.scribe.checker.Result()
	for i := range result.Violations {
		v := &result.Violations[i]
		v.ID, v.Other, v.Events = j.scribe.idOf(v.ID), j.scribe.idOf(v.Other), nil
	}
	return result
}

// A scribe turns entries into events. To the checker a message is "3-1041", by
// publisher and sequence number, since it retires ids that end in a decimal counter.
type scribe struct {
	r       *round
	checker model.Checker
	batch   []model.Event
	text    strings.Builder

	call      []string // the messages of the latest publish call
	published uint64   // messages in the calls before that one
	lastOfKey []uint64 // by key: which of all published messages, from 1, last had it
}

func (s *scribe) start(r *round) {
	s.r, s.checker.Retire, s.batch = r, true, make([]model.Event, 0, 64)
	if r.load.Batch > 1 {
		s.lastOfKey = make([]uint64, r.traffic.keys)
	}
	terms := model.Terms{Unordered: !r.target.Guarantees.Has(model.Ordered), Effects: model.EffectsAreAcks}
	for _, sub := range r.subs {
		s.checker.Add(model.Event{Op: model.OpSubscribe, Topic: r.topic, Sub: sub.name, Terms: terms})
	}
}

func (s *scribe) write(page []entry) {
	r := s.r
	for _, e := range page {
		if e.opensCall {
			s.published, s.call = s.published+uint64(len(s.call)), s.call[:0]
		}
		for seq := e.first; seq < e.first+uint64(e.count); seq++ {
			if len(s.batch) == cap(s.batch) {
				s.flush()
			}
			s.batch = s.batch[:len(s.batch)+1]
			event := &s.batch[len(s.batch)-1]
			event.Op, event.ID = e.op, s.name(e.publisher, seq)
			switch e.op {
			case model.OpAck:
				event.Sub = r.subs[e.sub].name
			case model.OpPublish:
				key := r.traffic.keyAt(r.publishers[e.publisher].first + seq)
				event.Topic, event.Key, event.After = r.topic, r.traffic.key(key), s.follow(key, event.ID)
			}
		}
	}
	s.flush()
}

func (s *scribe) flush() {
	s.checker.Add(s.batch...)
	clear(s.batch)
	s.batch = s.batch[:0]
}

// follow adds a message to the current call, and returns the one before it
// there that has the same key, if any.
func (s *scribe) follow(key uint32, name string) (after string) {
	if len(s.lastOfKey) == 0 {
		return ""
	}
	if last := s.lastOfKey[key]; last > s.published {
		after = s.call[last-s.published-1]
	}
	s.call = append(s.call, name)
	s.lastOfKey[key] = s.published + uint64(len(s.call))
	return after
}

func (s *scribe) name(publisher uint16, seq uint64) string {
	var buf [32]byte
	name := strconv.AppendUint(append(strconv.AppendUint(buf[:0], uint64(publisher), 10), '-'), seq, 10)
	if s.text.Cap()-s.text.Len() < len(name) {
		s.text.Reset()
		s.text.Grow(16 << 10)
	}
	s.text.Write(name)
	return s.text.String()[s.text.Len()-len(name):]
}

// idOf returns the id that the broker saw for a name, less any time.
func (s *scribe) idOf(name string) string {
	publisher, seq, ok := strings.Cut(name, "-")
	if !ok {
		return name
	}
	var m ref
	m.publisher, _ = strconv.ParseUint(publisher, 10, 64) // name wrote both numbers
	m.seq, _ = strconv.ParseUint(seq, 10, 64)
	return s.r.tag.id(m)
}
