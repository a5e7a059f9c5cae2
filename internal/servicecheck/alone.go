package servicecheck

import (
	"slices"

	"github.com/ackward-dev/ackward/internal/search"
)

// OneAtATime returns the system with no two handlers running at once. Virtual
// time stands still while one waits for a mutex that another holds as it sleeps.
// This way none waits, and every fault can still be swept.
func (s *System) OneAtATime() search.System[Input] { return oneAtATime{s} }

type oneAtATime struct{ *System }

func (s oneAtATime) Draw(seed uint64) Input { return alone(s.System.Draw(seed)) }

func (s oneAtATime) Sweeps() (sweeps []Input) {
	for _, in := range s.sweeps {
		sweeps = append(sweeps, alone(in))
	}
	return sweeps
}

// alone marks the input, so that a saved schedule replays as it ran.
func alone(in Input) Input {
	in = slices.Clone(in)
	for i := range in {
		in[i].Alone = true
	}
	return in
}

func (w *world) alone() bool { return len(w.input) > 0 && w.input[0].Alone }

// engaged reports whether a handler must wait for another. The caller holds mu.
func (w *world) engaged() bool {
	return w.alone() && slices.ContainsFunc(w.instances, func(in *Instance) bool { return in.state() != dead && in.busy.Load() > 0 })
}

// disengage lets the next handler go. The caller holds mu.
func (w *world) disengage() {
	if w.alone() {
		for _, s := range w.subs {
			w.dispatch(s)
		}
	}
}
