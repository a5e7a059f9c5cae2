package zoo

import (
	"context"
	"slices"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

const maxAckRanges = 3

// A ranger delivers in any order, and sees a subscription's acks as a cursor
// and the ranges beyond it. The mistake is to keep the ranges few by joining
// the oldest two, which acks what lies between them.
type ranger struct {
	*queue
	broken bool

	keys    map[string]string
	offsets map[*entry]int
	ends    map[*line]int
}

func openRanger(s props.Setup, broken bool) (model.Broker, error) {
	return &ranger{newQueue(s, design{}), broken, map[string]string{}, map[*entry]int{}, map[*line]int{}}, nil
}

func (r *ranger) Publish(_ context.Context, msgs ...model.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range msgs {
		if r.seen[m.ID] {
			continue
		}
		r.keys[m.ID], m.Key = m.Key, "" // the queue would hold a key's messages back
		r.apply(record{Messages: []model.Message{m}})
		for _, l := range r.lines {
			if l.topic == m.Topic {
				r.offsets[l.entries[len(l.entries)-1]] = r.ends[l]
				r.ends[l]++
			}
		}
	}
	r.wake()
	return nil
}

// ranges returns, for each acked range of l, how many entries come before it.
func (r *ranger) ranges(l *line) (starts []int) {
	for i, e := range l.entries {
		next := r.ends[l]
		if i+1 < len(l.entries) {
			next = r.offsets[l.entries[i+1]]
		}
		if next > r.offsets[e]+1 {
			starts = append(starts, i+1)
		}
	}
	return starts
}

func (r *ranger) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	return r.join(topic, name, func(m *member) model.Consumer { return rangeReader{m, r} })
}

type rangeReader struct {
	*member
	ranger *ranger
}

func (c rangeReader) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	n, err := c.member.Receive(ctx, into)
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range n {
		into[i].Key = c.ranger.keys[into[i].ID]
	}
	return n, err
}

func (c rangeReader) Ack(_ context.Context, ds ...model.Delivery) error {
	return c.settle(ds, func(e *entry) error {
		err := c.commit(record{Line: c.line.name, Acked: e.ID})
		if starts := c.ranger.ranges(c.line); len(starts) > maxAckRanges && c.ranger.broken {
			c.line.entries = slices.Delete(c.line.entries, starts[0], starts[1])
		}
		return err
	})
}
