package diagnose

import (
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/internal/service/oracle"
	"github.com/ackward-dev/ackward/internal/service/outcome"
)

// MayBeBookkeeping reports whether the work would still show if the values that differ
// were left out: each is generated, or stands beside another that the input changes, as a
// job's attempts beside its state. states are those of a serial run, from first to last.
func MayBeBookkeeping(v oracle.Verdict, rules *outcome.Rules, states []outcome.Outcome) bool {
	generated, passed := outcome.Mask{}, passedValues(rules, states)
	generated.Add(v.Diff.Pattern())
	for _, pair := range v.Diff.Pairs() {
		differ, r := outcome.Paths(pair.Changes), pair.Got
		if !v.Diff.Skewed() && !slices.ContainsFunc(differ, func(path string) bool { return !generated[path] }) {
			continue
		}
		shows := false
		for _, leaf := range rules.Leaves(r) {
			switch {
			case slices.Contains(differ, leaf.Name):
				if slices.Contains(passed[leaf.Name], leaf.Value) { // the work has stopped short of its end
					return false
				}
			case generated[leaf.Name]:
			case r.Kind == outcome.State:
				shows = shows || len(passed[leaf.Name]) > 0
			default: // all that is sent comes of the input, but its address says nothing of the work
				shows = shows || leaf.Value != "" && !slices.Contains([]string{"id", outcome.KeyField, outcome.PathField}, strings.TrimPrefix(leaf.Name, r.Name+"."))
			}
		}
		if !shows {
			return false
		}
	}
	return true
}

// passedValues returns, by path, the values that some state holds and a later write replaces.
// What a row is born with and keeps, such as its key, is not among them.
func passedValues(rules *outcome.Rules, states []outcome.Outcome) map[string][]string {
	passed := map[string][]string{}
	var before map[outcome.Field]int
	for _, state := range states {
		now := map[outcome.Field]int{}
		for i := range state {
			if state[i].Kind == outcome.State {
				for _, leaf := range rules.Leaves(&state[i]) {
					now[leaf]++
				}
			}
		}
		for leaf, n := range before {
			if now[leaf] < n {
				passed[leaf.Name] = append(passed[leaf.Name], leaf.Value)
			}
		}
		before = now
	}
	return passed
}
