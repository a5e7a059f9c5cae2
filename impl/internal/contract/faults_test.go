package contract

import (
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
func breaks(t *testing.T, c catalog.Config, kind model.Kind) {
	b := start(t, c).Subject()
	b.Lease, b.Search = shortLease, props.Search{Expect: kind, Schedules: 10}
	props.CheckBroker(t, b)
}

// earlyKill leaves the server no time for what it saves in the background.
func earlyKill(r *rig) {
	b := r.open()
	c := r.subscribe(b, "t", "s")
	r.publish(b, "k", "a")
	r.ok(r.target.Server().Kill())
	r.ok(r.target.Server().Restart(r.ctx))
	r.ok(c.Close())
	r.expect(r.subscribe(r.open(), "t", "s"), "a")
}
