package contract

import (
	"errors"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

func leases(r *rig) {
	r.setup.Lease, r.setup.MaxAttempts = time.Second, -1
	b := r.open()
	slow, other := r.subscribe(b, "t", "s"), r.subscribe(b, "t", "s")
	r.publish(b, "k", "a", "b")
	old := r.expect(slow, "a")
	renewed := time.Now()
	err := slow.(model.Extender).Extend(r.ctx, old)

	again := r.expect(other, "a")
	if early := time.Since(renewed) < time.Second; err == nil && early && b.Guarantees().Has(model.Exclusive) {
		r.Error("it came again within its lease")
	}
	if again.Attempt != 2 {
		r.Errorf("the second turn is attempt %d", again.Attempt)
	}
	for what, err := range map[string]error{
		"extend": slow.(model.Extender).Extend(r.ctx, old), "ack": slow.Ack(r.ctx, old), "nack": slow.Nack(r.ctx, old),
	} {
		if !errors.Is(err, model.ErrStale) {
			r.Errorf("a stale %s returned %v", what, err)
		}
	}
	r.expect(other, "a") // the stale ack did not free the key
}

func closingIsFree(r *rig) {
	r.setup.MaxAttempts = 1
	b := r.open()
	r.subscribe(b, "t", "s") // keeps the process in the subscription
	r.publish(b, "k", "a")
	for range 3 {
		c := r.subscribe(b, "t", "s")
		d := r.expect(c, "a")
		r.ok(c.Close())
		if err := c.Ack(r.ctx, d); !errors.Is(err, model.ErrClosed) {
			r.Errorf("an ack after Close returned %v", err)
		}
	}
	r.expect(r.subscribe(b, "t", "s"), "a")
	r.ok(b.Close())
	r.expect(r.subscribe(r.open(), "t", "s"), "a")
}

func deadLetters(r *rig) {
	r.setup.MaxAttempts = 2
	b, operator := r.open(), r.open()
	c, healthy := r.subscribe(b, "t", "s"), r.subscribe(b, "t", "healthy")
	expectDead := func(limit int, want ...string) {
		r.Helper()
		dead, err := operator.DeadLetters(r.ctx, "s", limit)
		r.ok(err)
		var ids []string
		for _, m := range dead {
			ids = append(ids, m.ID)
		}
		if !slices.Equal(ids, want) {
			r.Fatalf("the dead letters are %q, want %q", ids, want)
		}
	}
	r.publish(b, "k", "a", "b", "c")
	r.ok(c.Nack(r.ctx, r.expect(c, "a")))
	expectDead(10)
	for _, id := range []string{"a", "b", "b"} {
		r.ok(c.Nack(r.ctx, r.expect(c, id)))
	}
	r.ok(c.Ack(r.ctx, r.expect(c, "c")))
	expectDead(1, "a")
	expectDead(10, "a", "b")

	for range 2 {
		r.ok(operator.Revive(r.ctx, "s", "b", "unknown"))
	}
	expectDead(10, "a")
	d := r.expect(c, "b")
	if d.Attempt != 1 {
		r.Errorf("a revived message comes as attempt %d", d.Attempt)
	}
	r.ok(c.Ack(r.ctx, d))

	r.publish(b, "k", "d")
	r.expect(c, "d")
	for _, id := range []string{"a", "b", "c", "d"} {
		r.ok(healthy.Ack(r.ctx, r.expect(healthy, id)))
	}
}

// partOfABatch gives the messages of one receive different fates.
func partOfABatch(r *rig) {
	b := r.open()
	c := r.subscribe(b, "t", "s")
	r.publish(b, "", "acked", "nacked", "kept")
	held, into := map[string]model.Delivery{}, make([]model.Delivery, 3)
	for len(held) < 3 {
		n, err := c.Receive(r.ctx, into)
		r.ok(err)
		for _, d := range into[:n] {
			held[d.ID] = d
		}
	}
	r.ok(c.(model.Extender).Extend(r.ctx, held["kept"]))
	r.ok(c.Nack(r.ctx, held["nacked"]))
	again := r.expect(c, "nacked")

	err := c.Ack(r.ctx, held["acked"], held["nacked"], held["acked"], again, held["kept"])
	for i, want := range []model.Outcome{model.Done, model.Refused, model.Refused, model.Done, model.Done} {
		if got := model.OutcomeOf(err, i); got != want {
			r.Errorf("ack %d is %s, want %s", i, got, want)
		}
	}
	r.ok(c.Close())
	r.publish(b, "", "last")
	r.expect(r.subscribe(b, "t", "s"), "last")
}

// twoTurns names an expired turn and the next one of its message in one call.
func twoTurns(r *rig) {
	r.setup.Lease, r.setup.MaxAttempts = time.Second, -1
	b := r.open()
	c := r.subscribe(b, "t", "s")
	r.publish(b, "k", "a", "b")
	old, current := r.expect(c, "a"), r.expect(c, "a")
	if err := c.Nack(r.ctx, old, current); model.OutcomeOf(err, 0) != model.Refused {
		r.Errorf("the nack of the old turn was not refused: %v", err)
	}
	r.ok(c.Close())
	c = r.subscribe(b, "t", "s")
	for c.Ack(r.ctx, r.expect(c, "a")) != nil { // stale only on a slow machine
		r.Log("trying again")
	}
	if b.Guarantees().Has(model.AcksStick) {
		r.expect(c, "b")
	}
}

// failuresAcrossProcesses moves a message that has failed once to another process.
func failuresAcrossProcesses(r *rig) {
	r.setup.MaxAttempts = 3
	b := r.open()
	c := r.subscribe(b, "t", "s")
	r.publish(b, "k", "a", "b")
	r.ok(c.Nack(r.ctx, r.expect(c, "a")))
	r.ok(b.Close())
	c = r.subscribe(r.open(), "t", "s")
	left := r.setup.MaxAttempts
	if b.Guarantees().Has(model.NacksStick) {
		left--
	}
	for range left {
		r.ok(c.Nack(r.ctx, r.expect(c, "a")))
	}
	r.expect(c, "b")
}
