package diagnose

import (
	"cmp"
	"slices"

	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/oracle"
	"github.com/ackward-dev/ackward/internal/service/outcome"
)

// The rules here are about messages and calls.

func sentOf(r *outcome.Record) *host.Sent { return r.Origin.(*host.Sent) }

// firstSent returns the first of records that was sent, unless others has one of its name.
func firstSent(records, others []*outcome.Record) *outcome.Record {
	for _, r := range records {
		if r.Kind != outcome.State && r.Kind != outcome.DeadLetter && !slices.ContainsFunc(others, func(o *outcome.Record) bool { return o.Kind == r.Kind && o.Name == r.Name }) {
			return r
		}
	}
	return nil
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

func (d diagnosis) deed(r *outcome.Record) string {
	if r.Kind == outcome.Message {
		return "published to " + r.Name
	}
	return "called " + d.Address(r)
}

func (d diagnosis) sentTwice() *finding.Finding {
	r := firstSent(d.Repeated, nil)
	if r == nil {
		return d.calledUnderTwoKeys()
	}
	by := sentOf(r).By
	if r.Kind == outcome.Message {
		return finding.New(finding.PublishedTwice, "%s published one event to %s twice, under two ids", oracle.Who(by), r.Name)
	}
	return by.Finding(finding.CalledTwice, "%s %s twice", oracle.Who(by), d.deed(r))
}

func (d diagnosis) calledUnderTwoKeys() *finding.Finding {
	r := firstSent(d.Extra, d.Missing)
	if r == nil || r.Kind != outcome.Call || sentOf(r).Effect.Key == "" {
		return nil
	}
	by := sentOf(r).By
	for _, first := range WithArgumentsOf(d.Pattern(), d.want.Outcome, r) {
		if s := sentOf(first); d.Address(first) == d.Address(r) && s.Effect.Target == sentOf(r).Effect.Target && sameWork(d.own(s.By), d.original(by)) {
			return by.Finding(finding.CalledTwice, "%s %s twice, under two keys", oracle.Who(by), d.deed(r))
		}
	}
	return nil
}

// WithArgumentsOf returns the calls of a serial run, whose pattern is p, that have the arguments of call.
func WithArgumentsOf(p *outcome.Pattern, serial outcome.Outcome, call *outcome.Record) (calls []*outcome.Record) {
	isArgs := func(f outcome.Field) bool { return f.Name == outcome.ArgsField }
	for i, other := range serial {
		if other.Kind != outcome.Call && other.Kind != outcome.Overwrite {
			continue
		}
		other.Fields = slices.Clone(other.Fields)
		other.Fields[slices.IndexFunc(other.Fields, isArgs)] = call.Fields[slices.IndexFunc(call.Fields, isArgs)]
		if p.Find(&other) != nil {
			calls = append(calls, &serial[i])
		}
	}
	return calls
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
			cause, item := finding.StaleInBackground, ""
			if by != nil {
				cause, item = finding.StaleOverwrite, " for "+by.Label
			}
			return finding.New(cause, "%s %s%s, and overwrote what a later call had left", oracle.Who(by), d.deed(d.Stale), item)
		}
	}
	return cmp.Or(d.sentTooLittle(), finding.New(finding.NotTheLatest, "%s %s, but never with the latest state", oracle.Who(by), d.deed(d.Stale)))
}

// leftUndone reports whether u has written less than in the serial run, or lacks something that it sent there.
func (d diagnosis) leftUndone(u *host.Unit) bool {
	return d.wroteMore(u) < 0 || slices.ContainsFunc(d.Missing, func(r *outcome.Record) bool { return r.Kind != outcome.State && sameWork(d.own(sentOf(r).By), u) })
}

// actedAfterAll is for a call that has taken effect, in a run that ends like one in which it is refused.
func (d diagnosis) actedAfterAll() *finding.Finding {
	r := firstSent(d.Extra, d.Missing)
	if r == nil || !slices.Contains(d.serial.FailedSteps, d.Address(r)) {
		return nil
	}
	return finding.New(finding.FailureIgnored, "%s %s, and then ended as if that had not acted", oracle.Who(sentOf(r).By), d.deed(r))
}

// givenUp is for a message that is passed to a topic which nobody reads, in place of being applied.
func (d diagnosis) givenUp() *finding.Finding {
	r := firstSent(d.Extra, d.Missing)
	if r == nil || len(d.Missing) == 0 {
		return nil
	}
	by := sentOf(r).By
	if by == nil || by.IsRequest() {
		return nil
	}
	// Other messages may rightly end there without faults.
	usual := slices.ContainsFunc(d.serial.Sent, func(s *host.Sent) bool {
		return d.Address(&s.Record) == d.Address(r) && sameWork(d.own(s.By), d.original(by))
	})
	if !d.onlyAfterFaults(r) && (usual || !d.leftUndone(d.original(by))) {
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
		return finding.New(finding.SentOnFailure, "%s %s, which it does not %s", oracle.Who(by), d.deed(r), d.otherwise())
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
		u = d.lastCopy(u)
		return u.Finding(finding.NotApplied, "%s never %s for %s", oracle.Who(u), d.deed(r), u.Label)
	}
	if cause := d.notApplied(); by == nil && cause != nil && cause.ID != "" {
		return cause
	}
	if by == nil {
		return finding.New(finding.NotSentInBackground, "the service never %s, as its background work does %s", d.deed(r), d.otherwise())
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
