package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// Publish implements [model.Broker]. It takes all of msgs or none, also
// through a crash. If a backlog has no room it waits, and is refused with
// [ErrFull] when ctx ends.
func (b *Broker) Publish(ctx context.Context, msgs ...model.Message) error {
	if err := b.publish(ctx, msgs, dueTime{}); err != nil {
		return b.retry(ctx, msgs, dueTime{}, err)
	}
	return nil
}

// PublishAfter implements [model.Delayer], and is otherwise [Broker.Publish].
// The messages count as backlog while they wait, and are then delivered as if
// they had no key. Across a restart the wall clock says when they are due.
func (b *Broker) PublishAfter(ctx context.Context, delay time.Duration, msgs ...model.Message) error {
	if delay <= 0 {
		return b.Publish(ctx, msgs...)
	}
	if delay > model.MaxDelay {
		return &opError{"publish", fmt.Errorf("%w: the delay is %v, and the limit is %v", ErrTooLarge, delay, model.MaxDelay)}
	}
	due := b.env.after(delay)
	if err := b.publish(ctx, msgs, due); err != nil {
		return b.retry(ctx, msgs, due, err)
	}
	return nil
}

// retry follows a publish that has failed with err, which it may overcome if
// the disk was full.
func (b *Broker) retry(ctx context.Context, msgs []model.Message, due dueTime, err error) error {
	if errors.Is(err, ErrDiskFull) && b.squeeze() {
		err = b.publish(ctx, msgs, due)
	}
	if err != nil {
		b.announceStop()
		return &opError{"publish", err}
	}
	return nil
}

func (b *Broker) publish(ctx context.Context, msgs []model.Message, due dueTime) error {
	size, oneTopic, headed, err := measure(msgs)
	if err == nil && (headed || due.at != 0) {
		var annexes int64
		annexes, err = b.admitAnnexes(ctx, msgs, due)
		size.bytes += annexes
	}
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
		if err := b.awaitRoom(ctx, msgs, due); err != nil {
			b.mu.Unlock()
			return err
		}
	}
	if b.log != nil {
		end, err := b.storeOnDisk(msgs, size, due)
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
				t.addBody(m, due)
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

// measure checks msgs and adds them up, but for their annexes.
func measure(msgs []model.Message) (size amount, oneTopic, headed bool, err error) {
	oneTopic = true
	for i := range msgs {
		m := &msgs[i]
		if uint(len(m.ID)-1)|uint(len(m.Topic)-1) >= MaxName || len(m.Key) > MaxName || len(m.Payload) > MaxPayload {
			return size, false, false, invalid(msgs, i, whyInvalid(m))
		}
		if m.Headers != nil {
			headed = true
		}
		oneTopic = oneTopic && m.Topic == msgs[0].Topic
		size.bytes += plainSize(m)
	}
	size.n = int64(len(msgs))
	return size, oneTopic, headed, nil
}

// admitAnnexes checks the annexes of msgs, adds them up, and readies the log for them.
func (b *Broker) admitAnnexes(ctx context.Context, msgs []model.Message, due dueTime) (size int64, err error) {
	for i := range msgs {
		if m := &msgs[i]; hasAnnex(m, due) {
			if err := model.CheckHeaders(m.Headers); err != nil {
				return 0, invalid(msgs, i, err)
			}
			size += annexSize(m.Headers)
		}
	}
	if size > 0 && b.log != nil && b.log.version.Load() < annexVersion {
		err = b.upgrade(ctx)
	}
	return size, err
}

func invalid(msgs []model.Message, i int, cause error) error {
	return fmt.Errorf("message %d of %d: %w", i+1, len(msgs), cause)
}

func whyInvalid(m *model.Message) error {
	if len(m.Key) > MaxName {
		return tooLarge("key", len(m.Key), MaxName)
	}
	return cmp.Or(checkName("id", m.ID), checkName("topic", m.Topic), tooLarge("payload", len(m.Payload), MaxPayload))
}

// plainSize is the size of m without its annex.
func plainSize(m *model.Message) int64 { return int64(len(m.ID) + len(m.Key) + len(m.Payload)) }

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
func (b *Broker) storeOnDisk(msgs []model.Message, size amount, due dueTime) (int64, error) {
	l := b.log
	l.mu.Lock()
	defer l.mu.Unlock()
	need, ids := size.bytes, l.newIDs
	for i := range msgs {
		need += int64(maxMessageHeader + len(msgs[i].Topic))
		l.countID(len(msgs[i].Topic), len(msgs[i].ID))
	}
	// Nothing below can be refused, so no id is remembered without its message.
	if err := l.reserve(need); err != nil {
		l.newIDs = ids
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
				l.addMessage(&model.Message{ID: m.ID, Topic: m.Topic}, dueTime{}) // for dedup alone
				continue
			}
			e := entry{l.addMessage(m, due), uint64(due.at)}
			if due.at == 0 {
				e.key = hashKey(m.Key)
			}
			t.addEntry(e)
			last = e.pos
		}
		if t.stored != before {
			l.active.count(t, t.stored.minus(before), last)
			l.hidden = append(l.hidden, reveal{t, t.stored.n})
		}
		msgs = msgs[n:]
	}
	return l.end(), nil
}
