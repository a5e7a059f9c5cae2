package engine

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

// A Plan says how one run departs from the default. The zero value is the
// run without faults.
type Plan struct {
	// Context, if not nil, cuts the run short when it ends, and its cause becomes
	// [Trace.Err]. It belongs to no bubble, so code in one may only ask for its Err.
	// A run that has not ended soon after the context's deadline is left behind, as a
	// stalled one is. Coroutines first get a moment to finish, and are noticed only at a step.
	Context context.Context
	// Moves are made where they fit. A live engine ignores them.
	Moves []chaos.Move
	// Pilot, if set, adds moves once all of Moves have been made. A live engine
	// ignores it, since asking one pilot would hide the actors' races.
	Pilot Pilot
	// Random adds moves by chance where there is no pilot.
	Random Random
	// Without are faults that no step offers.
	Without chaos.Faults
	// Survey asks for [Trace.Points].
	Survey bool
	// AllSteps asks for a point at every step of a simulated run, in place of those.
	AllSteps bool
	// Narrate asks the seams for the notes that only a story needs.
	Narrate bool
}

// Random draws moves as a run goes. The zero value draws none.
type Random struct {
	Seed uint64
	// Faults are the faults to draw from.
	Faults chaos.Faults
	// FaultRate is the chance of a fault at a step that offers one, and
	// PauseRate the chance of a pause at any step. PauseRate is below 1.
	FaultRate, PauseRate float64
	// MaxFaults ends the drawing of faults, so that the run can finish.
	MaxFaults int
	// Varied rests a fault that has fired several times, or the kind
	// that most steps offer would crowd out the rest.
	Varied bool
}

func (r *Random) pause(rng *rand.PCG) bool { return r.PauseRate > 0 && chance(rng, r.PauseRate) }

func (r *Random) fault(rng *rand.PCG, offer chaos.Faults) (chaos.Fault, uint32) {
	offer = offer.Intersect(r.Faults)
	if offer.Empty() || !chance(rng, r.FaultRate) {
		return chaos.None, 0
	}
	return offer.Draw(rng.Uint64())
}

func chance(rng *rand.PCG, p float64) bool { return float64(int64(rng.Uint64()>>11)) < p*(1<<53) }

// A Point is a step at which another move could have been made.
type Point struct {
	Actor string
	Op    chaos.Op
	Nth   int
	// Offer includes [chaos.Pause] if another actor was ready.
	Offer chaos.Faults
	// Events is how long the history was by then.
	Events int
}

// Move returns the move that makes f happen at p.
func (p Point) Move(f chaos.Fault) chaos.Move {
	return chaos.Move{Actor: p.Actor, Op: p.Op, Nth: p.Nth, Fault: f}
}

// A Trace is what one run left behind. Its slices are valid until the engine
// runs again.
type Trace struct {
	History []model.Event
	// Moves are the moves that were made, planned or drawn, in order. As a
	// plan, they repeat a simulated run.
	Moves []chaos.Move
	// Points are the steps after the last planned move, up to the calm.
	Points []Point
	// Offered holds every fault that some step offered.
	Offered chaos.Faults
	Steps   int
	// Leaked is true if goroutines of the code under test outlived the run.
	Leaked bool
	// LatePanic is the finding of an actor that panicked after the history had
	// ended, as in its clean-up.
	LatePanic *model.Event
	// Err says why the run was cut short. Its history then proves no more
	// than the violations that it already shows.
	Err error
}

// The reasons for [Trace.Err].
var (
	// ErrStalled: virtual time cannot go on, because a goroutine waits for a
	// socket, or for a mutex whose holder sleeps. A live run can do better.
	ErrStalled = errors.New("the simulation cannot go on")
	// ErrRunaway: the run took more steps than any sound one needs.
	ErrRunaway = errors.New("the run does not come to rest")
	// ErrTestFailed: the race detector, or a call on the test, failed it.
	ErrTestFailed = errors.New("the test failed during the run")
)
