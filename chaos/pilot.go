package chaos

import "runtime"

// A Pilot chooses the moves of a simulated run as it goes, once those of the
// plan have been made. It is called by one goroutine at a time, and not at all
// in the calm.
type Pilot interface {
	// Begin starts a run. An engine may give a run up and begin it again.
	Begin()
	// Pause reports whether the actor at site lets the others go first. ready
	// counts the actors that could take this step and have not passed it up,
	// that one included.
	Pause(site Site, ready func() int) bool
	// Fault returns a member of offer and its variant, or [None].
	Fault(site Site, offer Faults) (Fault, uint32)
	// Saw tells of each decision, planned or not.
	Saw(site Site, f Fault, variant uint32)
}

// A Site stands for the place in the code at which a step is taken. Steps at
// one site are alike, whichever actor takes them and in whichever run. Its
// value means nothing, and differs from one process to the next.
type Site uint64

// locate finds the site of a's next step. A handler's fallback makes the same
// calls as its main path, and only the stack tells them apart. Reading it costs
// more than a whole step of a coroutine, which goes by its last two steps instead.
func (a *Actor) locate(op Op) {
	if !a.run.readsStacks {
		a.site = Site(a.op)<<8 | Site(op)
	} else if a.run.plan.Pilot != nil && !a.plain && !a.run.calm.Load() {
		a.site = callStack(Site(op))
	}
}

func callStack(s Site) Site {
	var pcs [48]uintptr
	for _, pc := range pcs[:runtime.Callers(4, pcs[:])] {
		s = (s ^ Site(pc)) * 0x100000001b3
	}
	return s
}
