package engine

import (
	"runtime"

	"github.com/ackward-dev/ackward/chaos"
)

// A Pilot chooses the moves of a simulated run as it goes, once those of the
// plan have been made. It is called by one goroutine at a time, and not at all
// in the calm.
type Pilot interface {
	// Begin starts a run. An engine may give a run up and begin it again.
	Begin()
	// Pause reports whether the actor at this step lets the others go first. ready
	// counts the actors that could take this step and have not passed it up,
	// that one included.
	Pause(at Step, ready func() int) bool
	// Fault returns a member of the step's offer and its variant, or [chaos.None].
	Fault(Step) (chaos.Fault, uint32)
	// Saw tells of each decision, planned or not.
	Saw(at Step, f chaos.Fault, variant uint32)
}

// A Step is what a pilot is told of a step.
type Step struct {
	Site Site
	// Actor numbers the run's actors from 1, in the order of their first decisions.
	Actor int32
	// Op is the kind of step.
	Op chaos.Op
	// Offer holds the faults that can happen, and Ripe those among them that a [Hint] names.
	Offer, Ripe chaos.Faults
}

// A Hint is what a seam knows of a step that the call stack does not show. It
// changes which schedules are likely, never which are possible.
type Hint struct {
	// Verb tells apart the calls that one line of code makes, as "DELETE" and
	// "UPDATE" do. There should be few different ones.
	Verb string
	// Ripe holds the faults that are likelier to do harm now than at other times.
	Ripe chaos.Faults
}

// Hint describes the actor's next step.
func (a *Actor) Hint(h Hint) { a.hint = h }

// A Site stands for the place in the code at which a step is taken. Steps at
// one site are alike, whichever actor takes them and in whichever run. Its
// value means nothing, and differs from one process to the next.
type Site uint64

func (s Site) with(v uintptr) Site { return (s ^ Site(v)) * 0x100000001b3 }

// locate finds the site of a's next step. A handler's fallback makes the same
// calls as its main path, and only the stack tells them apart. Reading it costs
// more than a whole step of a coroutine, which goes by its last two steps instead.
func (a *Actor) locate(op chaos.Op) {
	if !a.run.readsStacks {
		a.site = Site(a.op)<<8 | Site(op)
	} else if a.run.plan.Pilot != nil && !a.plain && !a.run.calm.Load() {
		a.site = callStack(Site(op), a.hint.Verb)
	}
	a.ripe, a.hint = a.hint.Ripe, Hint{}
}

func callStack(s Site, verb string) Site {
	var pcs [48]uintptr
	for _, pc := range pcs[:runtime.Callers(4, pcs[:])] {
		s = s.with(pc)
	}
	for _, letter := range verb {
		s = s.with(uintptr(letter))
	}
	return s
}

func (a *Actor) step() Step { return Step{a.site, a.number, a.op, a.offer, a.offer.Intersect(a.ripe)} }
