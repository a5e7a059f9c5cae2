package zoo

import (
	"context"
	"strconv"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A splitLog keeps acks in a journal of their own, by the offsets of their
// messages, which consumers get before they are synced. The mistake is to let
// an ack reach the disk ahead of its message. If the power then fails, another
// message takes the offset, and the recovery after that finds it acked.
type splitLog struct {
	messages, acks, written *journal
	broken                  bool
	offsets                 map[string]string
}

func (s *splitLog) number(msgs []model.Message) {
	for _, m := range msgs {
		s.offsets[m.ID] = strconv.Itoa(len(s.offsets))
	}
}

func (s *splitLog) append(r record) error {
	if s.written = s.messages; r.Acked != "" {
		if !s.broken {
			if err := s.messages.sync(); err != nil {
				return err
			}
		}
		s.written, r.Acked = s.acks, s.offsets[r.Acked]
	}
	err := s.written.append(r)
	if err == nil {
		s.number(r.Messages)
	}
	return err
}

func (s *splitLog) sync() error { return s.written.sync() }

// An eager queue delivers a message while its publisher waits for the sync.
type eager struct {
	*queue
	messages *journal
}

func openEager(s props.Setup, broken bool) (model.Broker, error) {
	q := newQueue(s, design{logged: true, groupCommit: true})
	log := &splitLog{broken: broken, offsets: map[string]string{}}
	var err error
	log.messages, err = recoverJournal(s.Disk, "messages", 0, func(r record) {
		log.number(r.Messages)
		q.apply(r)
	})
	if err != nil {
		return nil, err
	}
	ids := map[string]string{}
	for id, offset := range log.offsets {
		ids[offset] = id
	}
	log.acks, err = openJournal(s.Disk, 0, func(r record) { q.apply(record{Line: r.Line, Acked: ids[r.Acked]}) })
	if err != nil {
		return nil, err
	}
	q.log = log
	return eager{q, log.messages}, nil
}

func (e eager) Publish(_ context.Context, msgs ...model.Message) error {
	if err := e.store(msgs); err != nil {
		return err
	}
	if len(msgs) == 1 {
		e.Yield() // a lone message waits for others to share its sync
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.messages.sync()
}
