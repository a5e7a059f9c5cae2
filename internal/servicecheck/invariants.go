package servicecheck

import (
	"fmt"

	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
	"github.com/ackward-dev/ackward/model"
)

// checkAlways asks the invariant about the last effect. A live run leaves it to
// the end, since the state would move while it is being read.
func (w *world) checkAlways() {
	if w.spec.Always == nil || w.run.Live() || w.input.eve().set() || w.over.Load() {
		return
	}
	w.mu.Lock()
	due := w.uninspected
	w.mu.Unlock()
	if due && w.check(w.spec.Always) {
		w.mu.Lock()
		w.uninspected = false
		w.mu.Unlock()
	}
}

func (w *world) checkFinally() {
	for _, invariant := range []func(*State) error{w.spec.Always, w.spec.Finally} {
		if invariant != nil && !w.input.eve().set() && !w.over.Load() && w.run.Err() == nil {
			w.check(invariant)
		}
	}
}

// check reports whether the invariant could be asked: not while SQLite would
// show it a transaction half done.
func (w *world) check(invariant func(*State) error) bool {
	w.mu.Lock()
	state := State{}
	for _, c := range w.outward.calls {
		state.Calls = append(state.Calls, c.Call)
	}
	for _, p := range w.outward.published {
		state.Published = append(state.Published, p.Message)
	}
	w.mu.Unlock()
	ask := func() {
		defer func() {
			if p := recover(); p != nil {
				w.refuse(fmt.Errorf("an invariant panicked%s: %v", prefixed(" at ", callSite()), p))
			}
		}()
		if err := invariant(&state); err != nil {
			w.find(model.Invariant, nil, "%v", err)
		}
	}
	if w.stages[0] == nil {
		ask()
		return true
	}
	return w.stages[0].Inspect(func(v *sqlseam.View) {
		state.DB = v.DB()
		ask()
	})
}
