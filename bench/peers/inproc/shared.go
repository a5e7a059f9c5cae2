package inproc

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/ackward-dev/ackward/model"
)

// pack joins an id and a key in one string. Both libraries offer a map for
// them, which would cost several allocations a message more.
func pack(m model.Message) string { return strconv.Itoa(len(m.ID)) + ":" + m.ID + m.Key }

func unpack(packed, topic string, payload []byte) model.Message {
	length, rest, _ := strings.Cut(packed, ":")
	n, _ := strconv.Atoi(length) // pack wrote it
	return model.Message{ID: rest[:n], Key: rest[n:], Topic: topic, Payload: payload}
}

// subscriptions gives competing consumers one subscription of a library to
// share, since neither library has consumer groups.
type subscriptions[S any] struct {
	mu     sync.Mutex
	byName map[string]subscription[S]
}

type subscription[S any] struct {
	topic  string
	source S
}

func (s *subscriptions[S]) join(topic, name string, create func() (S, error)) (source S, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sub, ok := s.byName[name]; ok {
		if sub.topic != topic {
			return source, fmt.Errorf("%w: subscription %q belongs to topic %q", model.ErrRefused, name, sub.topic)
		}
		return sub.source, nil
	}
	if source, err = create(); err == nil {
		if s.byName == nil {
			s.byName = map[string]subscription[S]{}
		}
		s.byName[name] = subscription[S]{topic, source}
	}
	return source, err
}

// A hand is the messages of a library that one consumer holds. It is all of a
// [model.Consumer] but Receive.
type hand[M any] struct {
	life      context.Context
	end       context.CancelFunc
	ack, nack func(M)

	mu   sync.Mutex
	last uint64
	held map[uint64]M
}

func newHand[M any](broker context.Context, ack, nack func(M)) *hand[M] {
	life, end := context.WithCancel(broker)
	return &hand[M]{life: life, end: end, ack: ack, nack: nack, held: map[uint64]M{}}
}

// hold makes a delivery of a message, or hands it back if the consumer has closed.
func (h *hand[M]) hold(raw M, m model.Message) (model.Delivery, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() != nil {
		h.nack(raw)
		return model.Delivery{}, false
	}
	h.last++
	h.held[h.last] = raw
	return model.Delivery{Message: m, Receipt: h.last}, true
}

func (h *hand[M]) settle(ds []model.Delivery, how func(M)) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() != nil {
		return model.ErrClosed
	}
	for i := range ds {
		if raw, ok := h.held[ds[i].Receipt]; ok {
			delete(h.held, ds[i].Receipt)
			how(raw)
		}
	}
	return nil
}

func (h *hand[M]) Ack(_ context.Context, ds ...model.Delivery) error  { return h.settle(ds, h.ack) }
func (h *hand[M]) Nack(_ context.Context, ds ...model.Delivery) error { return h.settle(ds, h.nack) }

func (h *hand[M]) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.end()
	for _, raw := range h.held {
		h.nack(raw)
	}
	clear(h.held)
	return nil
}
