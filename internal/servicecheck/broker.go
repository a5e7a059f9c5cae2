package servicecheck

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/seam"
	"github.com/ackward-dev/ackward/model"
)

// broker is the world's queue as one instance sees it.
type broker struct{ in *Instance }

// Close leaves the instance's subscriptions.
func (b broker) Close() error {
	b.in.world.dropConsumers(b.in, false)
	return nil
}

func (b broker) Subscribe(ctx context.Context, topic, name string) (model.Consumer, error) {
	if b.in.state() == dead {
		return nil, model.ErrClosed
	}
	b.in.world.run.Self(b.in.name, name).Pass(chaos.OpWake)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c, err := b.in.join(topic, name)
	if err != nil {
		return nil, err
	}
	w := b.in.world
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ownLoop = true
	return c, nil
}

func (b broker) Publish(ctx context.Context, msgs ...model.Message) error {
	w := b.in.world
	if len(msgs) == 0 {
		return nil
	}
	if at := slices.IndexFunc(msgs, func(m model.Message) bool { return m.ID == "" || m.Topic == "" }); at >= 0 {
		err := fmt.Errorf("%w: a message needs an id and a topic, and one has id %q and topic %q", model.ErrRefused, msgs[at].ID, msgs[at].Topic)
		if w.serial {
			w.refuse(fmt.Errorf("the publish%s is %w", prefixed(" at ", callSite()), err))
		}
		return err
	}
	step := seam.Step{
		Op: chaos.OpPublish, Text: "publishing to " + msgs[0].Topic, Offer: chaos.SetOf(chaos.PublishLost, chaos.ConfirmLost),
		Resource: "broker", Down: chaos.PublishLost,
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
	t.note.Text = ""
	if failure := w.publish(t, msgs, stored); failure != nil {
		return failure
	}
	w.checkAlways()
	return err
}

// publish records the call for msgs, and stores the first few of them.
func (w *world) publish(t *turn, msgs []model.Message, stored int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.in.state() == dead {
		return seam.ErrReset
	}
	w.stir()
	for i, m := range msgs {
		m.Payload = bytes.Clone(m.Payload)
		label := w.label(m)
		t.record(model.Event{Op: model.OpPublish, ID: label, Key: m.Key, Topic: m.Topic})
		if i >= stored {
			continue
		}
		w.touch(t.unit(), "a publish to "+m.Topic, !w.isHeartbeat(published{Message: m, by: t.unit()}))
		if m.Topic != w.spec.Queue.DeadLetterTopic {
			w.outward.publish(m, label, t.unit(), w.serial)
			w.store(m, label, 0)
		} else if err := w.park(t.in, m, t.unit()); err != nil {
			w.refuseLocked(err)
		}
	}
	return nil
}

// label names a published message in the history. One whose id is generated is
// numbered, so that a replay reads the same. The caller holds mu.
func (w *world) label(m model.Message) string {
	r := record{kind: publication, name: m.Topic}
	r.addText("id", m.ID)
	if !slices.ContainsFunc(r.fields, func(f field) bool { return w.mask.hides(&r, f) != nil }) {
		// A message that is passed on keeps its id.
		if slices.ContainsFunc(w.units, func(u *unit) bool { return u.sub != nil && u.ID == m.ID && u.Topic != m.Topic }) {
			return m.ID + "@" + m.Topic
		}
		return m.ID
	}
	at := slices.Index(w.outward.ids, m.ID)
	if at < 0 {
		at, w.outward.ids = len(w.outward.ids), append(w.outward.ids, m.ID)
	}
	return fmt.Sprint(m.Topic, "#", at+1)
}
