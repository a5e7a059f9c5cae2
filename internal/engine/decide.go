package engine

import (
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

// decide settles the fault of a's pending step. A pause is possible only if
// rivals is set and has another actor ready; the step then stays pending, and
// is decided again. The caller has the run to itself, or holds its lock.
func (r *Run) decide(a *Actor, rivals *scheduler) {
	a.fault, a.arg = chaos.None, 0
	open := !r.calm.Load() && !a.plain
	if r.plan.AllSteps {
		var offer chaos.Faults
		if open {
			offer = a.moves(rivals)
		}
		r.trace.Points = append(r.trace.Points, a.point(offer))
	}
	if open {
		if a.number == 0 {
			r.deciders++
			a.number = r.deciders
		}
		r.trace.Offered = r.trace.Offered.Union(a.offer)
		if len(r.pending) > 0 {
			r.follow(a, rivals)
		} else {
			r.improvise(a, rivals)
		}
		if a.fault != chaos.None {
			r.made(a)
		}
		if r.plan.Pilot != nil {
			r.plan.Pilot.Saw(a.step(), a.fault, a.arg)
		}
	}
	if a.fault != chaos.Pause {
		r.trace.Steps++
	}
}

// moves returns the faults of a's pending step, and the pause if one is possible.
func (a *Actor) moves(rivals *scheduler) chaos.Faults {
	if rivals.otherThan(a) {
		return a.offer.With(chaos.Pause)
	}
	return a.offer
}

// follow makes the first planned move that names a's step, if it still fits.
func (r *Run) follow(a *Actor, rivals *scheduler) {
	nth := int(a.counts[a.op])
	for i, m := range r.pending {
		if m.Op != a.op || m.Nth != nth || m.Actor != a.name {
			continue
		}
		if a.offer.Has(m.Fault) || m.Fault == chaos.Pause && rivals.otherThan(a) {
			a.fault, a.arg = m.Fault, m.Arg
			r.pending = slices.Delete(r.pending, i, i+1)
			return
		}
	}
}

// improvise notes the step for a later sweep, and may draw a move.
func (r *Run) improvise(a *Actor, rivals *scheduler) {
	if r.plan.Survey && !r.plan.AllSteps {
		if offer := a.moves(rivals); !offer.Empty() {
			r.trace.Points = append(r.trace.Points, a.point(offer))
		}
	}
	if pilot := r.plan.Pilot; pilot != nil {
		if rivals != nil && pilot.Pause(a.step(), rivals.countReady) && rivals.otherThan(a) {
			a.fault = chaos.Pause
		} else if !a.offer.Empty() {
			a.fault, a.arg = pilot.Fault(a.step())
		}
	} else if random := &r.plan.Random; random.pause(&r.rng) && rivals.otherThan(a) {
		a.fault = chaos.Pause
	} else if fault, arg := random.fault(&r.rng, a.offer); fault != chaos.None && r.affords(fault) {
		a.fault, a.arg = fault, arg
	}
}

// In a varied run, a fault that has fired more than freeRepeats times rests for
// restEvents events of the history, and then for longer each time.
const freeRepeats, restEvents = 2, 24

type firing struct{ times, restsUntil int }

func (r *Run) firing(f chaos.Fault) *firing {
	for len(r.fired) <= int(f) {
		r.fired = append(r.fired, firing{})
	}
	return &r.fired[f]
}

// affords reports whether a fault that was drawn may fire.
func (r *Run) affords(f chaos.Fault) bool {
	random := &r.plan.Random
	return r.faults < random.MaxFaults && (!random.Varied || len(r.trace.History) >= r.firing(f).restsUntil)
}

func (r *Run) made(a *Actor) {
	// A run may pause at most of its steps, so a move is written in place.
	r.trace.Moves = append(r.trace.Moves, chaos.Move{})
	m := &r.trace.Moves[len(r.trace.Moves)-1]
	m.Actor, m.Op, m.Nth, m.Fault, m.Arg = a.name, a.op, int(a.counts[a.op]), a.fault, a.arg
	if a.fault != chaos.Pause {
		r.faults++
		fired := r.firing(a.fault)
		fired.times++
		fired.restsUntil = len(r.trace.History) + restEvents*(fired.times-freeRepeats)
	} else if a.aside != nil {
		r.trace.History = append(r.trace.History, model.Event{Op: model.OpStep, By: a.name, Note: a.aside})
		a.aside = nil
	}
}
