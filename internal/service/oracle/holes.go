package oracle

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/outcome"
)

// fit compares one snapshot with a pattern of r, and settles the judgement if it is right.
func (j *judgement) fit(r *Reference, p *outcome.Pattern, at int) *outcome.Diff {
	s := j.run.Rests[at]
	d := p.Compare(s.Outcome)
	if d.Unlinked && d.Early == nil {
		d = j.unlessByChance(d, at)
	}
	if !d.OK() {
		return d
	}
	right := Verdict{Snapshot: s}
	if holes := p.Holes(); len(holes) > 0 && !j.c.Eve.IsSet() {
		if !j.replays {
			right = j.unreplayable(r, holes, s)
		} else if d, right = j.vouch(r, d, at); d.Skewed() {
			j.skewed = cmp.Or(j.skewed, &Verdict{Snapshot: s, Reference: r, Diff: d})
			return d
		}
	}
	j.verdict, j.settled = right, true
	return d
}

// unlessByChance returns the diff of a twin, if the run differs only in that two
// short ids are equal, which they are not when it is made again.
func (j *judgement) unlessByChance(d *outcome.Diff, at int) *outcome.Diff {
	if !j.replays { // the simulation has checked the links
		d.Unlinked = false
	}
	for n := 0; n < confirmations && j.replays && d.IDs < d.Pattern().IDs(); n++ {
		twin := j.replay(j.Setting, at)
		if twin == nil {
			break
		}
		if again := d.Pattern().Compare(twin.Rests[at].Outcome); again.OK() && again.IDs > d.IDs {
			return again
		}
	}
	return d
}

// surplus sums up how the writes of s differ from those of r, and reports whether some
// were made more often, and whether some that are observed were made less often.
func surplus(r *Reference, s *host.Snapshot) (signature string, more, fewer bool) {
	var signs []string
	note := func(text string, got, want int) {
		if more = more || got > want; got != want {
			signs = append(signs, strconv.FormatBool(got > want)+text)
		}
	}
	for text, w := range s.Writes {
		note(text, w.Records, r.Writes[text].Records)
	}
	for text, w := range r.Writes {
		fewer = fewer || w.Observed && s.Writes[text].Records < w.Records
		if _, ok := s.Writes[text]; !ok {
			note(text, 0, w.Records)
		}
	}
	if r.HasShared { // any attempt may have changed it
		note("", s.Attempts, r.Attempts)
	}
	slices.Sort(signs)
	return strings.Join(signs, "\x00"), more, fewer
}

// unreplayable judges a live run that fits. On virtual time the simulation has
// shown what its holes can hide. On real time nothing can.
func (j *judgement) unreplayable(r *Reference, holes []outcome.Hole, s *host.Snapshot) Verdict {
	var paths []string
	for _, h := range holes {
		for text, w := range s.Writes {
			if !r.Virtual && h.Kind == outcome.State && w.Records > r.Writes[text].Records && host.Mentions(h.Path, w.Names) && !slices.Contains(paths, h.Path) {
				paths = append(paths, h.Path)
			}
		}
	}
	if paths == nil {
		return Verdict{Snapshot: s}
	}
	return Verdict{Snapshot: s, Declare: []string{Ignore(paths...)}, Doubt: strings.Join(paths, ", ") +
		" differs from run to run, and is written more often than without faults; on real time, no experiment can show that the repeat only overwrites it"}
}

// maxWidenings is how many fresh runs of a reference may show that a value is not so unusual, before a trial.
const maxWidenings = 8

// vouch makes sure that what a run has in the holes is generated as r's values are.
// It returns the diff of a trial that has shown otherwise, or else the verdict.
func (j *judgement) vouch(r *Reference, d *outcome.Diff, at int) (*outcome.Diff, Verdict) {
	s, p := j.run.Rests[at], d.Pattern()
	right, span := Verdict{Snapshot: s}, r.span(s)
	schedule := fmt.Sprint(r.exact, at, j.plan.Moves)
	if wrong := j.convicted[schedule]; wrong != nil {
		return wrong, right
	}
	signature, more, fewer := surplus(r, s)
	for n := 0; n < maxWidenings && d.Unusual(); n++ {
		if own := j.ownRound(r, p, span); own != nil {
			own.Widen()
		}
	}
	signature += span.String()
	// A replay gets one run to show its bug, where a search has thousands.
	suspect := d.Unusual() || more && j.plan.Narrate || fewer && len(j.random) > 0 && (j.plan.Narrate || !j.tested[signature])
	if !suspect && (len(j.plan.Moves) <= 1 || !j.confirmed[signature]) {
		setting := j.Setting
		setting.Start, setting.Shifted = setting.Start.Add(span*4/5-1), r.shifts
		twin := j.replay(setting, at)
		suspect = twin != nil && d.Frozen(p.Compare(twin.Rests[at].Outcome))
	}
	var wrong *outcome.Diff
	if suspect {
		wrong, right = j.trial(r, d, at, span)
	}
	if late := len(s.Allowance.Late) == 0 && outOfTurn(j.run) && !outOfTurn(r.Run); wrong == nil && (more || late) {
		// What a repeat does to a time depends on how soon it comes.
		key := fmt.Sprint(signature, late)
		if len(j.plan.Moves) <= 1 {
			key += s.Lasted.String()
		}
		v, known := j.rewritten[key]
		if !known {
			var path string
			if path, v = j.rewrites(r, p, at, late); path != "" {
				wrong = d.Convict(path)
			} else {
				j.rewritten[key] = Verdict{Doubt: v.Doubt, Declare: v.Declare}
			}
		}
		if v.Doubt != "" {
			right.Doubt, right.Declare = v.Doubt, v.Declare
		}
	}
	if wrong != nil && !j.mendsItself(r, at) {
		j.convicted[schedule] = wrong
		return wrong, right
	}
	if suspect {
		d.Widen()
	}
	if !j.confirmed[signature] {
		if v := j.unlessOpaque(p, at); v.Doubt != "" {
			right = v
		}
	}
	j.tested[signature], j.confirmed[signature] = true, right.Doubt == ""
	return d, right
}

// drawn returns a setting with every source changed at random. The start leaves room for a run's delay.
func (j *judgement) drawn(r *Reference, span time.Duration) host.Setting {
	s := j.Setting
	s.Start, s.Shifted = s.Start.Add(j.within(span*4/5)), r.shifts && j.rng.IntN(2) == 0
	return s
}

// ownRound makes r's run again with every source changed, and returns it if it fits.
func (j *judgement) ownRound(r *Reference, p *outcome.Pattern, span time.Duration) *outcome.Diff {
	run, err := j.again(r, j.drawn(r, span))
	if j.err = cmp.Or(j.err, err); run != nil {
		if d := p.Compare(run.Last().Outcome); d.OK() {
			return d
		}
	}
	return nil
}

// maxMisses ends the trial of a run that does not replay.
const maxMisses = 24

// trial returns how the run differs from r, or else nil and the verdict.
func (j *judgement) trial(r *Reference, d *outcome.Diff, at int, span time.Duration) (*outcome.Diff, Verdict) {
	trial, p, right := d.NewTrial(), d.Pattern(), Verdict{Snapshot: j.run.Rests[at]}
	var misfits []*outcome.Diff
	for round, misses := 0, 0; misses < maxMisses+round/2 && j.err == nil; round++ {
		// They take turns to go first, or a counter of the process's would favour one.
		var own *outcome.Diff
		if round%2 == 0 {
			own = j.ownRound(r, p, span)
		}
		twin := j.replay(j.drawn(r, span), at)
		if round%2 == 1 {
			own = j.ownRound(r, p, span)
		}
		if twin == nil || own == nil {
			misses++
		} else if got := p.Compare(twin.Rests[at].Outcome); !got.OK() {
			misses++
			// With other records, it is another run: a count by the minute may fall into two.
			if _, only := got.Changes(); only && sameWrites(twin.Rests[at], right.Snapshot) {
				misfits = append(misfits, got)
			}
		} else if result := trial.Add(got, own); result != nil && result.Skewed() {
			return result, right
		} else if result != nil {
			return nil, right
		}
	}
	if len(misfits) > maxMisses/2 {
		changes, _ := misfits[0].Changes()
		right.Declare = []string{Ignore(outcome.Paths(changes)...)}
		right.Doubt = "a run fits those without faults, but seldom when it is made again: " + strings.Join(misfits[0].Lines("without faults"), "; ")
	}
	return nil, right
}

// mendsItself reports whether a run that was ended early, since it seemed to fit, goes on to be right.
func (j *judgement) mendsItself(r *Reference, at int) bool {
	whole := j.replay(j.Setting, -1)
	if whole == nil || len(whole.Rests) <= at+1 || sameWrites(whole.Last(), whole.Rests[at]) {
		return false
	}
	later := &judgement{Oracle: j.Oracle, run: whole, plan: j.plan, replays: true, tried: map[*Reference]bool{}}
	later.compare(r, len(whole.Rests)-1, false)
	return later.settled
}

// unlessOpaque leaves no verdict on a run in which the service reads a random value
// that cannot be taken apart, and then replaces it. The new one may be a count of the old, encrypted.
func (j *judgement) unlessOpaque(p *outcome.Pattern, at int) Verdict {
	right := Verdict{Snapshot: j.run.Rests[at]}
	holes := slices.DeleteFunc(p.Holes(), func(h outcome.Hole) bool { return !h.Opaque || h.Kind != outcome.State })
	if len(holes) == 0 {
		return right
	}
	first, second := j.replay(j.traced(0), at), j.replay(j.traced(0), at)
	if first == nil || second == nil {
		return right
	}
	for _, h := range holes {
		// What is there in both runs, such as a placeholder, is not random.
		usual := j.valuesAt(h.Path, slices.Concat(second.States, []outcome.Outcome{first.Rests[at].Outcome, j.Plain.Initial.Outcome})...)
		for value, field := range j.valuesAt(h.Path, first.States...) {
			_, kept := usual[value]
			if !kept && hasRead(first, field) {
				right.Doubt = h.Path + " is random and cannot be taken apart, and the service reads it and then replaces it, so a repeat or a loss may hide in it"
				right.Declare = []string{
					fmt.Sprintf("Decode: map[string]props.Decoder{%q: decrypt}, // with a function that opens it, if it holds anything", h.Path),
					Ignore(h.Path),
				}
				return right
			}
		}
	}
	return right
}

// countingRuns is how many runs in a row a number must grow in, to be a counter's.
const countingRuns = 12

// Counts reports whether the value at path grows from each run to the next, as one does that a variable outside Start keeps.
func (o *Oracle) Counts(path string) bool {
	last := math.Inf(-1)
	for range countingRuns {
		run := o.Again()
		if run == nil {
			return false
		}
		n := o.greatestAt(path, run.Last().Outcome)
		if n <= last {
			return false
		}
		last = n
	}
	return true
}

// greatestAt returns the greatest number at path, or 0.
func (o *Oracle) greatestAt(path string, state outcome.Outcome) (greatest float64) {
	for value := range o.valuesAt(path, state) {
		n, _ := strconv.ParseFloat(value, 64) // what is no number counts as zero
		greatest = max(greatest, n)
	}
	return greatest
}

// Accumulating returns the paths at which the service adds up how long its work
// took, and adds again for a repeat. Such a hole takes any number, so no run would show that.
func (o *Oracle) Accumulating() (paths []string, err error) {
	if err := o.deepen(o.Plain, o.Plain.span(o.Plain.Snapshot), beforeBlame); err != nil {
		return nil, err
	}
	p, err := o.Pattern(o.Plain)
	if err != nil {
		return nil, err
	}
	setting := o.Setting
	setting.Pace = 1
	for _, h := range p.Holes() {
		if h.Source != outcome.Pace || h.Kind != outcome.State {
			continue
		}
		var sums [2]float64
		for i := range sums {
			run, _ := o.serial(setting, host.Order{Choose: First, Twice: i == 1}) // a run that breaks is the search's to find
			if run == nil {
				return paths, nil
			}
			sums[i] = o.greatestAt(h.Path, run.Last().Outcome)
		}
		if sums[0] > 0 && sums[1] >= 1.99*sums[0] {
			paths = append(paths, h.Path)
		}
	}
	return paths, nil
}
