package zoo

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A parking queue moves a message that is nacked on its last attempt to a
// dead-letter queue, which drops repeated ids like any other. One mistake is to
// keep an id in that window when its message is sent back. The other is to leave
// a dead letter in its line until the next read.
type parking struct {
	*queue

	dead   map[string][]model.Message
	window map[parked]bool
	// due holds the removals that wait for a read.
	due []record
}

type parked struct{ line, id string }

func checkParking(f flaw) func(*testing.T, bool, props.Search) props.Report {
	return checkBroker(func(s props.Setup, broken bool) (model.Broker, error) {
		var d design
		if broken {
			d.flaw = f
		}
		return &parking{queue: newQueue(s, d), dead: map[string][]model.Message{}, window: map[parked]bool{}}, nil
	}, model.Leases|model.DeadLetters)
}

func (p *parking) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	return p.join(topic, name, func(m *member) model.Consumer { return parker{m, p} })
}

func (p *parking) DeadLetters(_ context.Context, name string, limit int) ([]model.Message, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.due {
		p.apply(r)
		p.wake()
	}
	p.due = nil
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
		if back.Messages = append(back.Messages, m); p.flaw != remembersRevived {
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
		removal := record{Line: name, Acked: e.ID}
		if p.flaw != parksOnRead {
			return c.commit(removal)
		}
		e.receipt, e.until, p.due = math.MaxUint64, e.until.AddDate(1, 0, 0), append(p.due, removal)
		return nil
	})
}
