// Package search looks for a schedule that breaks a system, and shrinks it.
// It knows nothing of brokers, services or any one bug.
package search

import (
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

// A System is something to search, with inputs of type I. An input survives a
// round trip through encoding/json, which is how a schedule holds it. The
// methods are safe for concurrent use and deterministic.
type System[I any] interface {
	// Sweeps returns small inputs on which to try every move and pair of moves.
	Sweeps() []I
	// Draw returns an input for the random search.
	Draw(seed uint64) I
	// Smaller returns simpler inputs to try in place of one that fails, boldest first.
	Smaller(I) []I
	// NewRunner returns a runner for one worker.
	NewRunner() Runner[I]
}

// Slow is implemented by a [System] whose runs may take milliseconds. If they
// do, it gets fewer.
type Slow interface{ Slow() bool }

func isSlow(system any) bool {
	s, ok := system.(Slow)
	return ok && s.Slow()
}

// A Reteller is a [System] that tells its stories in a way of its own, which is
// then what shrinking shortens.
type Reteller[I any] interface {
	Retell(*story.Story, *Failure[I])
}

// A Runner runs and judges one schedule at a time.
type Runner[I any] interface {
	// Run's outcome is valid until the next call. Once the plan's context has ended
	// it returns soon, with any outcome but a violation that it has not shown.
	Run(I, engine.Plan) Outcome
	Close()
}

// LinearizationFile is the name of porcupine's page among [Outcome.Files].
const LinearizationFile = "porcupine.html"

// An Outcome is one judged run.
type Outcome struct {
	*engine.Trace
	// Result is the verdict. One inconclusive run makes a search that finds no
	// violation inconclusive.
	Result model.Result
	// Situations has a bit for each of the system's situations of interest
	// that the run reached, such as a redelivery.
	Situations uint64
	// Files are further evidence of a violation, by name, such as a server's log.
	Files map[string][]byte
	// Declare holds lines of Go, ready to paste into the literal of a props.Service,
	// that may settle a run which did not hold, or a Fatal.
	Declare []string
	// Cause is the system's own, for its [Reteller].
	Cause any
	// Fatal ends the search: the system is misconfigured, or cannot be run.
	// Trace may then be nil.
	Fatal error
}
