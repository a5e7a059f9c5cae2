package engine

import (
	"math/rand/v2"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/serial"
	"github.com/ackward-dev/ackward/model"
)

// An Actor is one goroutine of a run. Only that goroutine calls its methods,
// and in a coroutine engine it does so with no lock held.
type Actor struct {
	run    *Run
	name   string
	number int32 // see [Step.Actor]
	counts [opCount]int32

	// The pending step, and what was decided for it.
	op    chaos.Op
	fault chaos.Fault
	arg   uint32
	offer chaos.Faults
	aside *model.Note
	plain bool // no move can be made at it
	site  Site
	ripe  chaos.Faults
	hint  Hint // for the step after that

	// What a simulated actor waits for.
	state   actorState
	demoted bool
	wakeAt  time.Duration // since the run began; 0 is never
	ready   func() bool
	wake    <-chan struct{}
	ctx     interface{ Err() error }
	lazyCtx *serial.Context // in place of ctx, which spares most polls a call
	// woken says whether that had come at the scheduler's moment polledAt.
	woken    bool
	polledAt int

	late int // steps taken since the run ended

	coroutine  *coroutine
	gate       chan struct{}
	owner, key string
	rng        rand.PCG
	tally      *liveTally
}

// opCount is the number of kinds of step.
const opCount = chaos.OpRequest + 1

type actorState uint8

const (
	away     actorState = iota // running, finished, or blocked where we cannot see
	stepping                   // parked at a step
	blocked                    // parked until a time or a condition
)

// Name returns the actor's name. An adopted goroutine has one after its first step.
func (a *Actor) Name() string { return a.name }

// Step is a point at which the scheduler may run others first, and then pick
// one of the offered faults. It returns that fault, which the caller must
// carry out, with its variant; or [chaos.None].
func (a *Actor) Step(op chaos.Op, offer chaos.Faults) (chaos.Fault, uint32) {
	a.announce(op, offer)
	a.run.machine.step(a)
	a.aside = nil
	return a.fault, a.arg
}

// Pass is a step at which no move can be made. It keeps goroutines that wake
// together in order, where a pause would only repeat one at a step nearby.
func (a *Actor) Pass(op chaos.Op) {
	a.plain = true
	a.Step(op, chaos.Faults{})
	a.plain = false
}

// Doze is [Actor.AwaitFor] from which no move can hold the actor back.
func (a *Actor) Doze(d time.Duration, ready func() bool) {
	a.plain = true
	a.AwaitFor(d, ready)
	a.plain = false
}

// Ask is a step that may meet a fault but never switches actor, for a caller
// that holds what every other actor would need.
func (a *Actor) Ask(op chaos.Op, offer chaos.Faults) (chaos.Fault, uint32) {
	r := a.run
	if r.live || a.name == "" || r.ctx.Err() != nil {
		return a.Step(op, offer)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	a.announce(op, offer)
	r.decide(a, nil)
	return a.fault, a.arg
}

// Sleep blocks for d, or until the run ends. A simulation cuts it short if
// time cannot pass because another goroutine waits for a mutex.
func (a *Actor) Sleep(d time.Duration) { a.run.machine.block(a, max(d, 1), nil) }

// Await blocks until ready holds, or the run ends. The scheduler may call
// ready at any time and from any goroutine, so it takes no step.
func (a *Actor) Await(ready func() bool) {
	if !ready() {
		a.run.machine.block(a, 0, ready)
	}
}

// AwaitFor is Await that gives up after d. It reports whether ready holds.
func (a *Actor) AwaitFor(d time.Duration, ready func() bool) bool {
	if !ready() {
		a.run.machine.block(a, max(d, 1), ready)
	}
	return ready()
}

// Force counts f as made at a step of kind op, unless the plan leaves it out
// or the calm has begun. It is for live runs too short to leave f to chance.
func (a *Actor) Force(op chaos.Op, f chaos.Fault) bool {
	r := a.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.announce(op, chaos.SetOf(f)); a.offer.Empty() || r.calm.Load() {
		return false
	}
	r.trace.Offered = r.trace.Offered.Union(a.offer)
	a.fault = f
	r.made(a)
	return true
}

// IfPaused sets what a story says if a pauses at its next step, where the
// events around it would not show that.
func (a *Actor) IfPaused(note *model.Note) { a.aside = note }

func (a *Actor) announce(op chaos.Op, offer chaos.Faults) {
	a.locate(op)
	a.op, a.offer, a.fault, a.arg = op, offer.Minus(a.run.plan.Without), chaos.None, 0
	a.counts[op]++
}

func (a *Actor) point(offer chaos.Faults) Point {
	return Point{Actor: a.name, Op: a.op, Nth: int(a.counts[a.op]), Offer: offer, Events: len(a.run.trace.History)}
}

// overstayed reports whether a goes on stepping long after the run has ended,
// as a loop that ignores its context does.
func (a *Actor) overstayed() bool {
	const grace = 64
	a.late++
	return a.late > grace
}

// evicted is the panic that unwinds a coroutine that has overstayed.
type evicted struct{}

func (a *Actor) main(f func(*Actor)) {
	defer func() {
		if p := recover(); p != nil && p != (evicted{}) {
			a.run.panicked(a.name, p)
		}
	}()
	a.Step(chaos.OpStart, chaos.Faults{})
	f(a)
}
