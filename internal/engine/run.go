package engine

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/serial"
	"github.com/ackward-dev/ackward/model"
)

// An Engine executes runs, one at a time.
type Engine interface {
	// Run calls body, which starts actors with [Run.Go] and lets them work
	// with [Run.Until]. When body returns, the run's context ends and the
	// actors are left to finish. A run that had to be given up may be tried
	// again, so body starts from nothing each time.
	Run(plan Plan, body func(*Run)) *Trace
	// Close releases the engine's goroutines.
	Close()
}

// A machine is how an engine moves actors and time.
type machine interface {
	model.Clock
	// start makes f the body of a.
	start(a *Actor, f func())
	// self returns the caller's actor.
	self(owner, key string) *Actor
	// step blocks until a may take its pending step, and decides its fault.
	step(a *Actor)
	// block waits for ready to hold or for d to pass. Either may be zero.
	block(a *Actor, d time.Duration, ready func() bool)
	until(limit time.Duration, done func() bool) bool
}

// A Run is one execution of a [Plan]. Its methods are safe for concurrent use
// by its actors. It is the [model.Clock] of the code under test.
type Run struct {
	machine machine
	plan    Plan
	ctx     context.Context
	cancel  context.CancelFunc
	outside func(func())
	live    bool
	virtual bool
	// readsStacks makes a step's site that of its call stack.
	readsStacks bool
	calm        atomic.Bool
	hurried     atomic.Bool
	abandoned   atomic.Bool

	mu       serial.Mutex
	trace    Trace
	rng      rand.PCG
	pending  []chaos.Move // planned, and not yet made
	faults   int
	deciders int32    // how many actors have a number
	broken   bool     // an actor has panicked
	fired    []firing // by fault
	// interrupted ends the history before the run.
	interrupted bool
	askedToEnd  time.Time // on real time
	askers      []*Actor
	retired     []*Actor // of earlier serial runs, for their memory
	onAbandon   []func()
}

// reset prepares r for a plan, and keeps the memory of its last run.
func (r *Run) reset(m machine, plan Plan) {
	r.machine, r.plan, r.faults, r.deciders, r.broken, r.virtual = m, plan, 0, 0, false, true
	if r.Serial() {
		root := serial.Root()
		r.ctx, r.cancel = root, root.Cancel
	} else {
		r.ctx, r.cancel = context.WithCancel(context.Background())
	}
	r.interrupted, r.askedToEnd = false, time.Time{}
	clear(r.fired)
	r.calm.Store(false)
	r.hurried.Store(false)
	r.trace = Trace{History: r.trace.History[:0], Moves: r.trace.Moves[:0], Points: r.trace.Points[:0]}
	r.rng.Seed(plan.Random.Seed, 0)
	r.pending = append(r.pending[:0], plan.Moves...)
	for _, a := range r.askers {
		*a = Actor{run: r, name: a.name}
	}
	if plan.Pilot != nil {
		plan.Pilot.Begin()
	}
}

// Context ends when the run's body returns.
func (r *Run) Context() context.Context { return r.ctx }

// Live reports whether the actors run free instead of one at a time.
func (r *Run) Live() bool { return r.live }

// Virtual reports whether time passes only while every actor is blocked.
// Waiting then costs nothing, and a time-out cannot be the machine's fault.
func (r *Run) Virtual() bool { return r.virtual }

// Serial reports whether the run's actors are coroutines, so that nothing of
// it is ever used by two goroutines at once.
func (r *Run) Serial() bool { return r.mu.Off }

// Hurried reports whether virtual time was pushed on under an actor that
// never blocks, so that any call may have taken time.
func (r *Run) Hurried() bool { return r.hurried.Load() }

// Narrating reports whether the run is to be told as a story.
func (r *Run) Narrating() bool { return r.plan.Narrate }

// Now implements [model.Clock].
func (r *Run) Now() time.Time { return r.machine.Now() }

// Wait implements [model.Clock].
func (r *Run) Wait(ctx context.Context, wake <-chan struct{}, deadline time.Time) error {
	return r.machine.Wait(ctx, wake, deadline)
}

// Go starts an actor. Names are unique within a run. A panic in f is recorded
// as a finding, or becomes [Trace.LatePanic].
func (r *Run) Go(name string, f func(*Actor)) {
	var a *Actor
	if last := len(r.retired) - 1; last >= 0 {
		a, r.retired = r.retired[last], r.retired[:last]
	} else {
		a = new(Actor)
	}
	*a = Actor{run: r, name: name}
	r.machine.start(a, func() { a.main(f) })
}

// Self returns the actor of the calling goroutine. A goroutine that the code
// under test started becomes an actor at its first step, named after owner.
// Those that appear together are put in order by key, which should therefore
// say what the caller is about to do.
func (r *Run) Self(owner, key string) *Actor { return r.machine.self(owner, key) }

// Until lets the actors work until done holds, and reports whether that came
// within limit. A simulation asks done only when no actor can move without
// time passing. Only the run's body may call it.
func (r *Run) Until(limit time.Duration, done func() bool) bool { return r.machine.until(limit, done) }

// Calm ends the faults.
func (r *Run) Calm() { r.calm.Store(true) }

// Calmly calls f with the faults off, as for a boot. Only the run's body may call it.
func (r *Run) Calmly(f func()) {
	defer r.calm.Store(r.calm.Swap(true))
	f()
}

// Record appends e to the history. It does nothing after the run's end, or once
// [Run.Err] has been found to be the end of the plan's context.
func (r *Run) Record(e model.Event) {
	r.mu.Lock()
	if r.ctx.Err() == nil && !r.interrupted {
		r.trace.History = append(r.trace.History, e)
	}
	r.mu.Unlock()
}

// Err returns why the run was cut short, or nil. [Run.Until] no longer waits
// once there is a reason, so a body asks before it blames the code for a time-out.
func (r *Run) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err()
}

// Abort cuts the run short. The first reason given becomes [Trace.Err].
func (r *Run) Abort(reason error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.trace.Err == nil && r.ctx.Err() == nil {
		r.trace.Err = reason
	}
}

// Outside calls f on a goroutine outside any bubble and waits for it. Virtual
// time stands still meanwhile. It is for drivers whose sockets, timers and
// channels outlive a run; f must not touch a channel or context of the run.
func (r *Run) Outside(f func()) {
	if r.outside == nil {
		f()
		return
	}
	r.outside(f)
}

// OnAbandon registers f to free what the run holds, such as database locks,
// if it hangs and its body never returns. f is called outside the bubble.
func (r *Run) OnAbandon(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onAbandon = append(r.onAbandon, f)
}

// Ask is a step of the named part, such as a disk, that may meet a fault but
// never switches actor. It may be called with a lock held.
func (r *Run) Ask(part string, op chaos.Op, offer chaos.Faults, hint Hint) (chaos.Fault, uint32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.asker(part)
	a.Hint(hint)
	a.announce(op, offer)
	r.decide(a, nil)
	return a.fault, a.arg
}

func (r *Run) asker(part string) *Actor {
	for _, a := range r.askers {
		if a.name == part {
			return a
		}
	}
	r.askers = append(r.askers, &Actor{run: r, name: part})
	return r.askers[len(r.askers)-1]
}

// end freezes the trace and tells the actors to finish.
func (r *Run) end() {
	r.Calm()
	r.cancel()
}
