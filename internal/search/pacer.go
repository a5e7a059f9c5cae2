package search

import (
	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

// holdRate is the chance that an actor is held at a yield, and at the step after a hold.
const holdRate = 0.5

// A pacer chooses a storm's interleaving. A race needs one actor to stand in a
// window while another does something whole, which a switch at every step
// seldom allows. So it holds actors where the code has marked a window by yielding.
type pacer struct {
	// pauseRate is 0 to let any ready actor go next. Otherwise an actor runs on
	// until it pauses, and the fewer pauses there are, the longer each lasts.
	pauseRate float64
	// holdSteps is the mean length of a hold: time for the others to finish a
	// call or two. If they finished all their work, the window would open only once.
	holdSteps int
	// actors is indexed by [engine.Step.Actor].
	actors []pace
}

type pace struct {
	// The actor is held until the run has had so many steps, and was last asked before step askedAt.
	heldUntil, askedAt int
	wasHeld            bool
}

func (p *pacer) begin() { p.actors = p.actors[:0] }

func (p *pacer) change(d *dice) {
	p.pauseRate, p.holdSteps = d.oneOf(0, 0.04, 0.15, 0.35), int(d.oneOf(0, 4, 8, 8, 12, 20, 20))
}

func (p *pacer) of(actor int32) *pace {
	for len(p.actors) <= int(actor) {
		p.actors = append(p.actors, pace{})
	}
	return &p.actors[actor]
}

// pause decides on a run that has had so many steps.
func (p *pacer) pause(d *dice, at engine.Step, steps int, ready func() int) bool {
	a := p.of(at.Actor)
	if a.askedAt > steps { // everyone has passed this step up
		return false
	}
	a.askedAt = steps + 1
	if a.heldUntil == 0 && p.holdSteps > 0 && (at.Op == chaos.OpYield || a.wasHeld) && d.chance(holdRate) {
		a.heldUntil = steps + p.holdSteps/2 + d.below(p.holdSteps)
	}
	switch {
	case a.heldUntil > 0:
		return steps < a.heldUntil
	case p.pauseRate == 0:
		return d.fairPause(ready)
	default:
		return d.chance(p.pauseRate)
	}
}

// stepped notes that actor has gone on.
func (p *pacer) stepped(actor int32) {
	a := p.of(actor)
	a.wasHeld, a.heldUntil = a.heldUntil > 0, 0
}
