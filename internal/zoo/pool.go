package zoo

import (
	"context"
	"slices"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A pool keeps payloads in buffers, which publishers take from a free list by
// compare and swap. A count of returns shows that the head has been away, and
// that the buffer behind it may be in use. The mistake is not to count the
// return of a buffer that was taken for a repeat.
type pool struct {
	*queue
	broken bool

	head    *buffer
	returns int
	inUse   map[string]*buffer
}

type buffer struct {
	payload []byte
	next    *buffer
}

func openPool(s props.Setup, broken bool) (model.Broker, error) {
	return &pool{queue: newQueue(s, design{}), broken: broken, inUse: map[string]*buffer{}}, nil
}

// get takes a free buffer, or makes one. Each locked part stands for an atomic instruction.
func (p *pool) get() *buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.head != nil {
		head, next, returns := p.head, p.head.next, p.returns
		p.mu.Unlock()
		p.Yield()
		p.mu.Lock()
		if p.head == head && p.returns == returns {
			p.head = next
			return head
		}
	}
	return new(buffer)
}

// recycle frees the buffer of a message that no subscription is owed.
func (p *pool) recycle(id string) {
	owed := slices.ContainsFunc(p.lines, func(l *line) bool {
		return slices.ContainsFunc(l.entries, func(e *entry) bool { return e.ID == id })
	})
	if b := p.inUse[id]; b != nil && !owed {
		delete(p.inUse, id)
		b.next, p.head = p.head, b
		p.returns++
	}
}

func (p *pool) Publish(_ context.Context, msgs ...model.Message) error {
	buffers := make([]*buffer, len(msgs))
	for i := range buffers {
		buffers[i] = p.get()
	}
	for i, m := range msgs {
		p.fill(buffers[i], m)
	}
	return nil
}

func (p *pool) fill(b *buffer, m model.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.seen[m.ID] {
		if b.next, p.head = p.head, b; !p.broken {
			p.returns++
		}
		return
	}
	b.payload, m.Payload = append(b.payload[:0], m.Payload...), nil
	p.inUse[m.ID] = b
	p.apply(record{Messages: []model.Message{m}})
	p.recycle(m.ID)
	p.wake()
}

func (p *pool) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	return p.join(topic, name, func(m *member) model.Consumer { return poolReader{m, p} })
}

type poolReader struct {
	*member
	pool *pool
}

func (c poolReader) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	for {
		n, err := c.member.Receive(ctx, into)
		if n = c.copyOut(into[:n]); n > 0 || err != nil {
			return n, err
		}
	}
}

// copyOut gives ds their payloads, and drops those that another consumer has finished.
func (c poolReader) copyOut(ds []model.Delivery) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range ds {
		if b := c.pool.inUse[d.ID]; b != nil {
			d.Payload = slices.Clone(b.payload)
			ds[n] = d
			n++
		}
	}
	return n
}

func (c poolReader) Ack(_ context.Context, ds ...model.Delivery) error {
	return c.settle(ds, func(e *entry) error {
		defer c.pool.recycle(e.ID)
		return c.commit(record{Line: c.line.name, Acked: e.ID})
	})
}
