package contract

import (
	"errors"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// shortDelay is long enough for a message that is not held back to come first.
const shortDelay = 1500 * time.Millisecond

// neverEarly also shows that a long wait holds up no shorter one behind it.
func neverEarly(r *rig) {
	b := r.open()
	r.needs(b, model.Delays)
	c := r.subscribe(r.open(), "t", "s")
	r.ok(b.PublishAfter(r.ctx, model.MaxDelay, model.Message{ID: "next year", Topic: "t", Key: "k"}))
	sent, due := map[string]model.Message{}, map[string]time.Time{}
	for i, m := range withHeaders("t") {
		delay := shortDelay >> (2 * i)
		if !b.Guarantees().Has(model.KeepsHeaders) {
			m.Headers = nil
		}
		sent[m.ID], due[m.ID] = m, time.Now().Add(delay)
		r.ok(b.PublishAfter(r.ctx, delay, m))
	}
	for len(sent) > 0 {
		d := r.receive(c)
		if early := time.Until(due[d.ID]); early > 0 {
			r.Errorf("%s came %v early", d.ID, early)
		}
		if !same(d.Message, sent[d.ID]) || d.Attempt != 1 {
			r.Fatalf("%s came unasked, changed, or as attempt %d", d.ID, d.Attempt)
		}
		delete(sent, d.ID)
		r.ok(c.Ack(r.ctx, d))
	}
}

func delayHoldsUpNothing(r *rig) {
	b := r.open()
	r.needs(b, model.Delays)
	c := r.subscribe(b, "t", "s")
	r.ok(b.PublishAfter(r.ctx, time.Hour, model.Message{ID: "later", Topic: "t", Key: "k"}))
	// No delay is a plain publish, so these keep their order.
	r.publish(b, "k", "a")
	r.ok(b.PublishAfter(r.ctx, 0, model.Message{ID: "b", Topic: "t", Key: "k"}))
	r.ok(b.PublishAfter(r.ctx, -time.Hour, model.Message{ID: "c", Topic: "t", Key: "k"}))
	for _, id := range []string{"a", "b", "c"} {
		r.ok(c.Ack(r.ctx, r.expect(c, id)))
	}
}

func delayIsOwedAtTheCall(r *rig) {
	b := r.open()
	r.needs(b, model.Delays)
	r.ok(r.subscribe(b, "t", "absent").Close())
	present := r.subscribe(b, "t", "present")
	r.ok(b.PublishAfter(r.ctx, shortDelay, model.Message{ID: "owed", Topic: "t", Key: "k"}))
	late := r.subscribe(b, "t", "late")
	r.expect(present, "owed")
	r.expect(r.subscribe(r.open(), "t", "absent"), "owed")
	r.ok(b.PublishAfter(r.ctx, shortDelay/4, model.Message{ID: "after", Topic: "t", Key: "k"}))
	r.expect(late, "after")
}

func badDelay(r *rig) {
	b := r.open()
	c := r.subscribe(b, "t", "s")
	m := model.Message{ID: "refused", Topic: "t", Key: "k"}
	if b.Guarantees().Has(model.Delays) {
		r.refused(b.PublishAfter(r.ctx, model.MaxDelay+1, m), "the limit is")
		r.refused(b.PublishAfter(r.ctx, 1, m, model.Message{Topic: "t"}), "id is empty")
	} else {
		err := b.PublishAfter(r.ctx, 1, m)
		if r.refused(err, "cannot delay"); !errors.Is(err, errors.ErrUnsupported) {
			r.Errorf("%v does not say that it is unsupported", err)
		}
	}
	r.publish(b, "k", "first")
	r.expect(c, "first")
}

// delayIsDurable leaves neither the server nor the publisher to remember it.
func delayIsDurable(r *rig) {
	b := r.open()
	r.needs(b, model.Delays)
	r.ok(r.subscribe(b, "t", "s").Close())
	r.ok(b.PublishAfter(r.ctx, time.Hour, model.Message{ID: "later", Topic: "t"}))
	due := time.Now().Add(shortDelay)
	r.ok(b.PublishAfter(r.ctx, shortDelay, model.Message{ID: "soon", Topic: "t"}))
	r.ok(r.target.Server().Kill())
	r.ok(r.target.Server().Restart(r.ctx))
	b.Close()
	// A server may greet its clients before it serves their data.
	b = r.open()
	c, err := b.Subscribe(r.ctx, "t", "s")
	for ; err != nil && r.ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		c, err = b.Subscribe(r.ctx, "t", "s")
	}
	r.ok(err)
	r.expect(c, "soon")
	if early := time.Until(due); early > 0 {
		r.Errorf("it came %v early", early)
	}
}
