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
		d.deadLetters, d.appliedTwice, d.sentTwice, d.overtaken, d.landedLate, d.givenUp, d.sentTooMuch, d.sentTooLittle, d.swapped, d.notApplied, d.mismatch,
	} {
		if f = rule(); f != nil {
			break
		}
	}
	if len(d.Extra)+len(d.Missing) > 0 || f.Cause != finding.MessagesSwapped {
		f.Text += "\n" + strings.Join(d.Lines("without faults"), "\n")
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

func sentOf(r *outcome.Record) *host.Sent { return r.Origin.(*host.Sent) }

func firstOf(records []*outcome.Record, kinds ...outcome.Kind) *outcome.Record {
	if at := slices.IndexFunc(records, func(r *outcome.Record) bool { return slices.Contains(kinds, r.Kind) }); at >= 0 {
		return records[at]
	}
	return nil
}

// firstSent returns the first of records that was sent, unless others has one of its name.
func firstSent(records, others []*outcome.Record) *outcome.Record {
	for _, r := range records {
		if r.Kind != outcome.State && r.Kind != outcome.DeadLetter && !slices.ContainsFunc(others, func(o *outcome.Record) bool { return o.Kind == r.Kind && o.Name == r.Name }) {
			return r
		}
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

// isCopy reports whether u is a message that only faults have made the service publish.
func (d diagnosis) isCopy(u *host.Unit) bool {
	return u.Item == 0 && oracle.Counterpart(u, d.run, d.serial) == nil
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
		!fewer && d.unit(func(u *host.Unit) bool { return d.isCopy(u) && u.Shown.Count > 0 }) != nil && firstOf(d.Extra, outcome.State) != nil
	var u *host.Unit
	switch {
	case more || hidden:
		u = cmp.Or(d.unit(func(u *host.Unit) bool { return d.cameAgain(u) && d.wroteMore(u) > 0 }),
			d.unit(func(u *host.Unit) bool { return d.isCopy(u) && u.Shown.Count > 0 }))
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
	switch {
	case u == nil:
		return cmp.Or(d.sentTwice(), d.sentTooMuch(), finding.New(finding.AppliedTwice, "a write was applied twice"))
	case d.isCopy(u):
		return cmp.Or(d.publishedTwice(u), u.Finding(finding.AppliedTwice, "%s applied %s, a copy, beside its original", oracle.Who(u), u.Label))
	case u.IsRequest():
		return u.Finding(finding.AppliedTwice, "%s was applied twice", u)
	}
	return u.Finding(finding.AppliedTwice, "%s applied %s twice", oracle.Who(u), u.Label)
}

// publishedTwice returns the finding for a copy on a topic that has the event without faults too.
func (d diagnosis) publishedTwice(u *host.Unit) *finding.Finding {
	for i := range d.got.Outcome {
		r := &d.got.Outcome[i]
		if r.Kind == outcome.Message && r.Name == u.Topic && sentOf(r).Message.ID == u.ID {
			if d.Pattern().Find(r) != nil {
				return finding.New(finding.PublishedTwice, "%s published one event to %s twice, under two ids", oracle.Who(sentOf(r).By), r.Name)
			}
			if slices.ContainsFunc(d.serial.Units, func(v *host.Unit) bool { return v.Item == 0 && v.Topic == u.Topic }) || d.failed(sentOf(r).By) {
				return d.phantom(r)
			}
		}
	}
	return nil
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

func (d diagnosis) deed(r *outcome.Record) string {
	if r.Kind == outcome.Message {
		return "published to " + r.Name
	}
	return "called " + d.Address(r)
}

func (d diagnosis) sentTwice() *finding.Finding {
	r := firstSent(d.Repeated, nil)
	if r == nil {
		return nil
	}
	by := sentOf(r).By
	if r.Kind == outcome.Message {
		return finding.New(finding.PublishedTwice, "%s published one event to %s twice, under two ids", oracle.Who(by), r.Name)
	}
	return by.Finding(finding.CalledTwice, "%s %s twice", oracle.Who(by), d.deed(r))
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
			if at := u.At().Count; !u.IsRequest() && u.Follows(earlier) && u.ID != earlier.ID && !earlier.Revived && at > 0 && at < earlier.At().Count {
				f := finding.New(finding.Overtaken, "%s took effect before %s", u.Label, earlier)
				f.Sub = u.SubName()
				return f
			}
		}
	}
	return nil
}

func (d diagnosis) landedLate() *finding.Finding {
	if d.Stale == nil {
		return nil
	}
	by := sentOf(d.Stale).By
	for i := range d.got.Outcome {
		if r := &d.got.Outcome[i]; r.Superseded && slices.ContainsFunc(d.Missing, func(want *outcome.Record) bool {
			return want.Kind == r.Kind && want.Name == r.Name && len(d.Pattern().Explain(r, want).Changes) == 0
		}) {
			item := ""
			if by != nil {
				item = " for " + by.Label
			}
			return finding.New(finding.StaleOverwrite, "%s %s%s, and overwrote what a later call had left", oracle.Who(by), d.deed(d.Stale), item)
		}
	}
	return cmp.Or(d.sentTooLittle(), finding.New(finding.NotTheLatest, "%s %s, but never with the latest state", oracle.Who(by), d.deed(d.Stale)))
}

// givenUp is for a message that is passed to a topic which nobody reads, in place of being applied.
func (d diagnosis) givenUp() *finding.Finding {
	r := firstSent(d.Extra, d.Missing)
	if r == nil || len(d.Missing) == 0 {
		return nil
	}
	by := sentOf(r).By
	if by == nil || by.IsRequest() || !d.onlyAfterFaults(r) {
		return nil
	}
	return by.Finding(finding.GivenUp, "%s gave up on %s after a fault, and %s instead", oracle.Who(by), by.Label, d.deed(r))
}

// onlyAfterFaults reports whether the serial run sends nothing to the topic or path that r goes to.
func (d diagnosis) onlyAfterFaults(r *outcome.Record) bool {
	return !slices.ContainsFunc(d.serial.Sent, func(s *host.Sent) bool { return d.Address(&s.Record) == d.Address(r) })
}

func (d diagnosis) sentTooMuch() *finding.Finding {
	if r := firstSent(d.Extra, d.Missing); r != nil {
		return d.phantom(r)
	}
	return nil
}

func (d diagnosis) phantom(r *outcome.Record) *finding.Finding {
	switch by := sentOf(r).By; {
	case d.failed(by) && by.Wrote == 0:
		return finding.New(finding.SentForNothing, "%s failed and left nothing else behind, but %s", by, d.deed(r))
	case !d.failed(by) && d.onlyAfterFaults(r):
		return finding.New(finding.SentOnFailure, "%s %s, which it does not without faults", oracle.Who(by), d.deed(r))
	default:
		return finding.New(finding.SentForNothing, "%s %s for something that did not happen", oracle.Who(by), d.deed(r))
	}
}

func (d diagnosis) sentTooLittle() *finding.Finding {
	r := firstSent(d.Missing, d.Extra)
	if r == nil {
		return nil
	}
	by := sentOf(r).By
	if u := d.own(by); u != nil && !u.IsRequest() {
		return u.Finding(finding.NotApplied, "%s never %s for %s", oracle.Who(u), d.deed(r), u.Label)
	}
	if cause := d.notApplied(); by == nil && cause != nil && cause.ID != "" {
		return cause
	}
	if by == nil {
		return finding.New(finding.NotSentInBackground, "the service never %s, as its background work does without faults", d.deed(r))
	}
	return finding.New(finding.NotApplied, "%s never %s", oracle.Who(by), d.deed(r))
}

func (d diagnosis) swapped() *finding.Finding {
	switch {
	case d.Early == nil:
		return nil
	case d.Early.Kind == outcome.Message:
		early := sentOf(d.Early)
		return finding.New(finding.MessagesSwapped, "%s reached %s ahead of an earlier message with key %s", early.Label, d.Early.Name, early.Message.Key)
	}
	return finding.New(finding.CallsSwapped, "two calls for one key reached their receiver in the wrong order")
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
