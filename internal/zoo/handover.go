package zoo

import (
	"context"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A handover gives each key to one consumer. When a key moves, its new owner
// waits until the one before has settled what it holds. The mistake is to
// overwrite that wait when the key moves on, though it has not ended.
type handover struct {
	*queue
	broken bool
	routes map[routeKey]*route
}

type routeKey struct{ line, key string }

type route struct {
	owner  *member
	former []*member
}

func openHandover(s props.Setup, broken bool) (model.Broker, error) {
	return &handover{newQueue(s, design{stickyKeys: true}), broken, map[routeKey]*route{}}, nil
}

func (h *handover) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	return h.join(topic, name, func(m *member) model.Consumer { return keyOwner{m, h} })
}

type keyOwner struct {
	*member
	handover *handover
}

// claim makes o the owner of key, and returns those whose holds it must wait for.
func (o keyOwner) claim(key string) []*member {
	h, id := o.handover, routeKey{o.line.name, key}
	r := h.routes[id]
	if r == nil {
		r = &route{owner: o.member}
		h.routes[id] = r
	}
	if r.owner != o.member {
		if h.broken {
			r.former = nil
		}
		r.owner, r.former = o.member, append(r.former, r.owner)
	}
	return append([]*member{o.member}, r.former...)
}

func (o keyOwner) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	for ctx.Err() == nil {
		o.sweep()
		n, wake, due := o.takeOwn(into)
		if n > 0 {
			return n, nil
		}
		if err := o.Clock.Wait(ctx, wake, due); err != nil {
			return 0, err
		}
	}
	return 0, ctx.Err()
}

func (o keyOwner) takeOwn(into []model.Delivery) (n int, wake <-chan struct{}, due time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	blocked := map[string]bool{}
	for _, e := range o.line.entries {
		if e.receipt != 0 && (due.IsZero() || e.until.Before(due)) {
			due = e.until
		}
		if !o.owns(e.Key) || blocked[e.Key] {
			continue
		}
		awaited := o.claim(e.Key)
		if e.receipt == 0 && n < len(into) {
			into[n] = o.lend(e)
			n++
		}
		blocked[e.Key] = e.Key != "" && (e.holder == nil || slices.Contains(awaited, e.holder))
	}
	return n, o.changed, due
}

// Close returns what o holds, so that nobody need wait for it.
func (o keyOwner) Close() error {
	o.mu.Lock()
	for _, e := range o.line.entries {
		if e.holder == o.member {
			o.release(e, false)
		}
	}
	o.mu.Unlock()
	return o.member.Close()
}
