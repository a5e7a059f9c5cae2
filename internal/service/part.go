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

// failsInPart looks for a violation on a few items of a run that has too many
// serial orders to be judged. A violation on part of the input is a violation.
func (r *runner) failsInPart(run *host.Run, plan engine.Plan) (search.Outcome, bool) {
	if len(run.Items) <= 2 || r.vainParts == maxVainParts {
		return search.Outcome{}, false
	}
	var moves []chaos.Move // one of each kind
	for _, m := range run.Trace.Moves {
		if !slices.ContainsFunc(moves, func(other chaos.Move) bool { return other.Op == m.Op && other.Fault == m.Fault }) {
			moves = append(moves, m)
		}
	}
	parts := partsOf(run)
	for _, try := range []struct {
		moves []chaos.Move
		depth int
	}{{moves, 1}, {run.Trace.Moves, len(run.Trace.Moves)}} {
		left := partBudget
		for _, c := range parts {
			if out, ok := r.placeMoves(c, engine.Plan{Without: plan.Without, Narrate: plan.Narrate, Survey: true}, try.moves, try.depth, &left); ok {
				// The story is the part's, and the moves are those that lead to it from the whole.
				trace := *run.Trace
				trace.History, out.Trace = out.History, &trace
				return out, true
			}
		}
	}
	r.vainParts++
	return search.Outcome{}, false
}

// partsOf returns some parts of a run's input, the likeliest to fail first: each item
// that met a fault, a few of them together, and the first with every other item.
func partsOf(run *host.Run) (parts []host.Case) {
	var order, others []int
	add := func(items ...int) {
		c := host.Case{Mode: run.Mode}
		for _, i := range slices.Sorted(slices.Values(items)) {
			c.Items = append(c.Items, run.Items[i])
		}
		if len(items) < len(run.Items) {
			parts = append(parts, c)
		}
	}
	for i, item := range run.Items {
		if slices.ContainsFunc(run.Trace.History, func(e model.Event) bool { return e.ID == item.ID && e.Note != nil && e.Note.Fault != "" }) {
			order = append(order, i)
			add(i)
		} else {
			others = append(others, i)
		}
	}
	order = append(order, others...)
	for n := 2; n <= min(len(order), 6); n += 2 {
		add(order[:n]...)
	}
	for _, other := range order[2:] {
		add(order[0], other)
	}
	return parts
}

// placeMoves tries up to depth of the rest of the moves after those of the plan, at every step
// of their kind, since a smaller input numbers its steps otherwise.
func (r *runner) placeMoves(c host.Case, plan engine.Plan, rest []chaos.Move, depth int, left *int) (search.Outcome, bool) {
	if *left--; *left < 0 {
		return search.Outcome{}, false
	}
	out, err := r.run(c, plan)
	if violated := err == nil && out.Result.Verdict == model.Violated; violated || err != nil || depth == 0 {
		return out, violated
	}
	points, made := slices.Clone(out.Points), slices.Clip(plan.Moves)
	for i, next := range rest {
		for _, at := range points {
			if at.Op != next.Op || !at.Offer.Has(next.Fault) {
				continue
			}
			plan.Moves = append(made, at.Move(next.Fault))
			if out, ok := r.placeMoves(c, plan, rest[i+1:], depth-1, left); ok {
				return out, true
			}
		}
	}
	return search.Outcome{}, false
}
