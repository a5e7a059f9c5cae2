package servicecheck

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/model"
)

// A key that is made from the date or the hour is the same for a repeat that
// comes a minute later, unless that minute is the day's last. So some runs begin
// just before midnight. No more time passes in them than in any other, and an
// inbox that forgets after an hour is not accused.
//
// Much else may rightly depend on the date: a daily total, a night rate, an
// invoice's number. These runs therefore look for one thing only, work that is
// done twice, and all others are kept clear of the turn of an hour.

// An Eve places a run just before a midnight. The zero value leaves it at the present.
type Eve struct {
	Midnight time.Time
	// Lead is how long before it the run begins.
	Lead time.Duration
}

func (e Eve) set() bool { return e.Lead > 0 }

func (in Input) eve() Eve {
	if len(in) == 0 {
		return Eve{}
	}
	return in[0].Eve
}

// delaying holds the faults after which work is tried again later.
var delaying = chaos.SetOf(chaos.AckLost, chaos.Stall, chaos.ConnectionBroken, chaos.CommitReplyLost, chaos.ConfirmLost, chaos.CallReplyLost)

// maxEves bounds the moments of a run after which midnight is placed.
const maxEves = 3

// on returns the input for a run on that eve.
func (in Input) on(eve Eve) Input {
	in = slices.Clone(in)
	for i := range in {
		in[i].Eve = eve
	}
	return in
}

// planMidnights places one after each of the first moments at which the service acts.
func (r *runner) planMidnights(today *reference) {
	const note = "a key made from the date may pass: the service does less, or fails, with its clock at the end of 2023"
	w := today.world
	for _, midnight := range r.midnights(w.input) {
		r.heed(midnight)
		for _, at := range w.effectTimes[:min(len(w.effectTimes), maxEves)] {
			in := w.input.on(Eve{midnight, max(at.Sub(w.began), 0) + 100*time.Microsecond})
			if o, err := r.oracleFor(in, r.thisHour()); err != nil || o.broken != "" || o.references[0].world.outputs() < w.outputs() {
				if !slices.Contains(r.notes, note) {
					r.notes = append(r.notes, note)
				}
				break
			}
			r.eves = append(r.eves, in)
		}
	}
}

// outputs counts the units that had an effect, and what was sent outward.
func (w *world) outputs() int {
	n := len(w.outward.calls) + len(w.outward.published)
	for _, u := range w.units {
		n += min(u.reach(), 1)
	}
	return n
}

type onEves struct{ *System }

func (s onEves) Sweeps() []Input { return s.eves }

// AtMidnight sweeps the faults that delay work over runs which begin just before midnight.
func (s *System) AtMidnight(ctx context.Context, cfg search.Config) (res search.Result[Input]) {
	if len(s.eves) == 0 || cfg.Without.Has(chaos.Midnight) || cfg.Tuning.UniformRate > 0 {
		return res
	}
	cfg.Without = cfg.Without.Union(chaos.AllFaults.Minus(delaying))
	cfg.Tuning.Lanes, cfg.Progress = search.SinglesOnly, nil
	res = search.Run(ctx, onEves{s}, cfg)
	res.Offered = res.Offered.With(chaos.Midnight)
	res.Fired.Add(chaos.Midnight, res.Schedules)
	return res
}

// onlyRepeats takes from the outcome of a run at midnight all but work that was done twice.
func onlyRepeats(out search.Outcome, err error) search.Outcome {
	if v := out.Result.Violations; err != nil || len(v) == 0 || v[0].Kind != model.DuplicateEffect || !strings.Contains(v[0].Detail, onlyAtMidnight) {
		out.Trace, out.Result = cmp.Or(out.Trace, &engine.Trace{}), model.Result{Verdict: model.Held}
	}
	return out
}

// repeats reports whether the run has done something more often than the serial one.
func (d diagnosis) repeats() bool {
	if r := firstOf(d.repeated, publication, call, resource); r != nil && !slices.ContainsFunc(d.missing, sameName(r)) {
		return true
	}
	more, _ := d.surplus()
	return more && d.unit(func(u *unit) bool {
		s := d.serialOf(u)
		return d.isRepeat(u) || u.turns > 1 && s != nil && u.wrote > s.wrote
	}) != nil || len(d.run.wrote) == 0 && d.appliedTwice() != nil
}

// tellMidnight has the history say when it comes.
func (w *world) tellMidnight() {
	if eve := w.input.eve(); eve.set() && !w.serial {
		text := "turns to a new day"
		if !eve.Midnight.Equal(newYear(time.UTC)) && !eve.Midnight.Equal(newYear(time.Local)) {
			text += eve.Midnight.Format(" at UTC-07:00")
		}
		time.AfterFunc(time.Until(eve.Midnight), func() {
			w.run.Record(model.Event{Op: model.OpStep, By: "clock", Note: &model.Note{Text: text, Fault: chaos.Midnight.Phrase()}})
		})
	}
}

// mayPassMidnight reports whether a serial run may wait for it now. Between a
// request and the client's retry it may not, or it would bless the very bug.
func (w *world) mayPassMidnight() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.input.eve().set() && !w.pastMidnight && !slices.ContainsFunc(w.units, func(u *unit) bool {
		return u.state == done && slices.ContainsFunc(w.units, func(v *unit) bool { return v.state == waiting && v.identity() == u.identity() })
	})
}

func (w *world) passMidnight() {
	w.mu.Lock()
	w.pastMidnight = true
	w.mu.Unlock()
	w.run.Until(max(time.Until(w.input.eve().Midnight), 0)+time.Microsecond, w.over.Load)
}
