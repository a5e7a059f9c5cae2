package remote

import (
	"context"
	"sync"
	"time"
)

// announceEvery is the least time between announcements. A busy topic then
// costs the server a few of them a second, not one for each message.
const announceEvery = 20 * time.Millisecond

// A herald wakes the consumers of a topic that has news, in this process and
// in others. A nil herald does nothing.
type herald struct {
	broker    *Broker
	announcer Announcer
	bell      Bell

	mu       sync.Mutex
	news     map[string]bool                   // topics not yet announced
	channels map[string]map[*subscription]bool // by the Name of their topic
	names    map[string]string                 // the Name of each subscribed topic
}

func newHerald(b *Broker, a Announcer) *herald {
	h := &herald{
		broker: b, announcer: a, bell: NewBell(),
		news: map[string]bool{}, channels: map[string]map[*subscription]bool{}, names: map[string]string{},
	}
	b.work.Go(h.announce)
	return h
}

// listenFor has s woken from now on. The caller holds Broker.mu.
func (h *herald) listenFor(s *subscription) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.channels) == 0 {
		life := h.broker.life
		// Take reports a server that is down, and polling covers the gap.
		h.broker.work.Go(func() { Persist(life, func() { _ = h.announcer.Listen(life, h.wake) }) })
	}
	if h.channels[s.channel] == nil {
		h.channels[s.channel] = map[*subscription]bool{}
	}
	h.channels[s.channel][s] = true
	h.names[s.topic] = s.channel
}

func (h *herald) wake(channel string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for s := range h.channels[channel] {
		s.bell.Ring()
	}
}

// spread tells everyone that topic may have something to take.
func (h *herald) spread(topic string) {
	if h == nil {
		return
	}
	h.mu.Lock()
	h.news[topic] = true
	channel := h.names[topic]
	h.mu.Unlock()
	h.wake(channel)
	h.bell.Ring()
}

func (h *herald) announce() {
	b := h.broker
	for {
		select {
		case <-h.bell:
		case <-b.life.Done():
			return
		}
		h.mu.Lock()
		news := h.news
		h.news = map[string]bool{}
		h.mu.Unlock()
		ctx, cancel := context.WithTimeout(b.life, b.config.Timeout)
		for topic := range news {
			_ = h.announcer.Announce(ctx, Name(topic)) // polling covers a failure
		}
		cancel()
		Sleep(b.life, announceEvery)
	}
}
