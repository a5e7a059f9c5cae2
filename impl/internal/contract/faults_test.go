package contract

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/internal/catalog"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// shortLease makes a run brief. Nothing but its length depends on it.
const shortLease = 250 * time.Millisecond

// holds puts a server through every fault.
func holds(t *testing.T, target *catalog.Target) {
	b := target.Subject()
	b.Lease = shortLease
	props.CheckBroker(t, b)
}

// breaks shows that the same check catches an unsafe configuration. Chance
// decides in which run, and the search stops there.
func breaks(t *testing.T, c catalog.Config, kinds []model.Kind) {
	b := start(t, c).Subject()
	b.Lease, b.Search = shortLease, props.Search{Schedules: 30, ReportOnly: true}
	r := props.CheckBroker(t, b)
	if r.Verdict != model.Violated || !slices.Contains(kinds, r.Violations[0].Kind) {
		t.Errorf("want a violation among %v, got\n%s", kinds, r)
	}
}

// earlyKill leaves the server no time for what it saves in the background.
func earlyKill(r *rig) {
	b := r.open()
	c := r.subscribe(b, "t", "s")
	r.publish(b, "k", "a")
	r.ok(r.target.Server().Kill())
	r.ok(r.target.Server().Restart(r.ctx))
	// With the same broker, which does not create the subscription again.
	for err := errors.New("not sent"); err != nil && r.ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		err = b.Publish(r.ctx, model.Message{ID: "b", Topic: "t", Key: "k"})
	}
	r.ok(c.Close())
	c = r.subscribe(b, "t", "s")
	d := r.expect(c, "a")
	for d.ID == "a" { // its ack is stale if it was fetched before the kill
		_ = c.Ack(r.ctx, d)
		d = r.receive(c)
	}
}
