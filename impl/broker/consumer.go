package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A consumer is guarded by its subscription's lock.
type consumer struct {
	sub       *subscription
	id        uint64
	closed    bool
	receiving bool
	unsettled int // at least as many as it holds

	bell       bell
	prev, next *consumer // among the idle
	queued     bool
}

var _ model.Extender = (*consumer)(nil)

func (s *subscription) newConsumer() *consumer {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.consumers++
	return &consumer{sub: s, id: s.consumers}
}

func (c *consumer) admits(ctx context.Context) error {
	return c.sub.broker.admits(ctx, c.closed || c.sub.closed)
}

func (s *subscription) wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return &callError{s.name, op, err}
}

var (
	errNoRoom       = refused(errors.New("the slice to fill is empty"))
	errTwoReceivers = refused(errors.New("another goroutine is receiving from this consumer"))
)

// Receive implements [model.Consumer].
func (c *consumer) Receive(ctx context.Context, into []model.Delivery) (n int, err error) {
	s := c.sub
	s.mu.Lock()
	switch {
	case len(into) == 0:
		err = errNoRoom
	case c.receiving:
		err = errTwoReceivers
	default:
		c.receiving = true
		n, err = c.receive(ctx, into)
		c.receiving = false
	}
	if s.unlock() != 0 {
		s.broker.log.writeOut()
		s.broker.announceStop()
	}
	return n, s.wrap("receive", err)
}

func (c *consumer) receive(ctx context.Context, into []model.Delivery) (int, error) {
	s := c.sub
	for {
		if err := c.admits(ctx); err != nil {
			return 0, err
		}
		now := s.broker.env.now()
		if s.nextDue() <= now {
			s.expire(now)
		}
		if s.unattended {
			if err := s.sync(ctx); err != nil {
				return 0, err
			}
			continue
		}
		more := s.admit(len(into))
		switch {
		case s.ready.len > 0:
			return c.deliver(into[:min(len(into), s.ready.len)], now)
		case more || s.madeRoom || len(s.records) > 0:
			s.unlock()
			s.mu.Lock()
		default:
			if err := c.sleep(ctx); err != nil {
				return 0, refused(err)
			}
		}
	}
}

// sync makes all changes to s durable. It needs s.mu, and releases it meanwhile.
func (s *subscription) sync(ctx context.Context) error {
	if s.broker.log == nil {
		return nil
	}
	s.unattended = false
	s.unlock()
	err := s.broker.commit(ctx)
	s.mu.Lock()
	s.unattended = s.unattended || err != nil
	s.resumeSettled()
	return err
}

// deliver leases the first ready lanes to c.
func (c *consumer) deliver(into []model.Delivery, now instant) (int, error) {
	s := c.sub
	onDisk := s.broker.log != nil
	if onDisk {
		n, err := s.load(into)
		if err != nil {
			return 0, err
		}
		into = into[:n]
		now = s.broker.env.now() // the reading is not the consumer's time
	}
	all, due := s.lanes.all, int64(now+s.broker.opts.Lease)
	for k := range into {
		d, i := &into[k], s.ready.first
		l := &all[i]
		assert(l.state == laneReady && l.head != 0, "a ready lane has a message")
		s.ready.remove(all, i)
		s.held.push(all, i, laneHeld)
		s.turn++
		l.due, l.holder, l.turn = due, c.id, s.turn
		n := s.nodes.at(l.head)
		bump(&n.turns)
		d.Attempt, d.Receipt = int(n.turns), uint64(s.turn)<<32|uint64(i)
		if onDisk {
			l.idHash = hashKey(d.ID)
			s.record(recordOwed, n)
		} else {
			s.bodies.at(l.head).get(&d.Message, s.topic.name)
		}
	}
	c.unsettled += len(into)
	return len(into), nil
}

// load reads the heads of the first ready lanes from the log.
func (s *subscription) load(into []model.Delivery) (int, error) {
	r := &s.reader
	r.refs = r.refs[:0]
	for i, size := s.ready.first, 0; len(r.refs) < len(into) && size < MaxPayload; i = s.lanes.all[i].next {
		n := s.nodes.at(s.lanes.all[i].head)
		r.refs = append(r.refs, n.ref)
		size += int(n.size)
	}
	return len(r.refs), r.read(func(k int) *model.Message { return &into[k].Message })
}

// A verb is what a consumer does with messages that it holds.
type verb uint8

const (
	ack verb = iota
	nack
	extend
)

func (v verb) String() string { return [...]string{"ack", "nack", "extend"}[v] }

// Ack implements [model.Consumer].
func (c *consumer) Ack(ctx context.Context, ds ...model.Delivery) error {
	return c.settle(ctx, ack, ds)
}

// Nack implements [model.Consumer].
func (c *consumer) Nack(ctx context.Context, ds ...model.Delivery) error {
	return c.settle(ctx, nack, ds)
}

// Extend implements [model.Extender].
func (c *consumer) Extend(ctx context.Context, ds ...model.Delivery) error {
	return c.settle(ctx, extend, ds)
}

// Lease implements [model.Extender].
func (c *consumer) Lease() time.Duration { return c.sub.broker.opts.Lease }

// settle does not ask whether a lease is overdue. Until the broker has acted on
// that nobody else has the message, and a late ack saves a redelivery.
func (c *consumer) settle(ctx context.Context, v verb, ds []model.Delivery) error {
	s := c.sub
	s.mu.Lock()
	if err := c.admits(ctx); err != nil {
		s.mu.Unlock()
		return s.wrap(v.String(), err)
	}
	var now instant
	if v != ack {
		now = s.broker.env.now()
	}
	var stale model.BatchError
	all := s.lanes.all
	for k := range ds {
		i, turn := uint32(ds[k].Receipt), uint32(ds[k].Receipt>>32)
		if uint64(i) >= uint64(len(all)) || all[i].state != laneHeld || all[i].turn != turn || all[i].holder != c.id {
			if stale == nil {
				stale = make(model.BatchError, len(ds))
			}
			stale[k] = s.wrap(fmt.Sprintf("%v %q", v, ds[k].ID), model.ErrStale)
			continue
		}
		s.held.remove(all, i)
		c.unsettled--
		switch v {
		case ack:
			s.forget(s.behead(i))
		case nack:
			s.fail(i, now, true)
		case extend:
			all[i].due = int64(now + s.broker.opts.Lease)
			s.held.push(all, i, laneHeld)
			c.unsettled++
		}
	}
	s.shrink()
	behind := len(s.records) > 0 && s.behind()
	var err error
	if end := s.unlock(); end != 0 {
		err = s.broker.commitTo(ctx, end, behind)
		s.mu.Lock()
		s.unattended = s.unattended || err != nil
		s.resumeSettled()
		s.unlock()
		err = s.wrap(v.String(), err)
	}
	if stale == nil {
		return err
	}
	return merge(stale, err)
}

// merge gives err to the items that are not stale. A call of one item gets its
// bare error, which errors.Is can see into.
func merge(stale model.BatchError, err error) error {
	if len(stale) == 1 {
		return stale[0]
	}
	for k := range stale {
		if stale[k] == nil {
			stale[k] = err
		}
	}
	return stale
}

// Close implements [model.Consumer]. What c holds is ready again at once, and
// is not charged. A second Close does nothing.
func (c *consumer) Close() error {
	s := c.sub
	s.mu.Lock()
	defer s.unlock()
	if c.closed || s.closed {
		return nil
	}
	c.closed = true
	if c.receiving {
		s.idle.remove(c)
		c.bell.ring()
	}
	if c.unsettled == 0 {
		return nil
	}
	s.expire(s.broker.env.now()) // a lease that has run out is a failure all the same
	for all, i := s.lanes.all, s.held.first; i != 0; {
		next := all[i].next
		if all[i].holder == c.id {
			s.held.remove(all, i)
			s.ready.push(all, i, laneReady)
		}
		i = next
	}
	return nil
}
