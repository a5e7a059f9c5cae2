package oracle

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/outcome"
)

// A rewrite is the question whether a run may write its generated values more often
// than its reference does, or in another order. It may if the last write alone decides them.
type rewrite struct {
	*judgement
	r  *Reference
	at int
	// got and want are the run and its reference, traced.
	got, want *host.Run
}

// An answer is what the experiments on one hole have shown.
type answer uint8

const (
	harmless answer = iota
	unclear
	harmful
)

// rewrites tests the holes of a run that has written more than r, or out of turn.
// It returns the path at which that has done harm, or else the verdict.
func (j *judgement) rewrites(r *Reference, p *outcome.Pattern, at int, late bool) (wrong string, right Verdict) {
	right.Snapshot = j.run.Rests[at]
	holes := slices.DeleteFunc(p.Holes(), func(h outcome.Hole) bool {
		return h.Kind != outcome.State || h.Source != outcome.Clock && h.Source != outcome.Entropy
	})
	if len(holes) == 0 {
		return "", right
	}
	w := rewrite{judgement: j, r: r, at: at}
	if w.got, w.want = w.suspect(0), w.own(0); w.got == nil || w.want == nil {
		return "", right
	}
	for _, h := range holes {
		random := slices.ContainsFunc(holes, func(other outcome.Hole) bool { return other.Path == h.Path && other.Source == outcome.Entropy })
		changes := j.changesAt(h.Path, w.got)
		stale := late && slices.ContainsFunc(changes, func(c *change) bool { return c.stale(w.got, changes) })
		a, why := harmless, " is generated, and a repeat writes it again with what may depend on its earlier value"
		switch {
		case stale && (h.Opaque || !random && w.byClock(h.Path, changes) != harmless):
			a, why = unclear, " is generated, and an earlier item of a key overwrites it after a later one, so a stale value may hide in it"
		case !random && len(changes) > len(j.changesAt(h.Path, w.want)) && w.mayRead(h.Path):
			a = w.byClock(h.Path, changes)
		case h.Source == outcome.Entropy && w.tallyDiffers(h.Path):
			a = harmful
		case h.Source == outcome.Entropy && h.Numeric && w.mayRead(h.Path):
			a = w.byChance(h.Path)
		}
		if a == harmful {
			return h.Path, right
		}
		if a == unclear {
			right.Doubt, right.Declare = h.Path+why, []string{Ignore(h.Path)}
		}
	}
	return "", right
}

func (j *judgement) traced(later time.Duration) host.Setting {
	s := j.Setting
	s.Traced, s.Start = true, s.Start.Add(later)
	return s
}

// suspect and own make the run and its reference again, traced and that much later. They may return nil.
func (w rewrite) suspect(later time.Duration) *host.Run { return w.replay(w.traced(later), w.at) }

func (w rewrite) own(later time.Duration) *host.Run {
	run, err := w.again(w.r, w.traced(later))
	w.err = cmp.Or(w.err, err)
	return run
}

// mayRead reports whether the value at path can have gone into a write: one names its
// field a second time, or the service reads it, or reads anything that is generated.
func (w rewrite) mayRead(path string) bool {
	for _, f := range w.valuesAt(path, w.got.States...) {
		word := `\b` + regexp.QuoteMeta(f.Name) + `\b`
		twice, err := regexp.Compile(`(?is)` + word + `.*` + word)
		if hasRead(w.got, f) || err == nil && slices.ContainsFunc(slices.Collect(maps.Keys(w.got.Last().Writes)), twice.MatchString) {
			return true
		}
	}
	// A driver may give a value in another form than a record has it.
	twin := w.suspect(w.r.span(w.got.Last()))
	return twin != nil && !slices.EqualFunc(twin.Answers, w.got.Answers, bytes.Equal)
}

func hasRead(run *host.Run, f outcome.Field) bool {
	return run.HasShared || slices.ContainsFunc(run.Answers, func(read []byte) bool { return bytes.Contains(read, []byte(f.Value)) })
}

// maxAlignments bounds the runs of a reference in which a value is looked for.
const maxAlignments = 128

// byClock judges values that follow the clock alone. One that owes nothing to an earlier
// value is also the reference's, when that is moved so as to read the clock when the run did.
func (w rewrite) byClock(path string, changes []*change) answer {
	var open, given []string
	final := w.valuesAt(path, w.got.Last().Outcome)
	for _, c := range changes {
		if _, stays := final[c.value]; stays && c.over != nil {
			open = append(open, c.value)
		}
	}
	tried := map[time.Duration]bool{}
	for _, got := range slices.Backward(w.got.CallTimes) {
		for _, want := range slices.Backward(w.want.CallTimes) {
			if len(open) == 0 || tried[got-want] {
				continue
			}
			if tried[got-want] = true; len(tried) > maxAlignments {
				return unclear
			}
			if run := w.own(got - want); run != nil {
				given = slices.AppendSeq(given, maps.Keys(w.valuesAt(path, run.Last().Outcome)))
				open = slices.DeleteFunc(open, func(value string) bool { return slices.Contains(given, value) })
			}
		}
	}
	switch {
	case len(open) == 0:
		return harmless
	case len(given) > 0 && rank(slices.MaxFunc(open, rank), slices.MaxFunc(given, rank)) > 0:
		return harmful
	}
	return unclear // it may be made of two readings of the clock
}

var number = regexp.MustCompile(`-?\d+(\.\d+)?`)

// differingNumbers returns the first numbers in which two texts differ, if they have as many.
func differingNumbers(a, b string) (x, y float64, ok bool) {
	as, bs := number.FindAllString(a, -1), number.FindAllString(b, -1)
	for i := 0; i < len(as) && len(as) == len(bs) && x == y; i++ {
		x, _ = strconv.ParseFloat(as[i], 64) // one that is too large counts as infinite
		y, _ = strconv.ParseFloat(bs[i], 64)
	}
	return x, y, x != y
}

func rank(a, b string) int {
	x, errA := strconv.ParseFloat(a, 64)
	y, errB := strconv.ParseFloat(b, 64)
	if errA != nil || errB != nil {
		return cmp.Compare(a, b)
	}
	return cmp.Compare(x, y)
}

// tallyDiffers reports whether chance only decides which record has which value at path,
// as when one of several vouchers is claimed, and the run never has the same values.
func (w rewrite) tallyDiffers(path string) bool {
	tally := func(run *host.Run) map[string]int {
		counts := map[string]int{}
		for value := range w.leavesAt(path, run.Last().Outcome) {
			counts[value]++
		}
		return counts
	}
	usual := tally(w.r.Run)
	for n := range probes {
		// Values that follow the clock too would differ for the run's delay alone.
		later := w.r.span(w.got.Last()) * time.Duration(n%2*2-1)
		if want := w.own(later); want == nil || !maps.Equal(tally(want), usual) {
			return false
		}
		if got := w.suspect(0); got == nil || maps.Equal(tally(got), usual) {
			return false
		}
	}
	return true
}

// A step is the last rewrite of a number in one replay.
type step struct {
	from, to float64
	value    string
	// changes counts all in that replay.
	changes int
}

// How many steps by one amount raise a doubt, convict, and end the experiment, and how many others end it.
const fewSteps, enoughSteps, manySteps, maxSteps = 3, 8, 16, 128

// byChance judges a random number by the replays in which it changes more often than it
// ever does in the reference. A number that is drawn afresh does not follow the one before.
func (w rewrite) byChance(path string) answer {
	var steps []step
	usual, most, coarse := map[string]bool{}, 0, false
	for _, s := range w.r.samples {
		for value := range w.leavesAt(path, s.Outcome) {
			usual[value] = true
		}
	}
	// A number that takes few values may change only now and then.
	for round := 0; round < 2*maxSteps && (round < enoughSteps || coarse || len(steps) > 0) && w.err == nil; round++ {
		got, want := w.suspect(0), w.own(0)
		if got == nil || want == nil {
			continue
		}
		own, changes := w.changesAt(path, want), w.changesAt(path, got)
		coarse = coarse || !slices.ContainsFunc(own, func(c *change) bool { return !usual[c.value] })
		for _, c := range own {
			usual[c.value] = true
		}
		if c := lastRewrite(changes); c != nil {
			if from, to, ok := differingNumbers(c.over.value, c.value); ok {
				steps = append(steps, step{from, to, c.value, len(changes)})
			}
		}
		most = max(most, len(own))
		if steps = slices.DeleteFunc(steps, func(s step) bool { return s.changes <= most }); len(steps) >= maxSteps || len(steps) >= manySteps && even(steps) {
			break
		}
	}
	n := len(steps)
	switch {
	case n < fewSteps:
		return harmless
	case n >= enoughSteps && steps[0].from < steps[n-1].from && slices.IsSortedFunc(steps, func(a, b step) int { return cmp.Compare(a.from, b.from) }):
		return harmless // both come from a counter that outlives the runs
	case even(steps) && slices.ContainsFunc(steps, func(s step) bool { return !usual[s.value] }):
		if n >= enoughSteps {
			return harmful
		}
		return unclear
	case correlation(steps)*math.Sqrt(float64(n)) > 5: // by chance, less than once in a million
		return unclear
	}
	return harmless
}

// even reports whether all steps are by one amount.
func even(steps []step) bool {
	by := steps[0].to - steps[0].from
	return !slices.ContainsFunc(steps, func(s step) bool { return math.Abs(s.to-s.from-by) > math.Abs(by)/1e6 })
}

// correlation is Pearson's, of where the steps begin and end. It is NaN if either is constant.
func correlation(steps []step) float64 {
	var x, y, xx, yy, xy float64
	for _, s := range steps {
		a, b := s.from-steps[0].from, s.to-steps[0].to
		x, y, xx, yy, xy = x+a, y+b, xx+a*a, yy+b*b, xy+a*b
	}
	n := float64(len(steps))
	return (n*xy - x*y) / math.Sqrt((n*xx-x*x)*(n*yy-y*y))
}
