package bench

import (
	"strconv"
	"strings"

	"github.com/ackward-dev/ackward/model"
)

// A scribe turns entries into events. To the checker a message is "3-1041", by
// publisher and sequence number, since it retires ids that end in a decimal counter.
type scribe struct {
	r        *round
	checker  model.Checker
	batch    []model.Event
	spellers [model.OpAck + 1]speller // by op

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
			event.Op, event.ID = e.op, s.spellers[e.op].name(ref{uint64(e.publisher), seq})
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

// A speller writes names. Most follow the one before, and counting on in the
// digits is cheaper than dividing.
type speller struct {
	last   ref
	digits []byte
	text   strings.Builder // names are cut from this, for one allocation
}

func (s *speller) name(m ref) string {
	next := len(s.digits) > 0 && m == ref{s.last.publisher, s.last.seq + 1}
	if s.last = m; next && s.digits[len(s.digits)-1] != '9' {
		s.digits[len(s.digits)-1]++
	} else {
		s.digits = strconv.AppendUint(append(strconv.AppendUint(s.digits[:0], m.publisher, 10), '-'), m.seq, 10)
	}
	return cut(&s.text, s.digits)
}

// idOf returns the id that the broker saw for a name, less any time.
func (s *scribe) idOf(name string) string {
	publisher, seq, ok := strings.Cut(name, "-")
	if !ok {
		return name
	}
	var m ref
	m.publisher, _ = strconv.ParseUint(publisher, 10, 64) // a speller wrote both numbers
	m.seq, _ = strconv.ParseUint(seq, 10, 64)
	return s.r.tag.id(m)
}
