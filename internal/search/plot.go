package search

import (
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

// plotPatience is how many steps without a move make a plot start its way
// again. The way may work only later, as a crash does once there is a log to recover.
const plotPatience = 15

// preludes are what a plot may do to one actor before it sets out with another.
// Slowdowns come twice, since no redelivery mends what happens meanwhile.
var preludes = [...]chaos.Faults{pauses, slowdowns, slowdowns, stalls, chaos.AllFaults, chaos.AllFaults}

// A plot is a few moves in a row, with no fault between them that could lead
// away or undo them. It takes an actor to a rare site and makes a fault there,
// or first holds or fails another somewhere: rare code is seldom written with a
// rival in mind.
type plot struct {
	scenes []scene
	// errand is what is left of the way to the first scene.
	errand errand
	waited int
	// paced lets the actors interleave meanwhile, which may spoil the way or open it.
	paced bool
}

// A scene is one of some moves at a site, and the way there. Without moves it
// only passes through.
type scene struct {
	way   recipe
	site  engine.Site
	moves chaos.Faults
}

func (p *plot) running() bool { return len(p.scenes) > 0 }

func (p *plot) end() { p.scenes = p.scenes[:0] }

// draw starts a plot, if a rare site is known.
func (p *plot) draw(d *dice, a *atlas) {
	goal := a.goal(d)
	if goal == nil {
		return
	}
	last := scene{goal.recipes[d.below(len(goal.recipes))], goal.site, goal.offer.Intersect(chaos.AllFaults)}
	if how := preludes[d.below(len(preludes))]; d.chance(0.6) {
		if m := a.plainSite(d, how); m != nil {
			p.scenes = append(p.scenes, scene{site: m.site, moves: how})
			if d.chance(0.45) {
				last.moves = chaos.Faults{}
			}
		}
	}
	p.scenes, p.paced = append(p.scenes, last), d.chance(0.55)
	// Mostly the first chance at a move is the one that the recipe means.
	p.errand.eager = d.oneOf(0.7, 1, 1, 1)
	p.setOut()
}

func (p *plot) setOut() {
	if p.running() {
		p.errand.recipe, p.waited = append(p.errand.recipe[:0], p.scenes[0].way...), 0
	}
}

// move returns the member of offer that the plot makes at site.
func (p *plot) move(d *dice, site engine.Site, offer chaos.Faults) (chaos.Fault, uint32) {
	if now := &p.scenes[0]; now.site == site {
		return d.fault(offer.Intersect(now.moves), p.errand.eager)
	}
	return p.errand.next(d, site, offer)
}

func (p *plot) saw(site engine.Site, f chaos.Fault) {
	switch now := &p.scenes[0]; {
	case now.site == site && (now.moves.Empty() || now.moves.Has(f)):
		p.scenes = slices.Delete(p.scenes, 0, 1)
		p.setOut()
	case f != chaos.None:
		p.waited = 0
	case p.waited == plotPatience:
		p.setOut()
	default:
		p.waited++
	}
}

// An errand makes the moves of a recipe, each once. It may let a chance at
// one go by, since another actor or message may be the one that matters.
type errand struct {
	recipe recipe
	eager  float64
}

func (e *errand) next(d *dice, site engine.Site, offer chaos.Faults) (chaos.Fault, uint32) {
	for i, a := range e.recipe {
		if a.site == site && offer.Has(a.fault) && d.chance(e.eager) {
			e.recipe = slices.Delete(e.recipe, i, i+1)
			return a.fault, a.variant
		}
	}
	return chaos.None, 0
}
