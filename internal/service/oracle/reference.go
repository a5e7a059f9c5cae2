package oracle

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/outcome"
)

// A Reference is a serial run, with the samples that show what in it is generated.
type Reference struct {
	*host.Run
	*host.Snapshot
	allowed host.Allowance
	// courses lists the serial runs that end as it does.
	courses []host.Course
	// exact is the digest of its outcome, and masked that under the oracle's mask when it had maskSize paths.
	exact, masked uint64
	maskSize      int

	samples []sample
	// depth says how hard it has been sampled, and spans for which delays.
	depth    depth
	spans    map[time.Duration]depth
	patterns map[time.Duration]*outcome.Pattern
	// shifts says that the service does the same when its sequences are moved.
	shifts bool
	// unstable says how it differs from itself when it is made again, if it does in more than values.
	unstable string
}

type sample struct {
	outcome.Sample
	// span is the one for which its clock was moved, or 0.
	span time.Duration
}

// A depth says how hard a reference has been sampled.
type depth uint8

const (
	unsampled depth = iota
	// usual is for every reference that a run is compared with.
	usual
	// beforeBlame also shows what follows the pace, and what changes seldom.
	beforeBlame
	// thorough is for a value that is known to be generated, and still does not fit.
	thorough
)

// Samples by depth: with nothing changed, on another clock, and on real time, where each takes seconds.
var (
	entropySamples = [...]int{usual: 2, beforeBlame: 8, thorough: 100}
	clockSamples   = [...]int{usual: 4, beforeBlame: 4, thorough: 24}
	realSamples    = [...]int{usual: 1, beforeBlame: 1, thorough: 2}
)

// far moves a run to another day, and changes every smaller part of the time too.
const far = 27*time.Hour + 37*time.Minute + 29*time.Second + 123456789

// maxSamples bounds those of a reference that is doubted again and again.
const maxSamples = 400

func (r *Reference) alsoFor(c host.Course) *Reference {
	if !slices.ContainsFunc(r.courses, c.UsesAsMuchAs) {
		r.courses = append(r.courses, c)
	}
	return r
}

func (r *Reference) excusedBy(a host.Allowance) bool { return slices.ContainsFunc(r.courses, a.Covers) }

// equalsOne reports whether s is equal to a reference that it may match. Where the
// state is random, a run that has written something else may be equal by chance.
func (o *Oracle) equalsOne(s *host.Snapshot) bool {
	r := o.exact[s.Digest()]
	return r != nil && r.excusedBy(s.Allowance) && (len(o.random) == 0 || sameWrites(r.Snapshot, s))
}

// span returns by how much r's start is moved either way, to be compared with s. It
// is five times what either lasted, so that [outcome.Trial] has room for the delay.
func (r *Reference) span(s *host.Snapshot) time.Duration {
	if !r.Virtual {
		return 0
	}
	span := 8 * time.Second
	for span/5 < max(r.Lasted, s.Lasted) && span < 1<<61 {
		span *= 2
	}
	return span
}

// Pattern returns that of r for a run that no fault has delayed.
func (o *Oracle) Pattern(r *Reference) (*outcome.Pattern, error) {
	return o.pattern(r, r.span(r.Snapshot))
}

func (o *Oracle) pattern(r *Reference, span time.Duration) (*outcome.Pattern, error) {
	if err := o.deepen(r, span, usual); err != nil {
		return nil, err
	}
	p, err := o.learn(r, span)
	if err == nil && o.probe(r, p) {
		p, err = o.learn(r, span)
	}
	if err != nil || r.depth >= beforeBlame {
		return p, err
	}
	// A few samples may agree by chance on what another reference has shown to be random.
	for path := range o.random {
		if !slices.ContainsFunc(p.Holes(), func(h outcome.Hole) bool { return h.Path == path && h.Source == outcome.Entropy }) {
			if err := o.deepen(r, span, beforeBlame); err != nil {
				return nil, err
			}
			return o.learn(r, span)
		}
	}
	return p, nil
}

// probes is how often a coin must fall alike, to be taken for none.
const probes = 20

// probe makes sure, once for each path, that what seems to follow the clock or a sequence
// is no random choice on which the first samples agreed. It reports whether r has gained a sample.
func (o *Oracle) probe(r *Reference, p *outcome.Pattern) (gained bool) {
	var paths []string
	for _, h := range p.Holes() {
		if h.Kind == outcome.State && (h.Source == outcome.Clock || h.Source == outcome.Sequences) && !o.probed[h.Path] && !o.random[h.Path] {
			paths, o.probed[h.Path] = append(paths, h.Path), true
		}
	}
	for n := 0; n < probes && len(paths) > 0; n++ {
		run, _ := o.again(r, o.Setting) // the next run reports an interruption
		left := slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
			return run != nil && !maps.Equal(o.valuesAt(path, run.Last().Outcome), o.valuesAt(path, r.Outcome))
		})
		if len(left) < len(paths) {
			gained = o.take(r, run, outcome.Entropy, 0) || gained
		}
		paths = left
	}
	return gained
}

func (o *Oracle) learn(r *Reference, span time.Duration) (*outcome.Pattern, error) {
	if p := r.patterns[span]; p != nil {
		return p, nil
	}
	var samples []outcome.Sample
	for _, s := range r.samples {
		if s.span == 0 || s.span == span {
			samples = append(samples, s.Sample)
		}
	}
	p, err := outcome.Learn(r.Outcome, samples, &o.host.Rules)
	if err != nil {
		return nil, err
	}
	r.patterns[span] = p
	o.mask.Add(p)
	for _, h := range p.Holes() {
		if h.Kind == outcome.State && h.Source == outcome.Entropy {
			o.random[h.Path] = true
		}
	}
	return p, nil
}

// deepen takes the samples that r still lacks for that depth.
func (o *Oracle) deepen(r *Reference, span time.Duration, to depth) (err error) {
	if r.spans == nil {
		r.spans, r.patterns = map[time.Duration]depth{}, map[time.Duration]*outcome.Pattern{}
	}
	take := func(source outcome.Source, span time.Duration, change func(*host.Setting)) (ok bool) {
		if err == nil {
			ok, err = o.sample(r, source, span, change)
		}
		return ok
	}
	later := func(d time.Duration) func(*host.Setting) { return func(s *host.Setting) { s.Start = s.Start.Add(d) } }
	for ; r.depth < to && !r.Virtual; r.depth++ {
		for range realSamples[r.depth+1] {
			take(outcome.Unknown, 0, later(0))
		}
	}
	for ; r.depth < to; r.depth++ {
		for range entropySamples[r.depth+1] {
			take(outcome.Entropy, 0, later(0))
		}
		switch r.depth + 1 {
		case usual:
			r.shifts = take(outcome.Sequences, 0, func(s *host.Setting) { s.Shifted = true })
		case beforeBlame:
			// Slow calls may take the run so far that only a far start tells its times from its durations.
			paces := host.Paces
			if !take(outcome.Far, 0, later(far)) {
				paces /= 2
			}
			for pace := range paces {
				take(outcome.Pace, 0, func(s *host.Setting) { s.Pace = pace + 1 })
			}
		}
	}
	for ; r.Virtual && r.spans[span] < to; r.spans[span]++ {
		for i := range clockSamples[r.spans[span]+1] {
			offset := o.within(span)
			if i < 2 && r.spans[span] == unsampled { // a run may read the clock as much sooner, or later
				offset = span * time.Duration(2*i-1)
			}
			take(outcome.Clock, span, later(offset))
		}
	}
	return err
}

// within returns a random offset of up to span either way.
func (o *Oracle) within(span time.Duration) time.Duration {
	return time.Duration(o.rng.Int64N(2*int64(span))) - span
}

// again makes r's run once more. It returns none if the service then does anything else.
func (o *Oracle) again(r *Reference, s host.Setting) (*host.Run, error) {
	run, _ := o.serial(s, host.Order{Allowed: r.allowed, Choose: repeat(r.Course.Choices)})
	if err := o.host.Interrupted(); err != nil {
		return nil, err
	}
	return run, nil
}

// Again makes the run in the order of the input once more. It may return nil.
func (o *Oracle) Again() *host.Run {
	run, _ := o.again(o.Plain, o.Setting) // a run that is cut short shows nothing
	return run
}

// sample makes r's run again with one source changed, and reports whether that is
// a sample. It is none if the service does something else then, since a value that
// differs may be its answer to the change, and has to go on being compared.
func (o *Oracle) sample(r *Reference, source outcome.Source, span time.Duration, change func(*host.Setting)) (bool, error) {
	s := o.Setting
	change(&s)
	run, err := o.again(r, s)
	return run != nil && o.take(r, run, source, span), err
}

// refresh takes one more sample if r no longer fits its own pattern, as when a
// counter of the process's, or the real clock, has moved on since.
func (o *Oracle) refresh(r *Reference, p *outcome.Pattern) error {
	source := outcome.Entropy
	if !r.Virtual {
		source = outcome.Unknown
	}
	run, err := o.again(r, o.Setting)
	if run != nil && !p.Compare(run.Last().Outcome).OK() {
		o.take(r, run, source, 0)
	}
	return err
}

func (o *Oracle) take(r *Reference, run *host.Run, source outcome.Source, span time.Duration) bool {
	twin, unchanged := run.Last(), source == outcome.Entropy || source == outcome.Unknown
	if alike := outcome.Alike(r.Outcome, twin.Outcome) && Outputs(run) == Outputs(r.Run); !alike && unchanged {
		r.unstable = instability(r, run, &o.host.Rules)
		return false
	} else if !alike || !unchanged && !sameWrites(r.Snapshot, twin) || len(r.samples) == maxSamples {
		return false
	}
	r.samples = append(r.samples, sample{outcome.Sample{Outcome: twin.Outcome, Source: source}, span})
	maps.DeleteFunc(r.patterns, func(of time.Duration, _ *outcome.Pattern) bool { return span == 0 || of == span })
	return true
}

// StateOutsideStart is the advice for a service that does less from one run to the next.
const StateOutsideStart = "if the service keeps state in a variable outside Start, create it in Start, as a restart would"

func instability(r *Reference, again *host.Run, rules *outcome.Rules) string {
	advice, how := "leave that out with Ignore", "the service does more or less"
	if Outputs(again) < Outputs(r.Run) {
		advice = StateOutsideStart
	}
	if p, err := outcome.Learn(r.Outcome, nil, rules); err == nil {
		d := p.Compare(again.Last().Outcome)
		// What is only there, or not there, says more than a value that may be generated.
		if lines := d.Lines("the other time"); len(lines) > 0 {
			how = lines[len(lines)-1]
		}
	}
	return fmt.Sprintf("two runs without faults end differently, so there is nothing to compare with: %s; %s", how, advice)
}

// Outputs counts the units of a run that had an effect, and what it sent.
func Outputs(run *host.Run) int {
	n := len(run.Sent)
	for _, u := range run.Units {
		if u.Acted() {
			n++
		}
	}
	return n
}

// sameWrites reports whether two runs have changed what is observed by the same writes.
func sameWrites(a, b *host.Snapshot) bool {
	observed := func(s *host.Snapshot) map[string]int {
		records := map[string]int{}
		for text, w := range s.Writes {
			if w.Observed {
				records[text] = w.Records
			}
		}
		return records
	}
	return maps.Equal(observed(a), observed(b))
}
