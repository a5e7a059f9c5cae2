package service

import (
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/model"
)

// partBudget bounds the runs of one search for a part that fails, and maxVainParts the searches that find none.
const partBudget, maxVainParts = 600, 3

// failsInPart looks for a violation on one or two items of a run that has too many
// serial orders to be judged. A violation on part of the input is a violation.
func (r *runner) failsInPart(run *host.Run, plan engine.Plan) (search.Outcome, bool) {
	if len(run.Items) <= 2 || r.vainParts == maxVainParts {
		return search.Outcome{}, false
	}
	// The items that met a move come first.
	order := make([]int, 0, len(run.Items))
	for _, met := range [...]bool{true, false} {
		for i, item := range run.Items {
			if met == slices.ContainsFunc(run.Trace.History, func(e model.Event) bool { return e.ID == item.ID && e.Note != nil && e.Note.Fault != "" }) {
				order = append(order, i)
			}
		}
	}
	left := partBudget
	for _, other := range order {
		c := host.Case{Mode: run.Mode}
		for _, i := range slices.Compact(slices.Sorted(slices.Values([]int{order[0], other}))) {
			c.Items = append(c.Items, run.Items[i])
		}
		if out, ok := r.placeMoves(c, engine.Plan{Without: plan.Without, Narrate: plan.Narrate, Survey: true}, run.Trace.Moves, &left); ok {
			// The story is the part's, and the moves are those that lead to it from the whole.
			trace := *run.Trace
			trace.History, out.Trace = out.History, &trace
			return out, true
		}
	}
	r.vainParts++
	return search.Outcome{}, false
}

// placeMoves tries the rest of the moves after those of the plan, at every step
// of their kind, since a smaller input numbers its steps otherwise.
func (r *runner) placeMoves(c host.Case, plan engine.Plan, rest []chaos.Move, left *int) (search.Outcome, bool) {
	if *left--; *left < 0 {
		return search.Outcome{}, false
	}
	out, err := r.run(c, plan)
	if err != nil || out.Result.Verdict == model.Violated {
		return out, err == nil
	}
	points, made := slices.Clone(out.Points), slices.Clip(plan.Moves)
	for i, next := range rest {
		for _, at := range points {
			if at.Op != next.Op || !at.Offer.Has(next.Fault) {
				continue
			}
			plan.Moves = append(made, at.Move(next.Fault))
			if out, ok := r.placeMoves(c, plan, rest[i+1:], left); ok {
				return out, true
			}
		}
	}
	return search.Outcome{}, false
}
