package servicecheck

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// maxOrders bounds the serial runs for one input and allowance. On real time
// each takes seconds.
const maxOrders, maxRealOrders = 4000, 12

// An oracle knows the right outcomes for one input.
type oracle struct {
	runner *runner
	input  Input
	mask   mask
	// hour is when its runs begin, and overran says that a reference went on into the next.
	hour    time.Time
	overran bool
	// paced says that the service does things in the background, so that it
	// matters when an item arrives.
	paced bool
	// pace is set only in the copies that [oracle.doubtPace] makes.
	pace pace
	// broken is the guarantee that the plainest serial run breaks, if any.
	broken model.Kind
	// swallowed is how it does, if that takes more than one run to see.
	swallowed *finding
	// timingMatters says how the outcome depends on when the background runs, if it does.
	timingMatters string
	references    []*reference
	hinted        map[string]*reference
	explored      map[string]*exploration
}

// A reference is the outcome of a serial run.
type reference struct {
	*outcome
	world *world
	course
	allowed allowance
	// repeats counts the runs that were made to doubt it.
	repeats     int
	doubtedPace bool
	// stepwise is the same order with the background finishing after each unit, if that was run.
	stepwise *reference
	// digest is valid for one version of the mask.
	digest  uint64
	version int
}

// A brokenReference is a serial run that broke a guarantee by itself.
type brokenReference struct{ *finding }

func (b brokenReference) Error() string { return b.text }

var (
	errNondeterministic = errors.New("two runs without faults end differently")
	errTooManyOrders    = errors.New("the outcome matches none of the serial orders that were tried, and there are too many to try all; shorten the input")
)

func (o *oracle) digestOf(r *reference) uint64 {
	if r.version != o.mask.version {
		r.digest, r.version = o.mask.digest(r.outcome), o.mask.version
	}
	return r.digest
}

// alike yields the references so far that have that outcome, but for the order of its calls.
func (o *oracle) alike(out *outcome, allowed allowance) iter.Seq[*reference] {
	return func(yield func(*reference) bool) {
		digest := o.mask.digest(out)
		for _, r := range o.references {
			if o.digestOf(r) != digest || !allowed.covers(r.used) {
				continue
			}
			if _, kept := o.keptPreset(out, r); kept == nil && !yield(r) {
				return
			}
		}
	}
}

// known reports whether some reference so far has that outcome.
func (o *oracle) known(out *outcome, allowed allowance) bool {
	for r := range o.alike(out, allowed) {
		if o.mask.swapped(out, r.outcome, true) == nil {
			return true
		}
	}
	return false
}

// serial makes one serial run. It returns no reference for one that was given up.
func (o *oracle) serial(allowed allowance, choose chooser, shift bool) (*reference, course, error) {
	var out *outcome
	var c course
	var counters []string
	w, trace := o.runner.executeSerial(o, false, shift, func(w *world) {
		if shift {
			w.shiftSequences()
		}
		if out, c = w.playSerial(allowed, choose); shift {
			counters = w.counters()
		} else if !w.run.Virtual() {
			w.left = w.everything()
		}
	})
	switch {
	case w.mistake != nil:
		return nil, c, w.mistake
	case w.finding != nil:
		return nil, c, brokenReference{w.finding}
	case trace.Err != nil:
		return nil, c, fmt.Errorf("in a run without faults, %w", trace.Err)
	case out == nil:
		return nil, c, nil
	}
	o.overran = o.overran || !shift && o.outlasted(w)
	for id := range valuesOf(out) {
		if id.kind == row && slices.Contains(counters, id.record+"."+id.name) {
			o.mask.mark(id)
		}
	}
	return &reference{outcome: out, world: w, course: c, allowed: allowed, version: -1}, c, nil
}

// add makes a serial run a reference, and returns it.
//
// Background work may see several units' results at once, and a relay that sends
// them in the wrong order would have that blessed. So the run is held against
// one in which the background finishes after each unit, and gives way to it if
// a key's messages or calls have changed places, or the latest is missing or overwritten.
func (o *oracle) add(allowed allowance, choose chooser) (*reference, error) {
	before := len(o.references)
	r, err := o.calibrate(allowed, choose)
	if len(o.references) == before || o.runner.spec.Own != nil {
		return r, err
	}
	if o.paced = o.paced || r.world.background || r.world.ownLoop; !o.paced || len(r.world.units) < 2 {
		return r, nil
	}
	stepwise, err := o.calibrate(allowed, unhurried(r.world.hint().chooser()))
	if _, broken := errors.AsType[brokenReference](err); broken {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	r.stepwise = stepwise
	d := o.mask.compare(r.outcome, stepwise.outcome)
	if stale, _ := d.stale(r.world, stepwise); stale != nil || o.mask.reordered(r.outcome, stepwise.outcome) != nil ||
		o.mask.swapped(r.outcome, stepwise.outcome, true) != nil || o.mask.dropsLatest(r.outcome, stepwise.outcome) {
		o.references = slices.Delete(o.references, before, before+1)
		return stepwise, nil
	}
	if before == 0 && len(d.extra)+len(d.missing) > 0 {
		o.timingMatters = d.lines("if it runs after each item")[0]
	}
	return r, nil
}

// calibrate makes a serial run. An outcome that is new is run again, to learn
// what in it is generated, and is added to the references.
func (o *oracle) calibrate(allowed allowance, choose chooser) (*reference, error) {
	from := time.Now().Truncate(time.Second)
	r, c, err := o.serial(allowed, choose, false)
	if r == nil || o.known(r.outcome, r.used) {
		return r, err
	}
	if o.runner.readsWallClock || !r.world.run.Virtual() {
		o.mask.learnWallClock(r.outcome, from, time.Now())
	} else {
		o.mask.learnWallClock(r.outcome, time.Time{}, time.Time{})
	}
	o.mask.learnSpans(r.outcome)
	var twin *reference
	for _, shift := range []bool{true, false} {
		twin, _, err = o.serial(allowed, again(c.choices), shift)
		// If one run did less than the other, what differs is not generated.
		if twin != nil && (o.digestOf(r) == o.digestOf(twin) || twin.world.outputs() == r.world.outputs()) {
			if o.mask.learn(r.outcome, twin.outcome, shift); shift {
				o.mask.learnPresets(r.world.initial, twin.world.initial)
			} else if o.digestOf(r) != o.digestOf(twin) {
				o.mask.forgetLayouts()
			}
			if o.digestOf(r) == o.digestOf(twin) {
				o.doubtLeads(r)
				o.doubtIDs(r)
				o.references = append(o.references, r)
				return r, nil
			}
		}
	}
	if twin != nil {
		advice := "leave that out of Observe"
		if twin.world.outputs() < r.world.outputs() {
			advice = "if the service keeps state in a variable outside Start, create it in Start, as a restart would"
		}
		err = fmt.Errorf("%w, so there is nothing to compare with: %s; %s", errNondeterministic, o.mask.compare(twin.outcome, r.outcome).lines("the other time")[0], advice)
	}
	return nil, err
}

// try is add for an order in which the service may break. That blesses nothing,
// and the search will come upon it.
func (o *oracle) try(allowed allowance, choose chooser) (*reference, error) {
	r, err := o.add(allowed, choose)
	if _, broken := errors.AsType[brokenReference](err); broken {
		err = nil
	}
	return r, err
}

// nearest returns the serial run in the order in which w's units took effect, or nil.
func (o *oracle) nearest(w *world) (r *reference, err error) {
	allowed, h := w.allowance(), w.hint()
	key := allowed.key() + h.key()
	r, ok := o.hinted[key]
	if !ok {
		if r, err = o.try(allowed, h.chooser()); err != nil {
			return nil, err
		}
		if len(o.hinted) > maxOrders { // generated ids make every hint new
			clear(o.hinted)
		}
		o.hinted[key] = r
	}
	return r, nil
}

// judge returns what is wrong with a run, given the outcomes at which it rested.
func (o *oracle) judge(w *world, outcomes []*outcome) (*finding, error) {
	allowed := w.allowance()
	right := func() bool {
		return slices.ContainsFunc(outcomes, func(out *outcome) bool { return o.known(out, allowed) })
	}
	if right() {
		return nil, nil
	}
	nearest, err := o.nearest(w)
	if err != nil {
		return nil, err
	}
	for _, out := range outcomes {
		o.doubtLooks(cmp.Or(nearest, o.references[0]), out)
	}
	if !right() {
		o.doubtPace(cmp.Or(nearest, o.references[0]))
	}
	e := o.explored[allowed.key()]
	if e == nil {
		e = &exploration{todo: [][]int{nil}, seen: map[uint64]bool{}, budget: maxOrders}
		if o.runner.spec.Own != nil || o.runner.serialOnRealTime != nil {
			e.budget = maxRealOrders
		}
		o.explored[allowed.key()] = e
	}
	for ; !right(); e.budget-- {
		if len(e.todo) == 0 {
			if nearest == nil {
				nearest = o.references[0]
			}
			last := outcomes[len(outcomes)-1]
			for nearest = range o.alike(last, allowed) {
				break // only the order of its calls is wrong
			}
			return o.diagnose(w, last, nearest), nil
		}
		if e.budget == 0 {
			return nil, errTooManyOrders
		}
		if _, err := o.try(allowed, e.next(&o.mask)); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// shiftSequences comes after the boot, at which a service may create its tables.
func (w *world) shiftSequences() {
	for i, stage := range w.stages {
		if w.databases[i] == nil {
			continue
		}
		if err := stage.Shift(); err != nil {
			w.refuse(err)
		}
	}
}

// counters returns the columns that were filled from a counter which the shift cannot move.
func (w *world) counters() (columns []string) {
	for i, stage := range w.stages {
		if w.databases[i] == nil {
			continue
		}
		own, err := stage.Counters()
		if err != nil {
			w.refuse(err)
		}
		for _, column := range own {
			if i > 0 {
				column = w.spec.Parts[i].Name + "'s " + column
			}
			columns = append(columns, column)
		}
	}
	return columns
}
