package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ackward-dev/ackward/model"
)

// Publish implements [model.Broker]. It takes all of msgs or none, also
// through a crash. If a backlog has no room it waits, and is refused with
// [ErrFull] when ctx ends.
func (b *Broker) Publish(ctx context.Context, msgs ...model.Message) error {
	err := b.publish(ctx, msgs)
	if err != nil && errors.Is(err, ErrDiskFull) && b.squeeze() {
		err = b.publish(ctx, msgs)
	}
	if err != nil {
		b.announceStop()
		return &opError{"publish", err}
	}
	return nil
}

func (b *Broker) publish(ctx context.Context, msgs []model.Message) error {
	size, oneTopic, err := measure(msgs)
	if err != nil {
		return err
	}
	b.mu.Lock()
	err = b.admits(ctx, b.closed)
	if err != nil || len(msgs) == 0 {
		b.mu.Unlock()
		return err
	}
	if t := b.topic(msgs[0].Topic); !oneTopic || !t.fits(size) {
		if err := b.awaitRoom(ctx, msgs); err != nil {
			b.mu.Unlock()
			return err
		}
	}
	if b.log != nil {
		end, err := b.storeOnDisk(msgs, size)
		b.mu.Unlock()
		if err != nil {
			return err
		}
		return b.commitTo(ctx, end, true)
	}

	var room [4]*topic
	grown := room[:0]
	for len(msgs) > 0 {
		t, n := b.topic(msgs[0].Topic), len(msgs)
		if !oneTopic {
			n = sameTopic(msgs)
		}
		owed := t.tail != nil
		for i := range n {
			if m := &msgs[i]; b.seen.add(t.topicName, m.ID) && owed {
				t.addBody(body{m.ID, m.Key, m.Payload})
			}
		}
		t.visible.Store(t.stored.n)
		grown, msgs = append(grown, t), msgs[n:]
	}
	b.mu.Unlock()
	b.env.yield()
	for _, t := range grown {
		t.nudge()
	}
	return nil
}

// measure checks msgs and adds them up.
func measure(msgs []model.Message) (size amount, oneTopic bool, err error) {
	oneTopic = true
	for i := range msgs {
		m := &msgs[i]
		if uint(len(m.ID)-1)|uint(len(m.Topic)-1) >= MaxName || len(m.Key) > MaxName || len(m.Payload) > MaxPayload {
			return size, false, fmt.Errorf("message %d of %d: %w", i+1, len(msgs), whyInvalid(m))
		}
		oneTopic = oneTopic && m.Topic == msgs[0].Topic
		size.bytes += sizeOf(m)
	}
	size.n = int64(len(msgs))
	return size, oneTopic, nil
}

func whyInvalid(m *model.Message) error {
	if len(m.Key) > MaxName {
		return tooLarge("key", len(m.Key), MaxName)
	}
	return cmp.Or(checkName("id", m.ID), checkName("topic", m.Topic), tooLarge("payload", len(m.Payload), MaxPayload))
}

func sizeOf(m *model.Message) int64 { return int64(len(m.ID) + len(m.Key) + len(m.Payload)) }

// sameTopic counts the leading messages that share a topic.
func sameTopic(msgs []model.Message) int {
	n := 1
	for n < len(msgs) && msgs[n].Topic == msgs[0].Topic {
		n++
	}
	return n
}

// topic returns the named topic. One without a subscription has no tail and is
// not kept, so that publishing to ever new names takes no memory.
func (b *Broker) topic(name string) *topic {
	if b.recent == nil || b.recent.name != name {
		if b.recent = b.topics.get(name); b.recent == nil {
			b.recent = newTopic(newTopicName(name))
			b.recent.allowed = unlimited
		}
	}
	return b.recent
}

// storeOnDisk appends msgs to the log, and returns the position up to which it
// must be synced. That covers the first copies of any duplicates too.
func (b *Broker) storeOnDisk(msgs []model.Message, size amount) (int64, error) {
	need := size.bytes
	for i := range msgs {
		need += int64(maxMessageHeader + len(msgs[i].Topic))
	}
	l := b.log
	l.mu.Lock()
	defer l.mu.Unlock()
	// Nothing below can be refused, so no id is remembered without its message.
	if err := l.reserve(need); err != nil {
		return 0, err
	}
	for len(msgs) > 0 {
		t, n := b.topic(msgs[0].Topic), sameTopic(msgs)
		before := t.stored
		var last int64
		for i := range n {
			m := &msgs[i]
			if !b.seen.add(t.topicName, m.ID) {
				continue
			}
			if t.tail == nil {
				l.addMessage(&model.Message{ID: m.ID, Topic: m.Topic}) // for dedup alone
				continue
			}
			r := l.addMessage(m)
			t.addEntry(entry{r, hashKey(m.Key)})
			last = r.pos
		}
		if t.stored != before {
			l.active.count(t, t.stored.minus(before), last)
			l.hidden = append(l.hidden, reveal{t, t.stored.n})
		}
		msgs = msgs[n:]
	}
	return l.end(), nil
}
