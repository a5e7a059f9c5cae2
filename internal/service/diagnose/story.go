package diagnose

import (
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

// Trim ends the steps of a story where its violation has shown, and joins what belongs together.
func Trim(steps []story.Step, history []model.Event, cause finding.Cause) []story.Step {
	return joinCommits(steps[:ending(steps, history, cause)], history)
}

// commit is how a seam tells the end of a transaction.
const commit = "COMMIT"

func isCommit(step story.Step) bool { return strings.EqualFold(step.Text, commit) }

// joinCommits tells a commit and the ack that follows it on one line, unless a
// fault or another actor comes between them.
func joinCommits(steps []story.Step, history []model.Event) (joined []story.Step) {
	for _, step := range steps {
		if n := len(joined) - 1; n >= 0 && history[step.Events[0]].Op == model.OpAck {
			if last := joined[n]; last.Actor == step.Actor && last.Fault == "" && isCommit(last) {
				step.Text, step.Events, joined = "commits, and "+step.Text, slices.Concat(last.Events, step.Events), joined[:n]
			}
		}
		joined = append(joined, step)
	}
	return joined
}

// ending returns how many steps it takes for the violation to show.
func ending(steps []story.Step, history []model.Event, cause finding.Cause) int {
	for i, step := range slices.Backward(steps) {
		op := history[step.Events[0]].Op
		shows := true
		switch kind := cause.Kind(); {
		case kind == model.WrongDeadLetter || cause == finding.NeedsOperator:
			shows = op == model.OpDead
		case kind == model.DuplicateEffect:
			repeats := slices.ContainsFunc(steps[:i], func(earlier story.Step) bool { return earlier.Text == step.Text })
			shows = op == model.OpPublish || op == model.OpDeliver || op == model.OpStep && (repeats || isCommit(step))
		}
		if shows || step.Fault != "" {
			if op == model.OpDeliver || !shows && cause.Kind() == model.DuplicateEffect { // no step repeats, so all that follows may matter
				break
			}
			return i + 1
		}
	}
	return len(steps)
}
