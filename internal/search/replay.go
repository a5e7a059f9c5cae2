package search

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// ErrMisfit is the error of a schedule that names a step which the code does not take.
var ErrMisfit = errors.New("the schedule does not fit the code")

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
func Replay[I any](system System[I], s chaos.Schedule) (Result[I], Outcome) {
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
	out := runner.Run(input, engine.Plan{Moves: s.Moves, Narrate: true})
	if res.Err = out.Fatal; res.Err != nil {
		res.Declare = addLines(nil, out.Declare)
		return res, Outcome{}
	}
	out = out.clone()
	var t tally
	t.take(out)
	res.add(&t)
	if out.Result.Verdict == model.Violated {
		res.Failure = &Failure[I]{Input: input, Outcome: out, Replays: true}
		return res, out
	}
	made := slices.Clone(out.Moves)
	for _, m := range s.Moves {
		at := slices.Index(made, m)
		if at < 0 {
			res.Err = fmt.Errorf("%w: %q never came up", ErrMisfit, m)
			break
		}
		made = slices.Delete(made, at, at+1)
	}
	return res, out
}
