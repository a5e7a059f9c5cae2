// Package zoo keeps bugs that real systems have shipped, each beside its
// correct twin, to measure what the search finds. They run through the public
// entry points with default settings, and the search knows none of them.
package zoo

import (
	"slices"
	"testing"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A Bug is one mechanism of failure.
type Bug struct {
	// Number is 1 to 40 for the bugs from public reports, and above that for
	// deeper ones of our own.
	Number    int
	Mechanism string
	Kind      model.Kind
	// Shortest is the number of steps in the shortest story known.
	Shortest int
	Remedy   string
	// Check checks the broken version, or else its twin.
	Check func(t *testing.T, broken bool, s props.Search) props.Report
}

// All returns the bugs by number.
func All() []Bug {
	all := slices.Concat(serviceBugs, brokerBugs, deepBugs, blindBugs)
	slices.SortFunc(all, func(a, b Bug) int { return a.Number - b.Number })
	return all
}
