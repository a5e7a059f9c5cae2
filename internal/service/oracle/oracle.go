package oracle

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/outcome"
)

// An Oracle is for one case on one host. It is not safe for concurrent use.
type Oracle struct {
	host *host.Host
	c    host.Case
	// Setting is how every run of the case is to be made.
	Setting host.Setting
	// Plain is the reference in the order of the input. If it is nil, the service
	// breaks a guarantee in that run, as Broken says.
	Plain  *Reference
	Broken *finding.Finding
	// TimingMatters says how the outcome depends on when the background runs, if it does.
	TimingMatters string

	references []*Reference
	exact      map[uint64]*Reference
	// mask holds the holes of all patterns so far.
	mask     outcome.Mask
	hinted   map[string]*Reference
	explored map[string]*exploration
	// confirmed holds the ways to differ from a reference whose runs have been made again.
	confirmed map[string]bool
	// tested holds those that have not been found wrong, with or without a doubt.
	tested map[string]bool
	// convicted holds the result of each trial that a schedule has failed, so that it fails again.
	convicted map[string]*outcome.Diff
	// rewritten holds the verdict on each way to write generated values again.
	rewritten map[string]Verdict
	// random holds the paths at which some pattern's state follows entropy, and probed those that were tested for it.
	random, probed map[string]bool
	rng            *rand.Rand
}

// New returns the oracle of c, for runs that begin at start. heartbeat may be nil.
func New(h *host.Host, c host.Case, start time.Time, heartbeat func(*outcome.Record) bool) (*Oracle, error) {
	if c.Eve.IsSet() {
		start = c.Eve.Midnight.Add(-c.Eve.Lead)
	}
	know := &host.Knowledge{Heartbeat: heartbeat}
	for {
		o := &Oracle{
			host: h, c: c, Setting: host.Setting{Knowledge: know, Start: start}, rng: rand.New(rand.NewPCG(1, 2)),
			exact: map[uint64]*Reference{}, mask: outcome.Mask{}, hinted: map[string]*Reference{},
			explored: map[string]*exploration{}, confirmed: map[string]bool{}, convicted: map[string]*outcome.Diff{},
			rewritten: map[string]Verdict{}, random: map[string]bool{}, probed: map[string]bool{}, tested: map[string]bool{},
		}
		again, err := o.begin()
		if broken, ok := errors.AsType[brokenReference](err); ok {
			o.Plain, o.Broken = nil, broken.Finding
		} else if err != nil {
			return nil, err
		}
		if !again {
			return o, nil
		}
	}
}

// begin makes the first reference. It reports whether that has shown something
// which changes how calls are recorded, so that it must be made again.
func (o *Oracle) begin() (again bool, err error) {
	know := o.Setting.Knowledge
	if o.Plain, err = o.add(host.Allowance{}, First); err != nil {
		return false, err
	}
	know.Usual = o.Plain.Sent
	p, err := o.Pattern(o.Plain)
	if err == nil && o.Plain.unstable != "" {
		err = errors.New(o.Plain.unstable)
	}
	if err != nil {
		return false, err
	}
	if know.Generated == nil {
		know.Generated, know.Versioned = maps.Clone(o.mask), versioned(o.Plain.Sent)
		signed := func(h outcome.Hole) bool { return h.Kind == outcome.Overwrite && host.InQuery(h.Path) }
		if len(know.Versioned) > 0 || slices.ContainsFunc(p.Holes(), signed) {
			return true, nil
		}
	}
	if f := o.findSwallowed(p); f != nil {
		return false, brokenReference{f}
	}
	return false, nil
}

// versioned returns the names of the calls whose conditions come with the event. A
// condition that never changes comes from a fresh look, which a stale call passes too.
func versioned(sent []*host.Sent) map[string]bool {
	names := map[string]bool{}
	for _, a := range sent {
		for _, b := range sent {
			if a.Effect.Condition != "" && a.Effect.Replaces == b.Effect.Replaces && a.Effect.Condition != b.Effect.Condition {
				names[a.Record.Name], names[b.Record.Name] = true, true
			}
		}
	}
	return names
}

// A brokenReference is a serial run that broke a guarantee by itself.
type brokenReference struct{ *finding.Finding }

func (b brokenReference) Error() string { return b.Text }

// serial makes one serial run. It returns none if that stands for no run without faults.
func (o *Oracle) serial(s host.Setting, order host.Order) (*host.Run, error) {
	run := o.host.Serial(o.c, s, order)
	switch {
	case run.Mistake != nil:
		return nil, run.Mistake
	case run.Course.Void:
		return nil, nil
	case run.Finding != nil:
		return nil, brokenReference{run.Finding}
	case run.Trace.Err != nil:
		return nil, fmt.Errorf("in a run without faults, %w", run.Trace.Err)
	}
	run.Trace = nil
	return run, nil
}

// order makes a reference, which it does not add to the oracle's.
func (o *Oracle) order(allowed host.Allowance, choose host.Chooser) (*Reference, error) {
	run, err := o.serial(o.Setting, host.Order{Allowed: allowed, Choose: choose})
	if run == nil {
		return nil, err
	}
	return &Reference{Run: run, Snapshot: run.Last(), allowed: allowed, courses: []host.Course{run.Course}, exact: run.Last().Digest()}, nil
}

// add makes a serial run a reference, and returns it.
//
// Background work may see several units' results at once, and a relay that sends
// them in the wrong order would have that blessed. So the run is held against
// one in which the background finishes after each unit, and gives way to it if
// a key's messages or calls have changed places, or the latest is missing or overwritten.
// That run also shows for which key the background makes each call.
func (o *Oracle) add(allowed host.Allowance, choose host.Chooser) (*Reference, error) {
	r, err := o.order(allowed, choose)
	if r == nil {
		return nil, err
	}
	know := o.Setting.Knowledge
	know.Paced = know.Paced || o.host.Own == nil && (r.Background || r.OwnLoop)
	if !know.Paced || len(r.Units) < 2 || o.exact[r.exact] != nil {
		return o.keep(r), nil
	}
	stepwise, err := o.order(allowed, unhurried(o.hintOf(r.Run, (*host.Unit).At, true).chooser()))
	if _, broken := errors.AsType[brokenReference](err); broken || err == nil && stepwise == nil {
		return o.keep(r), nil
	} else if err != nil {
		return nil, err
	}
	if stepwise.exact == r.exact {
		p, err := outcome.Learn(stepwise.Outcome, nil, &o.host.Rules)
		if err != nil {
			return nil, err
		}
		p.Compare(r.Outcome).ShareStreams()
		return o.keep(r), nil
	}
	stepwise = o.keep(stepwise)
	p, err := o.pattern(stepwise, stepwise.span(r.Snapshot))
	if err != nil {
		return nil, err
	}
	d := p.Compare(r.Outcome)
	switch d.ShareStreams(); {
	case d.Stale != nil || d.Early != nil || dropsLatest(d, stepwise.Outcome):
		return stepwise, nil
	case !d.OK() && o.Plain == nil:
		o.TimingMatters = d.Lines("if it runs after each item")[0]
	}
	return o.keep(r), nil
}

// dropsLatest reports whether a run lacks only some messages or calls, among them
// the latest of its key. Work that sums up or merges items never drops that.
func dropsLatest(d *outcome.Diff, whole outcome.Outcome) bool {
	later := map[[2]string]bool{}
	for i := range slices.Backward(whole) {
		r := &whole[i]
		if r.Kind != outcome.Message && r.Kind != outcome.Call || r.Repeatable {
			continue
		}
		stream := [2]string{r.Name, r.Origin.(*host.Sent).Message.Key}
		if len(d.Extra) == 0 && !later[stream] && slices.Contains(d.Missing, r) && d.IsUnique(r) {
			return true
		}
		later[stream] = true
	}
	return false
}

// keep adds r to the references, or returns the one that is equal to it.
func (o *Oracle) keep(r *Reference) *Reference {
	if same := o.exact[r.exact]; same != nil {
		return same.alsoFor(r.Course)
	}
	o.references, o.exact[r.exact] = append(o.references, r), r
	return r
}

// try is add for an order in which the service may break. That blesses nothing,
// and the search will come upon it.
func (o *Oracle) try(allowed host.Allowance, choose host.Chooser) (*Reference, error) {
	r, err := o.add(allowed, choose)
	if _, broken := errors.AsType[brokenReference](err); broken {
		err = nil
	}
	return r, err
}

// Holes returns those of the references so far.
func (o *Oracle) Holes() (holes []outcome.Hole) {
	for _, r := range o.references {
		for _, p := range r.patterns {
			holes = append(holes, p.Holes()...)
		}
	}
	return holes
}
