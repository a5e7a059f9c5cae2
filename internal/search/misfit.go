package search

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/story"
)

// ErrMisfit is the error of a schedule that names a step which the code does not take.
var ErrMisfit = errors.New("the schedule does not fit the code")

// These keep the list of steps readable.
const maxActorsListed, maxRangesListed = 24, 6

// misfit tells of the first planned move that a run did not make, or returns nil.
// The trace is of a plan that asked for all steps.
func misfit(planned []chaos.Move, trace *engine.Trace) error {
	made := slices.Clone(trace.Moves)
	for _, m := range planned {
		at := slices.Index(made, m)
		if at < 0 {
			return fmt.Errorf("%w: %q never came up%s\n%s", ErrMisfit, m, whyNot(m, trace), listSteps(trace.Points, m.Fault == chaos.Pause))
		}
		made = slices.Delete(made, at, at+1)
	}
	return nil
}

// whyNot says what became of the step that m names, if it was taken.
func whyNot(m chaos.Move, trace *engine.Trace) string {
	var offer chaos.Faults
	taken := false
	for _, p := range trace.Points {
		if p.Actor == m.Actor && p.Op == m.Op && p.Nth == m.Nth {
			offer, taken = offer.Union(p.Offer), true
		}
	}
	switch {
	case !taken:
		return ""
	case offer.Has(m.Fault):
		return "; its step did, but an earlier line of the schedule was used there"
	case offer.Empty():
		return "; its step did, but offered no move"
	}
	return fmt.Sprintf("; its step did, but did not offer %s, only %s", m.Fault, strings.Trim(strings.ReplaceAll(offer.String(), " ", ", "), "[]"))
}

// listSteps has a line for each actor, as "warehouse/1: sql 1-3, commit 1, ack 1".
func listSteps(points []engine.Point, forPause bool) string {
	type kind struct {
		actor string
		op    chaos.Op
	}
	var actors []string
	ops, counts := map[string][]chaos.Op{}, map[kind][]int{}
	for _, p := range points {
		if !overlap(p.Offer, chaos.AllFaults) && (!forPause || p.Offer.Empty()) {
			continue
		}
		k := kind{p.Actor, p.Op}
		if ops[p.Actor] == nil {
			actors = append(actors, p.Actor)
		}
		if counts[k] == nil {
			ops[p.Actor] = append(ops[p.Actor], p.Op)
		}
		counts[k] = append(counts[k], p.Nth)
	}
	if len(actors) == 0 {
		return "  No step of the run offered such a move."
	}
	lines := []string{"  These steps came up and offered a move:"}
	for _, actor := range actors[:min(len(actors), maxActorsListed)] {
		var kinds []string
		for _, op := range ops[actor] {
			kinds = append(kinds, op.String()+" "+ranges(slices.Compact(counts[kind{actor, op}])))
		}
		lines = append(lines, story.Escape(actor)+": "+strings.Join(kinds, ", "))
	}
	if more := len(actors) - maxActorsListed; more > 0 {
		lines = append(lines, fmt.Sprintf("and those of %d more actors", more))
	}
	return strings.Join(lines, "\n    ")
}

// ranges writes rising numbers as "1-3 5".
func ranges(numbers []int) string {
	var parts []string
	for len(numbers) > 0 {
		if len(parts) == maxRangesListed {
			return strings.Join(parts, " ") + " ..."
		}
		n, part := 1, strconv.Itoa(numbers[0])
		for n < len(numbers) && numbers[n] == numbers[0]+n {
			n++
		}
		if n > 1 {
			part += "-" + strconv.Itoa(numbers[n-1])
		}
		parts, numbers = append(parts, part), numbers[n:]
	}
	return strings.Join(parts, " ")
}
