package zoo

import (
	"context"
	"slices"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A parking queue moves a message that is nacked on its last attempt to a
// dead-letter queue, which drops repeated ids like any other. The mistake is to
// keep an id in that window when its message is sent back.
type parking struct {
	*queue
	broken bool

	dead   map[string][]model.Message
	window map[parked]bool
}

type parked struct{ line, id string }

func openParking(s props.Setup, broken bool) (model.Broker, error) {
	return &parking{newQueue(s, design{}), broken, map[string][]model.Message{}, map[parked]bool{}}, nil
}

func (p *parking) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	return p.join(topic, name, func(m *member) model.Consumer { return parker{m, p} })
}

func (p *parking) DeadLetters(_ context.Context, name string, limit int) ([]model.Message, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.dead[name][:min(limit, len(p.dead[name]))]), nil
}

func (p *parking) Revive(_ context.Context, name string, ids ...string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	back := record{Line: name}
	var left []model.Message
	for _, m := range p.dead[name] {
		if !slices.Contains(ids, m.ID) {
			left = append(left, m)
			continue
		}
		if back.Messages = append(back.Messages, m); !p.broken {
			delete(p.window, parked{name, m.ID})
		}
	}
	p.dead[name] = left
	return p.commit(back)
}

type parker struct {
	*member
	parking *parking
}

func (c parker) Nack(_ context.Context, ds ...model.Delivery) error {
	p, name := c.parking, c.line.name
	return c.settle(ds, func(e *entry) error {
		if e.failures+1 < c.MaxAttempts {
			c.release(e, false)
			return nil
		}
		if id := (parked{name, e.ID}); !p.window[id] {
			p.window[id], p.dead[name] = true, append(p.dead[name], e.Message)
		}
		return c.commit(record{Line: name, Acked: e.ID})
	})
}
