package bench

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/perf/benchmath"

	"github.com/ackward-dev/ackward/internal/figure"
	"github.com/ackward-dev/ackward/model"
)

// alpha is the chance of calling equal builds different.
const alpha = 0.01

// MinRounds is the fewest rounds on each side in which [Compare] can find a
// difference.
const MinRounds = 5

// A Comparison is the answer of the gate.
type Comparison struct {
	// Verdict is the worst among the changes.
	Verdict model.Verdict `json:"verdict"`
	// Reason says why there are no changes.
	Reason  string   `json:"reason,omitempty"`
	Changes []Change `json:"changes,omitempty"`
}

// String gives a line to each change.
func (c Comparison) String() string {
	if len(c.Changes) == 0 {
		return fmt.Sprintf("%s: %s", c.Verdict, c.Reason)
	}
	lines := make([]string, len(c.Changes))
	for i, change := range c.Changes {
		lines[i] = change.String()
	}
	return strings.Join(lines, "\n")
}

// A Change compares one benchmark in two builds.
type Change struct {
	Name string `json:"name"`
	// Verdict is violated for a regression, or if the new build broke a
	// guarantee. It is inconclusive if the two cannot be compared.
	Verdict model.Verdict `json:"verdict"`
	// Reason explains a verdict other than held.
	Reason string `json:"reason,omitempty"`
	// Old and New are the median rates, in messages a second.
	Old float64 `json:"old_msgs_per_sec,omitempty"`
	New float64 `json:"new_msgs_per_sec,omitempty"`
	// Ratio is the new build's speed as a share of the old one's.
	Ratio float64 `json:"ratio,omitempty"`
	// P is the chance of rounds at least this far apart if the builds were equal.
	P float64 `json:"p"`
	// Slower counts the pairs of rounds, out of Pairs, that the new build lost.
	Slower int `json:"slower,omitempty"`
	Pairs  int `json:"pairs,omitempty"`
}

// String gives the verdict, the name, and the figures or the reason.
func (c Change) String() string {
	s := fmt.Sprintf("%s: %s", c.Verdict, c.Name)
	if c.Old > 0 {
		s += fmt.Sprintf(": %s to %s a second, %+.1f%%, p=%.3f", figure.Rate(c.Old), figure.Rate(c.New), 100*(c.Ratio-1), c.P)
	}
	if c.Pairs > 0 {
		s += fmt.Sprintf(", slower in %d of %d pairs", c.Slower, c.Pairs)
	}
	if c.Reason != "" {
		s += ": " + c.Reason
	}
	return printable(s)
}

// Compare judges each benchmark of after against the one of the same
// [Result.Name] in before, pooling the rounds of results that share a name.
// One that only a single side has makes the comparison inconclusive. A
// regression is a rate that is lower by more than threshold, as a share, and by
// more than chance explains (Mann-Whitney U test, p < 0.01). If both sides have
// as many rounds they are also compared in pairs: the change is then the median
// ratio, and it also counts if that ratio's 99% interval lies below 1.
func Compare(before, after []Result, threshold float64) Comparison {
	if len(after) == 0 {
		reason := "the new build has no results"
		if i := slices.IndexFunc(before, func(r Result) bool { return r.Verdict != model.Held }); i >= 0 {
			reason = noBaseline + before[i].Notes()[0]
		}
		return Comparison{Reason: reason}
	}
	all := Comparison{Verdict: model.Held}
	for _, r := range slices.Concat(after, before) {
		name := r.Name()
		if slices.ContainsFunc(all.Changes, func(c Change) bool { return c.Name == name }) {
			continue
		}
		c := compare(name, before, after, threshold)
		all.Changes = append(all.Changes, c)
		if all.Verdict == model.Held || c.Verdict == model.Violated {
			all.Verdict = c.Verdict
		}
	}
	return all
}

const noBaseline = "the baseline has no speed: "

func compare(name string, before, after []Result, threshold float64) Change {
	c := Change{Name: name, P: 1}
	old, oldFailure := pool(name, before)
	current, failure := pool(name, after)
	switch {
	case failure != nil:
		c.Verdict, c.Reason = failure.Verdict, "the new build: "+failure.Notes()[0]
	case oldFailure != nil:
		c.Reason = noBaseline + oldFailure.Notes()[0]
	case len(old) == 0:
		c.Reason = "the baseline has no benchmark of this name"
	case len(current) == 0:
		c.Reason = "only the baseline has it: run the new build with the same brokers and load"
	case min(len(old), len(current)) < MinRounds:
		c.Reason = fmt.Sprintf("%d and %d rounds can show no difference: each side needs %d", len(old), len(current), MinRounds)
	default:
		c.Verdict = model.Held
		if significant := c.weigh(old, current); significant && c.Ratio < 1-threshold {
			c.Verdict, c.Reason = model.Violated, fmt.Sprintf("a regression of more than %g%%", figure.Round(100*threshold, 6))
		}
	}
	return c
}

// weigh fills in the figures, and reports whether chance fails to explain them.
func (c *Change) weigh(old, current []float64) (significant bool) {
	sample := func(values []float64) *benchmath.Sample {
		return benchmath.NewSample(slices.Clone(values), &benchmath.Thresholds{CompareAlpha: alpha})
	}
	c.Old, c.New = median(old), median(current)
	c.Ratio, c.P = c.New/c.Old, benchmath.AssumeNothing.Compare(sample(old), sample(current)).P
	if len(old) != len(current) {
		return c.P < alpha
	}
	// A machine whose speed drifts spreads both sides until they overlap, but
	// leaves the ratio of two neighbouring rounds alone.
	ratios := make([]float64, len(old))
	for i := range ratios {
		if ratios[i] = current[i] / old[i]; ratios[i] < 1 {
			c.Slower++
		}
	}
	paired := benchmath.AssumeNothing.Summary(sample(ratios), 1-alpha)
	c.Ratio, c.Pairs = paired.Center, len(ratios)
	return c.P < alpha || paired.Hi < 1
}

// pool returns the rounds of every result with the name, and the worst of them
// that did not hold.
func pool(name string, results []Result) (rates []float64, failure *Result) {
	for i, r := range results {
		switch {
		case r.Name() != name:
		case r.Verdict == model.Held:
			rates = append(rates, r.Rounds...)
		case failure == nil || r.Verdict == model.Violated:
			failure = &results[i]
		}
	}
	return rates, failure
}
