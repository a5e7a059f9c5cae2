// Package diagnose says in what way a run is wrong, and tells its story. That it
// is wrong has been settled; a rule here that misjudges costs only the right word.
package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/oracle"
	"github.com/ackward-dev/ackward/internal/service/outcome"
	"github.com/ackward-dev/ackward/internal/service/queue"
)

type diagnosis struct {
	*outcome.Diff
	run, serial *host.Run
	got, want   *host.Snapshot
}

// Of returns the finding for a run that the oracle has judged wrong. At midnight it
// returns nil unless work was done twice, since much else may rightly depend on the date.
func Of(run *host.Run, v oracle.Verdict) *finding.Finding {
	d := diagnosis{v.Diff, run, v.Reference.Run, v.Snapshot, v.Reference.Snapshot}
	var f *finding.Finding
	for _, rule := range []func() *finding.Finding{
		d.deadLetters, d.appliedTwice, d.sentTwice, d.overtaken, d.landedLate, d.actedAfterAll,
		d.givenUp, d.sentTooMuch, d.sentTooLittle, d.swapped, d.notApplied, d.mismatch,
	} {
		if f = rule(); f != nil {
			break
		}
	}
	if len(d.Extra)+len(d.Missing) > 0 || f.Cause != finding.MessagesSwapped {
		f.Text += "\n" + strings.Join(d.Lines(d.otherwise()), "\n")
	}
	if f.Cause == finding.CalledTwice {
		f.Text += "\nan effect outside the database happens once only if its receiver honours an idempotency key"
	}
	if !run.Eve.IsSet() {
		return f
	}
	if !d.repeats() || f.Cause.Kind() != finding.RepeatedPastMidnight.Kind() {
		return nil
	}
	f.Cause, f.Text = finding.RepeatedPastMidnight, f.Text+"\nthis happens only if the repeat comes on another day or in another hour"
	return f
}

// otherwise names the serial run, in which a step may have failed for good.
func (d diagnosis) otherwise() string {
	if steps := d.serial.FailedSteps; len(steps) > 0 {
		return "when only " + strings.Join(steps, " or ") + " fails"
	}
	return "without faults"
}

func firstOf(records []*outcome.Record, kinds ...outcome.Kind) *outcome.Record {
	if at := slices.IndexFunc(records, func(r *outcome.Record) bool { return slices.Contains(kinds, r.Kind) }); at >= 0 {
		return records[at]
	}
	return nil
}

func (d diagnosis) own(serial *host.Unit) *host.Unit {
	return oracle.Counterpart(serial, d.serial, d.run)
}

func (d diagnosis) unit(fits func(*host.Unit) bool) *host.Unit {
	if at := slices.IndexFunc(d.run.Units, fits); at >= 0 {
		return d.run.Units[at]
	}
	return nil
}

// wroteMore compares the writes for u, and for its repeats, with those in the serial run.
func (d diagnosis) wroteMore(u *host.Unit) int {
	twin := oracle.Counterpart(u, d.run, d.serial)
	if twin == nil {
		return 0
	}
	sum := func(run *host.Run, of *host.Unit) (n int) {
		for _, other := range run.Units {
			if other.Identity() == of.Identity() {
				n += other.Wrote
			}
		}
		return n
	}
	return sum(d.run, u) - sum(d.serial, twin)
}

// cameAgain reports whether u was delivered or published more than once.
func (d diagnosis) cameAgain(u *host.Unit) bool {
	return u.Turns > 1 || d.unit(func(other *host.Unit) bool { return other != u && other.Identity() == u.Identity() }) != nil
}

// touches reports whether a write is to state that differs.
func (d diagnosis) touches(w host.Written) bool {
	return slices.ContainsFunc(slices.Concat(d.Extra, d.Missing), func(r *outcome.Record) bool { return r.Kind == outcome.State && host.Mentions(r.Name, w.Names) })
}

// surplus reports whether the run has made more writes than the serial one to the
// state that differs, or fewer. If the background made more, by names its actor.
func (d diagnosis) surplus() (more, fewer bool, by string) {
	for text, want := range d.want.Writes {
		if got := d.got.Writes[text]; d.touches(want) {
			more, fewer = more || got.Times > want.Times, fewer || got.Times < want.Times
			if got.Times > want.Times && got.InBackground > want.InBackground && want.InBackground > 0 {
				by = max(by, got.By)
			}
		}
	}
	return more, fewer, by
}

func (d diagnosis) deadLetters() *finding.Finding {
	if r := firstOf(d.Extra, outcome.DeadLetter); r != nil {
		u, cause := sentOf(r).By, ""
		if u.LastErr != nil {
			cause = "\nits last error: " + u.LastErr.Error()
		}
		return u.Finding(finding.KeepsFailing, "%s goes on failing after the faults have ended%s", u, cause)
	}
	if r := firstOf(d.Missing, outcome.DeadLetter); r != nil {
		if u := d.own(sentOf(r).By); u != nil && u.Handled == 0 {
			return u.Finding(finding.NotApplied, "%s was neither applied nor dead-lettered", u)
		}
	}
	return nil
}

func (d diagnosis) appliedTwice() *finding.Finding {
	more, fewer, worker := d.surplus()
	// No write names the table that a trigger fills, and a copy may be applied by another statement.
	hidden := firstOf(d.Repeated, outcome.State) != nil && len(d.Missing) == 0 && d.unit(d.cameAgain) != nil ||
		!fewer && d.unit(d.appliedBeside) != nil && firstOf(d.Extra, outcome.State) != nil
	var u *host.Unit
	switch {
	case more || hidden:
		u = cmp.Or(d.unit(func(u *host.Unit) bool { return d.cameAgain(u) && d.wroteMore(u) > 0 }), d.unit(d.appliedBeside))
		if u == nil && worker != "" {
			name, _, _ := strings.Cut(worker, "/")
			return cmp.Or(d.sentTwice(), finding.New(finding.AppliedTwiceInBackground, "%s applied a write twice", name))
		}
		if u = cmp.Or(u, d.unit(d.cameAgain)); u == nil && d.overtaken() != nil {
			return nil
		}
		u = cmp.Or(u, d.unit(func(u *host.Unit) bool { return d.wroteMore(u) > 0 }))
	case firstOf(d.Extra, outcome.State) != nil && len(d.got.Writes)+len(d.want.Writes) == 0: // no seam reports the writes
		if u = d.unit(func(u *host.Unit) bool { return u.Handled > 1 || u.Turns == 1 && d.cameAgain(u) }); u == nil || bulk(d.Extra) < bulk(d.Missing) {
			return nil
		}
	default:
		return nil
	}
	cause := finding.AppliedTwice
	if d.recordMayBeSwept() {
		cause = finding.AppliedTwiceDespiteRecord
	}
	switch {
	case u == nil:
		return cmp.Or(d.sentTwice(), d.sentTooMuch(), finding.New(cause, "a write was applied twice"))
	case d.isCopy(u):
		f := u.Finding(cause, "%s applied %s, a copy, beside its original", oracle.Who(u), u.Label)
		f.Sub = "" // the story needs the original's subscription too
		return cmp.Or(d.publishedTwice(u), f)
	case u.IsRequest():
		return u.Finding(cause, "%s was applied twice", u)
	}
	return u.Finding(cause, "%s applied %s twice", oracle.Who(u), u.Label)
}

// recordMayBeSwept reports whether a handler has also repeated a write that nobody observes, to
// state that the background changes. That may be its record of the event, which was removed too soon.
func (d diagnosis) recordMayBeSwept() bool {
	for text, own := range d.got.Writes {
		if own.Observed || own.InBackground > 0 || own.Times <= d.want.Writes[text].Times {
			continue
		}
		for _, other := range d.got.Writes {
			if other.InBackground > 0 && slices.ContainsFunc(own.Names, func(name string) bool { return slices.Contains(other.Names, name) }) {
				return true
			}
		}
	}
	return false
}

func (d diagnosis) failed(u *host.Unit) bool {
	return u != nil && u.IsRequest() && u.State == queue.Failed
}

// bulk measures the records' values. A state that has less than it should has
// more likely lost something than got something twice.
func bulk(records []*outcome.Record) (n int) {
	for _, r := range records {
		for _, f := range r.Fields {
			n += len(strings.FieldsFunc(f.Value, func(c rune) bool { return c == ' ' || c == ',' }))
		}
	}
	return n
}

// repeats reports whether the run has done something more often than the serial one.
func (d diagnosis) repeats() bool {
	more, _, _ := d.surplus()
	return firstSent(d.Repeated, d.Missing) != nil || len(d.got.Writes) == 0 && d.appliedTwice() != nil ||
		more && d.unit(func(u *host.Unit) bool { return d.cameAgain(u) && d.wroteMore(u) > 0 }) != nil
}

func (d diagnosis) overtaken() *finding.Finding {
	if len(d.Extra)+len(d.Missing) == 0 {
		return nil
	}
	for i, u := range d.run.Units {
		for _, earlier := range d.run.Units[:i] {
			if u.IsRequest() || !u.Follows(earlier) || u.ID == earlier.ID || earlier.Revived {
				continue
			}
			if first, late := d.applier(u), d.applier(earlier); first.At().Count > 0 && first.At().Count < late.At().Count {
				f := finding.New(finding.Overtaken, "%s took effect before %s", first.Label, late)
				if first.Sub == late.Sub {
					f.Sub = first.SubName()
				}
				return f
			}
		}
	}
	return nil
}

func (d diagnosis) notApplied() *finding.Finding {
	if _, fewer, _ := d.surplus(); !fewer {
		return nil
	}
	u := d.unit(func(u *host.Unit) bool { return d.wroteMore(u) < 0 })
	if u == nil && len(d.run.Units) == 1 && !d.run.Units[0].IsRequest() {
		u = d.run.Units[0]
	}
	switch {
	case u == nil:
		return finding.New(finding.NotApplied, "a write never took effect")
	case !u.IsRequest():
		u = d.lastCopy(u)
		return u.Finding(finding.NotApplied, "%s acked %s, but its effect is missing", oracle.Who(u), u.Label)
	case d.unit(func(try *host.Unit) bool { return try.Item == u.Item && try.State == queue.Done }) == nil:
		return u.Finding(finding.HalfDone, "%s failed and was left half done", u)
	}
	return u.Finding(finding.NotApplied, "%s succeeded, but its effect is missing", u)
}

// mismatch is the last rule. The moves of a run that has been shrunk may still point to a cause.
func (d diagnosis) mismatch() *finding.Finding {
	cause, moves := finding.Mismatch, d.run.Trace.Moves
	all := func(fits func(chaos.Move) bool) bool {
		return len(moves) > 0 && !slices.ContainsFunc(moves, func(m chaos.Move) bool { return !fits(m) })
	}
	switch {
	case d.Unlinked && d.unit(d.cameAgain) != nil:
		cause = finding.IDsUnlinked
	case all(func(m chaos.Move) bool { return m.Fault == chaos.Pause }) && firstOf(d.Extra, outcome.State) != nil && len(d.got.Writes) > 0:
		cause = finding.LostUpdate
	case all(func(m chaos.Move) bool {
		return m.Op == chaos.OpCall && (m.Fault.Class() == chaos.Refused || m.Fault.Class() == chaos.Unknown)
	}) &&
		d.unit(func(u *host.Unit) bool { return u.LastErr != nil }) == nil:
		cause = finding.FailureIgnored
	}
	return finding.New(cause, "the outcome matches no run without faults")
}
