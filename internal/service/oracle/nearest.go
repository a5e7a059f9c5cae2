package oracle

import (
	"slices"

	"github.com/ackward-dev/ackward/internal/service/outcome"
)

// maxRefused bounds the references that are sampled only to tell a better story.
const maxRefused = 16

// nearer holds a wrong run against a reference in which steps fail for good that
// failed in the run too, if it is nearer to that. The run's own order misses such a
// reference if the background took the step, or a repeat got through when all was decided.
func (j *judgement) nearer(wrong Verdict) Verdict {
	if wrong.Diff == nil || wrong.Diff.Skewed() {
		return wrong
	}
	distance := func(d *outcome.Diff) int {
		changes, _ := d.Changes()
		return d.Size() + len(changes)
	}
	refused := slices.DeleteFunc(slices.Clone(j.references), func(r *Reference) bool {
		return len(r.FailedSteps) == 0 || !r.excusedBy(wrong.Snapshot.Allowance) ||
			slices.ContainsFunc(r.FailedSteps, func(step string) bool { return !slices.Contains(j.run.FailedSteps, step) })
	})
	for _, r := range refused[:min(len(refused), maxRefused)] {
		p, err := j.pattern(r, r.span(wrong.Snapshot))
		if err != nil {
			break // the verdict stands, whichever reference tells it
		}
		if d := p.Compare(wrong.Snapshot.Outcome); !d.OK() && distance(d) < distance(wrong.Diff) {
			wrong.Reference, wrong.Diff = r, d
		}
	}
	return wrong
}
