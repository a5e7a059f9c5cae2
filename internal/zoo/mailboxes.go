package zoo

import (
	"context"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A postOffice has a mailbox for each key in use, which lets out one message at
// a time. Whoever empties a mailbox removes it, if it is still idle. The mistake
// is to remove it by its key, which may by then lead to a newer mailbox.
type postOffice struct {
	*queue
	broken bool
	boxes  map[address]*mailbox
}

type address struct{ line, key string }

// A mailbox holds the unacked messages of a key. The first is out in the line.
type mailbox struct{ messages []model.Message }

func openPostOffice(s props.Setup, broken bool) (model.Broker, error) {
	return &postOffice{newQueue(s, design{}), broken, map[address]*mailbox{}}, nil
}

func (p *postOffice) Publish(_ context.Context, msgs ...model.Message) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range msgs {
		if p.seen[m.ID] {
			continue
		}
		p.seen[m.ID] = true
		for _, l := range p.lines {
			if l.topic == m.Topic {
				p.post(address{l.name, m.Key}, m)
			}
		}
	}
	return nil
}

func (p *postOffice) post(to address, m model.Message) {
	box := p.boxes[to]
	if box == nil {
		box = new(mailbox)
		p.boxes[to] = box
	}
	if box.messages = append(box.messages, m); len(box.messages) == 1 {
		p.letOut(to, box)
	}
}

func (p *postOffice) letOut(from address, box *mailbox) {
	p.apply(record{Line: from.line, Messages: box.messages[:1]})
	p.wake()
}

// advance lets out the message after id, and returns the mailbox if there is none.
func (p *postOffice) advance(at address, id string) (emptied *mailbox) {
	box := p.boxes[at]
	if box == nil || len(box.messages) == 0 || box.messages[0].ID != id {
		return nil
	}
	if box.messages = box.messages[1:]; len(box.messages) == 0 {
		return box
	}
	p.letOut(at, box)
	return nil
}

func (p *postOffice) remove(at address, box *mailbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(box.messages) == 0 && (p.boxes[at] == box || p.broken) {
		delete(p.boxes, at)
	}
}

func (p *postOffice) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	return p.join(topic, name, func(m *member) model.Consumer { return addressee{m, p} })
}

type addressee struct {
	*member
	office *postOffice
}

func (c addressee) Ack(_ context.Context, ds ...model.Delivery) error {
	var removals []func()
	err := c.settle(ds, func(e *entry) error {
		at := address{c.line.name, e.Key}
		if box := c.office.advance(at, e.ID); box != nil {
			removals = append(removals, func() { c.office.remove(at, box) })
		}
		return c.commit(record{Line: at.line, Acked: e.ID})
	})
	for _, remove := range removals {
		c.Yield()
		remove()
	}
	return err
}
