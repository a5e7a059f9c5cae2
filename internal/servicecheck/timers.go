package servicecheck

import (
	"errors"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

// maxLateEffects ends the wait for late work in a service that is never idle.
const maxLateEffects = 200

// atNoon boots the service without faults at a fixed time of day, so that a
// nightly job does not fail the check at night. It reports whether all went well.
func (r *runner) atNoon(in Input, shift bool, body func(*world)) bool {
	o := &oracle{runner: r, input: in.on(Eve{newYear(time.UTC), day/2 - quarter/2})}
	_, trace := r.execute(r.reference, o, engine.Plan{Without: chaos.AllFaults}, true, shift, body)
	return trace.Err == nil
}

// waitOut lets the long timers run, and returns when the first had an effect, or 0.
func (w *world) waitOut() time.Duration {
	w.mu.Lock()
	effects, moments, from := w.effects, len(w.effectTimes), time.Now()
	w.mu.Unlock()
	w.rest(w.patience, func() bool { return time.Since(from) > w.patience || w.effects > effects+maxLateEffects })
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.effectTimes) == moments {
		return 0
	}
	return w.effectTimes[moments].Sub(w.began)
}

// vetTimers finds work that a long timer starts once the service counts as at
// rest. Most runs would end without it, and one that a fault has delayed would
// be blamed for it.
func (r *runner) vetTimers(plain *reference) error {
	var late difference
	var after time.Duration
	if !r.atNoon(plain.input, false, func(w *world) {
		if atRest, _ := w.playSerial(allowance{}, first); atRest != nil {
			after = w.waitOut()
			if later, err := w.observe(); err == nil && after > 0 {
				late = plain.world.mask.compare(later, atRest)
			}
		}
	}) || len(late.extra)+len(late.missing) == 0 {
		return nil
	}
	text := fmt.Sprintf("the service goes on working after %v, when it counts as at rest, and that is not checked: %s; "+
		"set Quiet above that timer, or leave its loop out of Start if it only reports, as with metrics",
		after.Round(time.Second), late.lines("until then")[0])
	if r.spec.Quiet == 0 && len(late.extra) > 0 {
		return errors.New(text)
	}
	r.notes = append(r.notes, text)
	return nil
}
