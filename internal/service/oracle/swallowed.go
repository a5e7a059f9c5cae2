package oracle

import (
	"slices"

	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/outcome"
	"github.com/ackward-dev/ackward/internal/service/queue"
)

// findSwallowed looks for work that is mistaken for a repeat. That needs no
// fault, so the serial runs would bless it.
func (o *Oracle) findSwallowed(p *outcome.Pattern) *finding.Finding {
	if o.host.InvariantsOnly {
		return nil
	}
	if f := o.reusedKey(p); f != nil || o.host.Own != nil {
		return f
	}
	for _, u := range o.Plain.Units {
		at := slices.IndexFunc(o.Plain.Units, func(v *host.Unit) bool {
			return Ignored(u) && v.Acted() && !v.IsRequest() && v.Sub != u.Sub && v.ID == u.ID && v.Topic == u.Topic
		})
		if at >= 0 && o.shutOut(p, u, o.Plain.Units[at]) {
			return finding.New(finding.ShutOut, "%s acked %s and did nothing, because %s had handled it\nwhichever subscription comes first shuts the other out",
				Who(u), u.Label, Who(o.Plain.Units[at]))
		}
	}
	return nil
}

// Ignored reports whether u is a message that was acked without any effect.
func Ignored(u *host.Unit) bool { return !u.IsRequest() && u.State == queue.Done && !u.Acted() }

// Who names the one that handles u, which may be nil.
func Who(u *host.Unit) string {
	switch {
	case u == nil:
		return "the service"
	case u.IsRequest():
		return u.String()
	}
	return u.SubName()
}

// Counterpart returns the unit of to that stands for from's u, or nil. Messages
// with generated ids are paired in the order of their publishing.
func Counterpart(u *host.Unit, from, to *host.Run) *host.Unit {
	if u == nil {
		return nil
	}
	if at := slices.IndexFunc(to.Units, func(other *host.Unit) bool { return other.Identity() == u.Identity() }); at >= 0 {
		return to.Units[at]
	}
	derived := func(run *host.Run) []*host.Unit {
		return slices.DeleteFunc(slices.Clone(run.Units), func(other *host.Unit) bool { return other.Item != 0 || other.SubName() != u.SubName() })
	}
	if at, others := slices.Index(derived(from), u), derived(to); at >= 0 && at < len(others) {
		return others[at]
	}
	return nil
}

// shutOut reports whether loser and winner change roles, and the outcome with
// them, if loser goes first.
func (o *Oracle) shutOut(p *outcome.Pattern, loser, winner *host.Unit) bool {
	h := o.hintOf(o.Plain.Run, (*host.Unit).At, false)
	at := slices.IndexFunc(h, hinted{sub: winner.SubName(), id: winner.ID}.sameUnit)
	h = slices.Insert(h, at, hinted{sub: loser.SubName(), id: loser.ID, derived: loser.Item == 0})
	other, _ := o.order(host.Allowance{}, h.chooser()) // an order that fails is the search's to find
	if other == nil || p.Compare(other.Outcome).OK() {
		return false
	}
	loser, winner = Counterpart(loser, o.Plain.Run, other.Run), Counterpart(winner, o.Plain.Run, other.Run)
	return loser != nil && loser.Acted() && winner != nil && Ignored(winner)
}

// reusedKey finds a call or message that has the idempotency key or id of another with other content.
func (o *Oracle) reusedKey(p *outcome.Pattern) *finding.Finding {
	for _, second := range o.Plain.Repeats {
		at := slices.IndexFunc(o.Plain.Outcome, func(r outcome.Record) bool { return r.Origin == second.First && r.Kind == second.Record.Kind })
		cause, deed, first := finding.KeyReused, "sent two different calls under one idempotency key", "in the first call"
		if second.Record.Kind == outcome.Message {
			cause, deed, first = finding.IDReused, "published two different messages under one id", "in the first message"
			// A relay may send a row again with a new count of attempts, and a handler the message in its hand.
			if second.By == second.First.By || second.By != nil && second.By.ID == second.Message.ID {
				continue
			}
		}
		if at < 0 || second.Record.Repeatable {
			continue
		}
		if pair := p.Explain(&second.Record, &o.Plain.Outcome[at]); len(pair.Changes) > 0 {
			return second.By.Finding(cause, "%s %s, so the second has no effect\n%s", Who(second.By), deed, pair.Line(first))
		}
	}
	return nil
}
