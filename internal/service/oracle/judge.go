package oracle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/outcome"
)

// A Verdict is the judgement of one run. If it is neither wrong nor in doubt, it is right.
type Verdict struct {
	// Snapshot is the one that is right, or else the last.
	Snapshot *host.Snapshot
	// Diff, if set, is how the run is wrong, and Reference the nearest serial run.
	Diff      *outcome.Diff
	Reference *Reference
	// Doubt, if set, says why there is no verdict, and Declare holds the lines of Go that would settle it.
	Doubt   string
	Declare []string
	// TooManyOrders says that the doubt is for lack of time to try every serial order.
	TooManyOrders bool
}

// Enough reports whether a run that has come to this rest fits a pattern that is at hand. It makes no run.
func (o *Oracle) Enough(s *host.Snapshot) bool {
	if r := o.exact[s.Digest()]; r != nil && r.excusedBy(s.Allowance) {
		return true
	}
	return slices.ContainsFunc(o.candidates(s), func(r *Reference) bool {
		p := r.patterns[r.span(s)]
		return p != nil && p.Compare(s.Outcome).OK()
	})
}

// candidates returns the references that s may fit, by what is known of their holes.
func (o *Oracle) candidates(s *host.Snapshot) (alike []*Reference) {
	digest := o.mask.Digest(s.Outcome, &o.host.Rules, false)
	for _, r := range o.references {
		if r.maskSize != len(o.mask)+1 {
			r.masked, r.maskSize = o.mask.Digest(r.Outcome, &o.host.Rules, false), len(o.mask)+1
		}
		if r.masked == digest && r.excusedBy(s.Allowance) {
			alike = append(alike, r)
		}
	}
	return alike
}

// A judgement is the work on one run.
type judgement struct {
	*Oracle
	run *host.Run
	// plan repeats the run, if it replays.
	plan           engine.Plan
	replays, hasty bool
	// tried holds the references that the last snapshot does not fit.
	tried   map[*Reference]bool
	verdict Verdict
	settled bool
	err     error
	// skewed is the first misfit that only a trial has shown.
	skewed *Verdict
}

// Judge judges a run that has come to rest. plan is the one that it was made with, and
// replays says that it was simulated. If hasty is set, it gives up where there are many orders to try.
func (o *Oracle) Judge(run *host.Run, plan engine.Plan, replays, hasty bool) (Verdict, error) {
	for _, s := range run.Rests {
		if o.equalsOne(s) {
			return trusting(Verdict{Snapshot: s}), nil
		}
	}
	run.Keep()
	j := &judgement{Oracle: o, run: run, replays: replays, hasty: hasty, tried: map[*Reference]bool{}}
	j.plan = engine.Plan{Moves: run.Trace.Moves, Without: plan.Without, Narrate: plan.Narrate}
	j.judge()
	return trusting(j.verdict), j.err
}

// trusting takes the verdict from a run that is right only if a receiver honours a key.
func trusting(v Verdict) Verdict {
	if v.Diff == nil && v.Doubt == "" && v.Snapshot != nil && v.Snapshot.Trusts != "" {
		v.Doubt = "a call is repeated under its idempotency key, and is made once only if its host honours that key, which nobody has said"
		v.Declare = []string{v.Snapshot.Trusts}
	}
	return v
}

func (j *judgement) done() bool { return j.settled || j.err != nil }

func (j *judgement) judge() {
	if j.tryKnown(); j.done() {
		return
	}
	last := j.run.Last()
	nearest, diff := j.tryOwnOrder()
	if j.done() {
		return
	}
	wrong := *cmp.Or(j.skewed, &Verdict{Snapshot: last, Reference: nearest, Diff: diff})
	if j.skewed == nil {
		wrong = j.confirm(wrong)
	}
	if j.tryOwnTiming(nearest); j.done() {
		return
	}
	e := j.exploration(last.Allowance)
	if len(j.run.Units) > manyUnits && j.host.Virtual() && j.orderCannotMatter(e, nearest, diff) {
		e = &exploration{}
	}
	for j.tryKnown(); !j.done() && len(e.todo) > 0; j.tryKnown() {
		if e.budget == 0 || len(j.run.Units) > manyUnits && j.hasty {
			j.verdict = Verdict{Snapshot: last, TooManyOrders: true,
				Doubt: "the outcome matches none of the serial orders that were tried, and there are too many to try all; shorten the input"}
			return
		}
		j.explore(e)
	}
	if !j.done() {
		j.verdict = j.nearer(wrong)
	}
}

// explore adds the reference of one more order, unless one that it fits is there.
func (j *judgement) explore(e *exploration) {
	known := len(j.references)
	r, err := j.try(j.run.Last().Allowance, e.next(j.Oracle))
	if j.err = err; r == nil || len(j.references) != known+1 || r != j.references[known] {
		return
	}
	for _, old := range j.candidates(r.Snapshot) {
		if p := old.patterns[old.span(old.Snapshot)]; old != r && p != nil && outcome.Alike(old.Outcome, r.Outcome) && fitsWell(p.Compare(r.Outcome)) {
			old.alsoFor(r.Course)
			j.references = j.references[:known]
			delete(j.exact, r.exact)
			return
		}
	}
}

func fitsWell(d *outcome.Diff) bool { return d.OK() && !d.Unusual() }

// tryKnown compares the run with each reference that it may fit.
func (j *judgement) tryKnown() {
	for at, s := range j.run.Rests {
		if j.equalsOne(s) && !j.done() {
			j.verdict, j.settled = Verdict{Snapshot: s}, true
		}
		for _, r := range j.candidates(s) {
			if !j.tried[r] && !j.done() {
				j.compare(r, at, false)
			}
		}
	}
}

// compare holds one snapshot against a reference. Where only generated values differ,
// or if hard is set, it first takes the samples that may show more of them.
func (j *judgement) compare(r *Reference, at int, hard bool) *outcome.Diff {
	s := j.run.Rests[at]
	span := r.span(s)
	if at == len(j.run.Rests)-1 {
		j.tried[r] = true
	}
	var d *outcome.Diff
	for _, to := range [...]depth{usual, beforeBlame, thorough} {
		if j.err = j.deepen(r, span, to); j.err != nil {
			return nil
		}
		if to == thorough && !d.Unlinked {
			j.err = j.refresh(r, d.Pattern())
		}
		p, err := j.pattern(r, span)
		if j.err = cmp.Or(j.err, err); j.err != nil {
			return nil
		}
		if d == nil || d.Pattern() != p {
			d = j.fit(r, p, at)
		}
		if j.done() || d.Skewed() {
			break
		}
		changes, only := d.Changes()
		generated := d.Unlinked || only && !slices.ContainsFunc(changes, func(c outcome.Change) bool { return !j.mask[c.Path] })
		if !generated && (to > usual || !hard) {
			break
		}
	}
	return d
}

// tryOwnOrder compares the run with the serial runs in which its units come as they
// took effect. It returns the nearest, and how the run differs from that.
func (j *judgement) tryOwnOrder() (nearest *Reference, diff *outcome.Diff) {
	last, allowed := len(j.run.Rests)-1, j.run.Last().Allowance
	var own []*Reference
	for _, refused := range [...]bool{false, true} {
		for _, moment := range moments {
			r := j.follow(allowed, j.hintOf(j.run, moment, refused))
			if r == nil || slices.Contains(own, r) {
				continue
			}
			own = append(own, r)
			if j.tryKnown(); j.done() {
				return nil, nil
			}
		}
	}
	if len(own) == 0 {
		own = append(own, j.Plain)
	}
	for _, r := range own {
		for at := range j.run.Rests {
			if !r.excusedBy(j.run.Rests[at].Allowance) && at != last {
				continue
			}
			d := j.compare(r, at, true)
			if j.done() {
				return nil, nil
			}
			if at == last && (diff == nil || d.Size() < diff.Size()) {
				nearest, diff = r, d
			}
		}
	}
	return nearest, diff
}

// follow returns the reference that follows a hint, or nil.
func (j *judgement) follow(allowed host.Allowance, h hint) *Reference {
	key := allowed.Key() + h.key()
	r, ok := j.hinted[key]
	if !ok && j.err == nil {
		if len(j.hinted) > maxOrders { // generated ids make every hint new
			clear(j.hinted)
		}
		r, j.err = j.try(allowed, h.chooser())
		j.hinted[key] = r
	}
	return r
}

// tryOwnTiming compares the run with the serial one whose units come when the run's
// did, since a count by the minute rightly depends on that. Only the values of
// the writes may: a service that does something else when an item is late is not blessed
// for it. At midnight it is, as with a bonus for each day.
func (j *judgement) tryOwnTiming(nearest *Reference) {
	if j.done() || !j.run.Virtual || !j.c.Eve.IsSet() && !slices.ContainsFunc(j.holesOf(nearest), func(h outcome.Hole) bool { return h.Source == outcome.Clock }) {
		return
	}
	last := j.run.Last()
	h := j.hintOf(j.run, moments[1], false).timed(j.run)
	key := "timed" + last.Allowance.Key() + h.key()
	r, ok := j.hinted[key]
	if !ok {
		r, _ = j.order(last.Allowance, h.chooser()) // an order in which the service breaks blesses nothing
		if r != nil && !j.c.Eve.IsSet() && (!sameWrites(r.Snapshot, nearest.Snapshot) || len(r.Sent) != len(nearest.Sent)) {
			r = nil
		}
		j.hinted[key] = r
	}
	if r != nil && r.exact != nearest.exact {
		j.compare(r, len(j.run.Rests)-1, false)
	}
}

func (j *judgement) holesOf(r *Reference) (holes []outcome.Hole) {
	for _, p := range r.patterns {
		holes = append(holes, p.Holes()...)
	}
	return holes
}

// manyUnits have too many orders to try before it is known whether order matters.
const manyUnits, shuffles = 6, 32

// orderCannotMatter reports whether the run is wrong in a record that is the same
// in all of many random orders. The units that touch that record commute.
func (j *judgement) orderCannotMatter(e *exploration, nearest *Reference, diff *outcome.Diff) bool {
	for n := len(e.shuffled); n < shuffles && !j.done(); n++ {
		var r *Reference
		r, j.err = j.try(j.run.Last().Allowance, j.shuffle)
		e.shuffled = append(e.shuffled, r)
	}
	missing, extra := slices.Clone(diff.Missing), slices.Clone(diff.Extra)
	rest := len(missing)+len(extra) == 0 // it differs in an order or in its links
	for _, r := range e.shuffled {
		if r == nil || r == nearest || j.done() {
			continue
		}
		other := diff.Pattern().Compare(r.Outcome)
		missing = slices.DeleteFunc(missing, func(want *outcome.Record) bool { return slices.Contains(other.Missing, want) })
		extra = slices.DeleteFunc(extra, func(got *outcome.Record) bool {
			return slices.ContainsFunc(other.Extra, func(r *outcome.Record) bool { return r.Name == got.Name })
		})
		rest = rest && other.Early == nil && !other.Unlinked
	}
	return len(missing)+len(extra) > 0 || rest
}

// confirmations is how often a run is made again before the first blame for some values.
const confirmations = 4

// confirm makes a run again that differs from its reference in values alone. If
// those then change, they are generated, and the reference gets every chance to show
// as much. If the difference comes and goes while the service does the same, there is no verdict.
func (j *judgement) confirm(wrong Verdict) Verdict {
	changes, only := wrong.Diff.Changes()
	paths := outcome.Paths(changes)
	key, last := strings.Join(paths, "\x00"), len(j.run.Rests)-1
	if wrong.Reference.unstable != "" {
		return Verdict{Snapshot: wrong.Snapshot, Doubt: wrong.Reference.unstable}
	}
	if !only || !j.replays || j.confirmed[key] {
		return wrong
	}
	varies, vanishes := false, false
	for range confirmations {
		if twin := j.replay(j.Setting, last); twin != nil && sameWrites(twin.Rests[last], wrong.Snapshot) && twin.Rests[last].Attempts == wrong.Snapshot.Attempts {
			d := wrong.Diff.Pattern().Compare(twin.Rests[last].Outcome)
			again, _ := d.Changes()
			varies, vanishes = varies || !slices.Equal(again, changes), vanishes || d.OK()
		}
	}
	if j.confirmed[key] = !varies; !varies {
		return wrong
	}
	for _, path := range paths {
		j.mask[path] = true
	}
	if d := j.compare(wrong.Reference, last, true); d != nil {
		wrong.Diff = d
	}
	if !vanishes {
		return wrong
	}
	return Verdict{Snapshot: wrong.Snapshot, Declare: []string{Ignore(paths...)},
		Doubt: "a run differs from those without faults, but not every time that it is made: " + strings.Join(wrong.Diff.Lines("without faults"), "; ")}
}

// Ignore returns the line of Go that leaves these paths out.
func Ignore(paths ...string) string {
	return "Ignore: " + fmt.Sprintf("%#v", paths) + ", // if no loss or repeat can show only there"
}

// replay makes the run again, up to the rest with that index, or to its end if that is negative.
// It returns nil if the run does not get there.
func (j *judgement) replay(s host.Setting, rest int) *host.Run {
	rests := 0
	twin, err := j.host.Play(host.Simulated, j.run.Case, s, engine.Plan{Moves: j.plan.Moves, Without: j.plan.Without}, func(*host.Snapshot) bool {
		rests++
		return rests == rest+1
	})
	if err != nil || len(twin.Rests) <= max(rest, 0) {
		return nil
	}
	return twin
}
