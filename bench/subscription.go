package bench

import (
	"bytes"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A subscription is the account of what its consumers have acked.
type subscription struct {
	r     *round
	index int
	name  string

	mu         sync.Mutex
	ledgers    []ledger      // by publisher
	unacked    map[ref]error // arrived, but the ack certainly did not get through
	unsure     map[ref]bool  // in a ledger on an ack of unknown outcome
	deliveries int64
	timed      int64 // acked messages whose id has a time

	drained instant      // when it acked the last of a backlog
	acking  atomic.Int32 // consumers that are inside Ack

	_     [64]byte
	acked atomic.Int64 // distinct messages
	_     [64]byte
}

// A repeatRule says which second delivery of a message proves that an ack was
// undone. Most prove nothing, since delivery is at least once.
type repeatRule uint8

const (
	repeatsAreLegal repeatRule = iota
	// A lone consumer asks for more only after its ack has returned.
	noDeliveryAfterAck
	// Among several, a delivery may have left the broker before the ack came. If
	// stale acks are refused, then only one of the two acks can be confirmed.
	noSecondAck
)

func repeatRuleFor(l Load, g model.Guarantees) repeatRule {
	switch {
	case l.Check != CheckFull || !g.Has(model.AcksStick):
		return repeatsAreLegal
	case g.Has(model.StaleAcksRefused):
		return noSecondAck
	case l.Consumers == 1:
		return noDeliveryAfterAck
	}
	return repeatsAreLegal
}

// inspect compares deliveries with what was published.
func (s *subscription) inspect(ds []model.Delivery) {
	r, t := s.r, s.r.traffic
	for i := range ds {
		d := &ds[i]
		m := r.tag.parse(d.ID)
		if m.publisher >= uint64(len(r.publishers)) {
			continue // settle reports it
		}
		position := r.publishers[m.publisher].first + m.seq
		if d.Topic != r.topic || d.Key != t.key(t.keyAt(position)) || !bytes.Equal(d.Payload, t.payload(t.noise, position)) {
			r.violate(model.Violation{Kind: model.Corrupt, ID: d.ID, Sub: s.name})
		}
		// Under this rule no other goroutine writes the ledgers.
		if r.repeats == noDeliveryAfterAck && s.ledgers[m.publisher].has(m.seq) {
			s.repeated(m, d.ID)
		}
	}
}

// settle enters deliveries whose ack returned err.
func (s *subscription) settle(ds []model.Delivery, err error) {
	r := s.r
	fresh, now := int64(0), time.Duration(0)
	s.mu.Lock()
	s.deliveries += int64(len(ds))
	for i := range ds {
		id := ds[i].ID
		m := r.tag.parse(id)
		if m.publisher >= uint64(len(s.ledgers)) || !s.ledgers[m.publisher].covers(m.seq) && !s.extend(m) {
			r.violate(model.Violation{Kind: model.Phantom, ID: id, Sub: s.name})
			continue
		}
		if err != nil && !s.admit(m, model.ErrorOf(err, i)) {
			continue
		}
		if !s.ledgers[m.publisher].add(m.seq) {
			if r.repeats == noSecondAck {
				s.repeated(m, id)
			}
			continue
		}
		fresh++
		if len(s.unacked) > 0 {
			delete(s.unacked, m)
		}
		if len(id) == timedIDLen {
			if now == 0 {
				now = r.now()
			}
			s.timed++
			r.arrived(now, age(id, now))
		}
	}
	s.mu.Unlock()
	acked := s.acked.Add(fresh)
	if acked == int64(r.load.Backlog) && fresh > 0 {
		s.drained.set(r.now())
	}
	r.window.noteAcks(acked)
}

// admit reports whether a message whose ack returned err belongs in the ledger.
func (s *subscription) admit(m ref, err error) bool {
	switch {
	case err == nil:
		return true
	case s.ledgers[m.publisher].has(m.seq):
		return false
	case errors.Is(err, errAckLost) || errors.Is(err, model.ErrRefused):
		s.unacked[m] = err
		return false
	}
	// The ack may have acted, and then waiting for the message would be in vain.
	s.unsure[m] = true
	return true
}

// repeated reports a message that came after its ack, unless that has an excuse.
func (s *subscription) repeated(m ref, id string) {
	kind := model.AckUndone
	if _, resent := s.r.resent.Load(m); resent {
		kind = model.DuplicateMessage
	}
	if !s.unsure[m] && (kind == model.AckUndone || s.r.target.Guarantees.Has(model.Dedup)) {
		s.r.violate(model.Violation{Kind: kind, ID: id, Sub: s.name})
	}
}

// extend makes a ledger cover m, unless no such id was made.
func (s *subscription) extend(m ref) bool {
	minted := s.r.publishers[m.publisher].minted.Load()
	if m.seq >= minted {
		return false
	}
	s.ledgers[m.publisher].grow(minted)
	return true
}
