package service

import (
	"fmt"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/service/diagnose"
	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/oracle"
	"github.com/ackward-dev/ackward/internal/service/outcome"
	"github.com/ackward-dev/ackward/model"
)

// A declaration is a line of Go for the user to add, and what it does to the check.
type declaration struct {
	line  string
	apply func(*host.Spec)
}

func quietLine(d time.Duration) string {
	return fmt.Sprintf("Quiet: %d * time.Minute, // if work may wait so long", (d+time.Minute-1)/time.Minute)
}

// Declarations returns the lines of Go that would settle a violation. Each that is
// not a seam's has been tried: with it, the schedule no longer fails, and the check is still one that could.
func (s *System) Declarations(f *search.Failure[host.Case]) (lines []string) {
	w, ok := f.Cause.(*wrong)
	if !ok || w.run == nil || f.Input.Eve.IsSet() {
		return nil
	}
	if d := w.verdict.Diff; w.Cause == finding.CallsSwapped {
		return []string{d.Early.Origin.(*host.Sent).Effect.AllowReordering}
	}
	if d := w.verdict.Diff; w.Cause == finding.CalledTwice && len(d.Repeated) > 0 {
		if s, ok := d.Repeated[0].Origin.(*host.Sent); ok && s.Effect.Key == "" && s.Effect.TrustKey != "" {
			return []string{s.Effect.TrustKey}
		}
	}
	if !f.Replays {
		return nil
	}
	r := s.borrow(host.Simulated)
	defer r.Close()
	for _, choices := range r.candidates(w) {
		if at := slices.IndexFunc(choices, func(together []declaration) bool { return r.settles(f, together) }); at >= 0 {
			for _, d := range choices[at] {
				if !slices.Contains(lines, d.line) {
					lines = append(lines, d.line)
				}
			}
		}
	}
	if spec := &s.spec; lines == nil && w.verdict.Diff != nil && (spec.Always != nil || spec.Finally != nil) && !spec.InvariantsOnly {
		only := declaration{"InvariantsOnly: true, // if every outcome that keeps the invariants is right", func(s *host.Spec) { s.InvariantsOnly = true }}
		if r.settles(f, []declaration{only}) {
			lines = append(lines, only.line)
		}
	}
	return lines
}

// candidates returns the declarations that fit a violation. Of each list the first
// that settles it is wanted, and that may be several which only work together.
func (r *runner) candidates(w *wrong) (all [][][]declaration) {
	s := r.System
	one := func(line string, apply func(*host.Spec)) { all = append(all, [][]declaration{{{line, apply}}}) }
	add := func(list *[]string, names ...string) { *list = slices.Concat(*list, names) }
	if w.Cause == finding.NeedsOperator {
		var waits [][]declaration
		for _, minutes := range []time.Duration{2, 5, 10, 15, 30, 60, 120} {
			if quiet := minutes * time.Minute; quiet > s.spec.Quiet {
				waits = append(waits, []declaration{{quietLine(quiet), func(s *host.Spec) { s.Quiet = quiet }}})
			}
		}
		return append(all, waits)
	}
	var alerts []declaration
	var receivers []string
	j, err := r.judgeOf(w.run.Case)
	if err != nil || j.Plain == nil {
		return nil
	}
	plain, err := j.Pattern(j.Plain)
	if err != nil {
		return nil
	}
	d, serial := w.verdict.Diff, w.verdict.Reference
	isWork := func(sent *outcome.Record) bool {
		return doesLike(serial, d.Pattern(), sent) || doesLike(j.Plain, plain, sent)
	}
	for _, r := range d.Extra {
		name := r.Name
		if r.Kind == outcome.State || r.Kind == outcome.DeadLetter {
			continue
		} else if r.Kind != outcome.Message {
			name = r.Origin.(*host.Sent).Effect.Receiver
		}
		switch {
		case slices.ContainsFunc(serial.Sent, func(s *host.Sent) bool { return s.Record.Name == r.Name }):
			if w.Cause == finding.PublishedTwice && r.Kind == outcome.Message {
				one(fmt.Sprintf("Repeatable: []string{%q}, // if a repeat under a new id does no harm there", name), func(s *host.Spec) { add(&s.Repeatable, name) })
			}
		case isWork(r): // and so no alert
		case !slices.Contains(receivers, name):
			if receivers = append(receivers, name); r.Kind == outcome.Message && s.spec.Queue.DeadLetterTopic == "" {
				one(fmt.Sprintf("Broker: props.Queue{DeadLetterTopic: %q}, // if an operator sends its messages back", name), func(s *host.Spec) { s.Queue.DeadLetterTopic = name })
			}
		}
	}
	if receivers != nil {
		alerts = []declaration{{fmt.Sprintf("Alerts: %#v, // if more alerts there do no harm", receivers), func(s *host.Spec) { add(&s.Alerts, receivers...) }}}
		all = append(all, [][]declaration{alerts})
	}
	for _, step := range w.run.FailedSteps {
		if kind := w.Cause.Kind(); kind != model.DuplicateEffect && kind != model.OutOfOrder && !slices.Contains(s.spec.MayFail, step) {
			mayFail := declaration{fmt.Sprintf("MayFail: []string{%q}, // if it is right to end as above when that step fails", step), func(s *host.Spec) { add(&s.MayFail, step) }}
			all = append(all, [][]declaration{{mayFail}, append([]declaration{mayFail}, alerts...)})
		}
	}
	if len(w.verdict.Snapshot.Allowance.Tries) > 0 && !s.spec.CallersRetry {
		one("CallersRetry: true, // if a request that fails is always sent again", func(s *host.Spec) { s.CallersRetry = true })
	}
	if changes, only := d.Changes(); only && w.Cause.Kind() != model.OutOfOrder && diagnose.MayBeBookkeeping(w.verdict, &s.spec.Rules, j.states(w.run.Case)) {
		paths := outcome.Paths(changes)
		one(oracle.Ignore(paths...), func(s *host.Spec) { add(&s.Ignore, paths...) })
	}
	if paths := d.Pattern().IDPaths(false); len(paths) > 0 && d.Unlinked { // an id may be the attempt's own, or the worker's
		var each [][]declaration
		sets := slices.Collect(slices.Chunk(paths, 1))
		if len(paths) > 1 {
			sets = append(sets, paths)
		}
		for _, some := range sets {
			each = append(each, []declaration{{oracle.Ignore(some...), func(s *host.Spec) { add(&s.Ignore, some...) }}})
		}
		all = append(all, each)
	}
	return all
}

// doesLike reports whether a serial run, whose pattern is p, sends anything to the
// topic or receiver of sent, or makes a call with its arguments.
func doesLike(serial *oracle.Reference, p *outcome.Pattern, sent *outcome.Record) bool {
	receiver := sent.Origin.(*host.Sent).Effect.Receiver
	if slices.ContainsFunc(serial.Sent, func(s *host.Sent) bool {
		return s.Record.Name == sent.Name || receiver != "" && s.Effect.Receiver == receiver
	}) {
		return true
	}
	return sent.Kind != outcome.Message && diagnose.WithArgumentsOf(p, serial.Outcome, sent) != nil
}

// states returns those through which the plainest run of c passes, from first to last.
func (j *judge) states(c host.Case) []outcome.Outcome {
	traced := j.Setting
	traced.Traced = true
	run := j.host.Serial(c, traced, host.Order{Choose: oracle.First})
	if run.Last() == nil {
		return nil
	}
	return slices.Concat([]outcome.Outcome{run.Initial.Outcome}, run.States, []outcome.Outcome{run.Last().Outcome})
}

// settles reports whether the failure's schedule passes with these declarations.
func (r *runner) settles(f *search.Failure[host.Case], declarations []declaration) bool {
	s := &System{t: r.t, spec: r.spec, Options: r.Options}
	for _, d := range declarations {
		d.apply(&s.spec)
	}
	s.Scripted = true
	other := newRunner(s, r.host.With(&s.spec))
	if other.preflight() != nil {
		return false
	}
	c := f.Input
	c.Retries = c.Retries || s.spec.CallersRetry
	out, err := other.run(c, engine.Plan{Moves: f.Moves})
	return err == nil && r.host.Interrupted() == nil && out.Result.Verdict != model.Violated
}
