package zoo

import (
	"context"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A pager keeps a few messages in memory and pages out the rest. Consumers read
// pages back side by side, and install them in order. A publish goes straight to
// memory only if nothing is paged out or being read. The mistake is that the first
// reader to install a page says that the reading is over.
type pager struct {
	*queue
	broken bool

	pagedOut []model.Message
	reads    []*page
	reading  bool
}

type page struct {
	message model.Message
	read    bool
}

const pagerMemory = 2

func openPager(s props.Setup, broken bool) (model.Broker, error) {
	return &pager{queue: newQueue(s, design{}), broken: broken}, nil
}

func (p *pager) Publish(_ context.Context, msgs ...model.Message) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range msgs {
		switch {
		case p.seen[m.ID]:
		case len(p.pagedOut) > 0 || p.reading || p.backlog() >= pagerMemory:
			p.seen[m.ID], p.pagedOut = true, append(p.pagedOut, m)
		default:
			p.apply(record{Messages: []model.Message{m}})
		}
	}
	p.wake()
	return nil
}

func (p *pager) pageIn() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.pagedOut) == 0 || p.backlog()+len(p.reads) >= pagerMemory {
		return
	}
	page := &page{message: p.pagedOut[0]}
	p.pagedOut, p.reads, p.reading = p.pagedOut[1:], append(p.reads, page), true
	p.yieldUnlocked()
	for page.read = true; len(p.reads) > 0 && p.reads[0].read; {
		p.apply(record{Messages: []model.Message{p.reads[0].message}})
		p.reads = p.reads[1:]
		p.reading = len(p.reads) > 0 && !p.broken
	}
	p.wake()
}

func (p *pager) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	return p.join(topic, name, func(m *member) model.Consumer { return pageReader{m, p} })
}

type pageReader struct {
	*member
	pager *pager
}

func (c pageReader) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	for ctx.Err() == nil {
		c.sweep()
		n, wake, due := c.take(into)
		if n > 0 {
			return n, nil
		}
		c.pager.pageIn()
		if err := c.Clock.Wait(ctx, wake, due); err != nil {
			return 0, err
		}
	}
	return 0, ctx.Err()
}
