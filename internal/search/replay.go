package search

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

// Schedule returns the schedule that repeats f.
func (f *Failure[I]) Schedule(target string) (chaos.Schedule, error) {
	input, err := json.Marshal(f.Input)
	if err != nil {
		return chaos.Schedule{}, fmt.Errorf("saving the input: %w", err)
	}
	return chaos.Schedule{Target: target, Input: string(input), Moves: f.Moves}, nil
}

// Replay runs one schedule; without an input, on the first input of the sweeps.
// It returns the run even if it held. A move that never came up is an error
// then, since the run did not test what the schedule stands for.
func Replay[I any](ctx context.Context, system System[I], s chaos.Schedule) (Result[I], Outcome) {
	var res Result[I]
	var input I
	if s.Input == "" {
		input = system.Sweeps()[0]
	} else {
		decoder := json.NewDecoder(bytes.NewReader([]byte(s.Input)))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&input); err != nil {
			res.Err = fmt.Errorf("its input cannot be read: %w", err)
			return res, Outcome{}
		}
	}
	runner := system.NewRunner()
	defer runner.Close()
	out := runner.Run(input, engine.Plan{Context: ctx, Moves: s.Moves, Narrate: true, AllSteps: true})
	if res.Err = out.Fatal; ctx.Err() != nil && !out.violated() {
		res.Err = context.Cause(ctx)
	}
	if res.Err != nil {
		res.Declare = addLines(nil, out.Declare)
		return res, Outcome{}
	}
	var t tally
	t.take(out)
	res.add(&t)
	if out.violated() {
		res.Failure = &Failure[I]{Input: input, Outcome: out.clone(), Replays: true}
	} else if out.Err == nil { // a run that was cut short says nothing of the steps that remained
		res.Err = misfit(s.Moves, out.Trace)
	}
	return res, out.clone()
}
