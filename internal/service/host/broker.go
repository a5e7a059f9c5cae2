package host

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/outcome"
	"github.com/ackward-dev/ackward/internal/service/queue"
	"github.com/ackward-dev/ackward/model"
)

// broker is the world's queue as one instance sees it.
type broker struct{ in *Instance }

var _ model.Delayer = broker{}

// Close leaves the instance's subscriptions.
func (b broker) Close() error {
	b.in.dropConsumers(false)
	return nil
}

func (b broker) Subscribe(ctx context.Context, topic, name string) (model.Consumer, error) {
	w := b.in.world
	if b.in.state() == dead {
		return nil, model.ErrClosed
	}
	w.run.Self(b.in.name, name).Pass(chaos.OpWake)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c, err := b.in.join(topic, name, false)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (b broker) Publish(ctx context.Context, msgs ...model.Message) error {
	return b.PublishAfter(ctx, 0, msgs...)
}

// valid returns why a broker would refuse m, or nil.
func valid(m model.Message, delay time.Duration) error {
	switch {
	case m.ID == "" || m.Topic == "":
		return fmt.Errorf("%w: a message needs an id and a topic, and one has id %q and topic %q", model.ErrRefused, m.ID, m.Topic)
	case delay > model.MaxDelay:
		return fmt.Errorf("%w: the delay is %v, and the limit is %v", model.ErrRefused, delay, model.MaxDelay)
	}
	return model.CheckHeaders(m.Headers)
}

func (b broker) PublishAfter(ctx context.Context, delay time.Duration, msgs ...model.Message) error {
	w := b.in.world
	if len(msgs) == 0 {
		return nil
	}
	for _, m := range msgs {
		if err := valid(m, delay); err != nil {
			if w.serial != nil {
				w.refuse(fmt.Errorf("the publish%s is %w", prefixed(" at ", callSite("")), err))
			}
			return err
		}
	}
	step := seam.Step{
		Op: chaos.OpPublish, Text: "publishing to " + msgs[0].Topic, Offer: chaos.SetOf(chaos.PublishLost, chaos.ConfirmLost, chaos.HandlerPanic),
		Receiver: "broker", Down: chaos.PublishLost,
	}
	if len(msgs) > 1 {
		step.Offer = step.Offer.With(chaos.BatchPartial)
	}
	t, err := b.in.enter(ctx, step, false)
	if err != nil {
		return err
	}
	stored := len(msgs)
	switch t.fault {
	case chaos.PublishLost:
		stored, err = 0, fmt.Errorf("%w: %w", model.ErrRefused, seam.ErrRefused)
	case chaos.BatchPartial:
		// A broker may say which part that was, or only that the call failed.
		if stored, err = 1, seam.ErrReset; t.variant%2 == 0 {
			err = append(model.BatchError{nil}, slices.Repeat([]error{err}, len(msgs)-1)...)
		}
	case chaos.ConfirmLost:
		err = seam.ErrTimeout
	}
	if !t.publish(msgs, stored, max(delay, 0)) {
		return seam.ErrReset
	}
	w.inspect()
	return err
}

// publish records the call for msgs, and stores the first few of them. It reports whether the instance is alive.
func (t *turn) publish(msgs []model.Message, stored int, delay time.Duration) bool {
	w, by := t.in.world, t.unit()
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.in.state() == dead {
		return false
	}
	for i, m := range msgs {
		m = queue.Clone(m)
		repeatable := slices.Contains(w.spec.Repeatable, m.Topic)
		s := &Sent{Record: newMessage(outcome.Message, m.Topic, m, delay, !repeatable), By: by, Message: m, identity: m.Topic + "\x00" + m.ID}
		s.Record.Repeatable, s.Label = repeatable, w.label(m)
		if by == nil && w.Heartbeat != nil && w.Heartbeat(&s.Record) && !w.queue.Serves(m.Topic) {
			continue
		}
		w.activity.stir()
		t.polls.tellLast()
		t.record(w.published(m, s.Label, delay, t.note))
		switch {
		case i >= stored:
		// What is parked without any content cannot be sent back.
		case m.Topic != w.spec.Queue.DeadLetterTopic || len(m.Payload)+len(m.Headers) == 0 && by != nil && len(by.Payload) > 0:
			w.ledger.touch(by, "a publish to "+m.Topic, w.ledger.send(s), true)
			w.store(m, s.Label, 0, delay, by)
		default:
			w.ledger.touch(by, "a publish to "+m.Topic, false, true)
			if err := t.in.park(m, by); err != nil {
				w.refuseLocked(err)
			}
		}
	}
	return true
}

// published returns the event of a publish. Only a story has the headers, since they may be generated.
func (w *world) published(m model.Message, label string, delay time.Duration, note model.Note) model.Event {
	var headers []string
	if w.run.Narrating() {
		for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
			if !w.Generated[m.Topic+".headers."+name] {
				headers = append(headers, fmt.Sprintf("%s = %.40s", name, m.Headers[name]))
			}
		}
	}
	note.Text = strings.Join(headers, ", ")
	return model.Event{Op: model.OpPublish, ID: label, Key: m.Key, Topic: m.Topic, Delay: delay, Note: &note}
}

// label names a published message in the history. One whose id is generated is
// numbered, so that a replay reads the same. The caller holds mu.
func (w *world) label(m model.Message) string {
	switch ids := &w.ledger.generatedIDs; {
	case w.Generated[m.Topic+".id"]:
		*ids = appendNew(*ids, m.ID)
		return fmt.Sprint(m.Topic, "#", slices.Index(*ids, m.ID)+1)
	case slices.ContainsFunc(w.units, func(u *Unit) bool { return !u.IsRequest() && u.ID == m.ID && u.Topic != m.Topic }):
		return m.ID + "@" + m.Topic // a message that is passed on keeps its id
	}
	return m.ID
}

// store queues m for every subscription of its topic. The caller holds mu.
func (w *world) store(m model.Message, label string, item int, delay time.Duration, by *Unit) {
	for _, sub := range w.queue.Subscriptions {
		// A serial run that handled a repeat would bless whatever came of it. One that
		// a handler makes of the message in its hand is a retry, and is followed.
		repeat := (by == nil || by.ID != m.ID || by.Turns == 0 || by.Sub != sub && sameHeaders(sub, m)) &&
			slices.ContainsFunc(sub.Entries, func(e *queue.Entry) bool { return e.ID == m.ID })
		if sub.Topic != m.Topic || w.serial != nil && repeat {
			continue
		}
		u := w.add(m, sub, label, item)
		if by != nil {
			if u.refusal = by.refusal; by.Sub == sub && by.Wrote == 0 {
				u.round = by.round + 1
			}
		}
		w.queue.Add(&u.Entry, delay)
	}
	w.activity.stir()
}

// sameHeaders reports whether sub has had m with these very headers and payload, which no count of retries allows.
func sameHeaders(sub *queue.Subscription, m model.Message) bool {
	return slices.ContainsFunc(sub.Entries, func(e *queue.Entry) bool {
		return e.ID == m.ID && maps.Equal(e.Headers, m.Headers) && bytes.Equal(e.Payload, m.Payload)
	})
}

// park notes that the instance has put m on its own dead-letter topic. The caller holds mu.
func (in *Instance) park(m model.Message, by *Unit) error {
	w, u := in.world, by
	for _, same := range []func(*Unit) bool{
		func(u *Unit) bool { return u.ID == m.ID },
		func(u *Unit) bool { return bytes.Equal(u.Payload, m.Payload) },
	} {
		for _, other := range w.units {
			// The one in hand is meant, or else the one that was acked last.
			if !other.IsRequest() && other.Turns > 0 && same(other) &&
				(u == nil || u != by && u.State != queue.Held && (other.State == queue.Held || other.Ended.Count > u.Ended.Count)) {
				u = other
			}
		}
		if u != nil {
			break
		}
	}
	if u == nil || u.IsRequest() {
		return fmt.Errorf("%s on the dead-letter topic has neither the id nor the payload of a message that was received", m.ID)
	}
	in.judgeCharge(u)
	if u.Parked = true; u.State == queue.Done {
		w.queue.Bury(&u.Entry)
	}
	return nil
}

// judgeCharge notes a failure that was only the instance's shutdown. The caller holds mu.
func (in *Instance) judgeCharge(u *Unit) {
	if tracked := in.world.tracked[u.Sub]; in.Context.Err() != nil && (tracked && (u.cut || !u.reached) || !tracked && in.cutShort) {
		u.unfair = u.Finding(finding.ChargedForAStop, "an attempt was charged for a graceful stop")
	}
}
