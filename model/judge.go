package model

import (
	"cmp"
	"fmt"
	"slices"
)

// MaxViolations is how many violations a [Result] lists.
const MaxViolations = 100

// A judgement is what one run of the rules found, and its scratch memory.
type judgement struct {
	proofs      []proof // includes the first MaxViolations
	cutoff      pos     // a proof that shows after this is only counted
	violations  int
	owedAtAll   bool
	pending     int // confirmed, owed and not known to be lost
	firstOwed   [2]ref
	unproven    int   // would be violations, if Before vouched for the order
	patience    int64 // negative once the order rule has given up
	replaced    map[[2]ref]bool
	grouped     []ref
	groupEnds   []ref
	leaders     []ref
	overtaken   []bool // by slot
	subsOfGroup []ref
}

// A proof is a violation in the checker's own terms.
type proof struct {
	kind           Kind
	at             pos // when it showed
	id, other, sub ref
	events         [5]pos
	finding        *finding
}

// Result judges the events added so far. More may be added afterwards.
func (c *Checker) Result() Result {
	c.judge()
	result := Result{Violations: make([]Violation, len(c.proofs))}
	for i := range c.proofs {
		result.Violations[i] = c.violation(&c.proofs[i])
	}
	switch {
	case c.violations > 0:
		result.Verdict = Violated
	case c.retired.blind || c.reinterpreted():
		result.Reason = "an event concerns a message that was already retired"
	case c.patience < 0:
		result.Reason = "too many messages of one key are out of order by less than the skew to compare them all"
	case c.pending > 0:
		result.Reason = c.whyPending()
	case !c.owedAtAll && c.retired.owed == 0:
		result.Reason = "no message was owed to any subscription"
	default:
		result.Verdict = Held
	}
	return result
}

func (c *Checker) whyPending() string {
	why := "the history is not drained"
	if c.drained != 0 {
		why = "the history does not show what happened last"
	}
	more := ""
	if c.pending > 1 {
		more = fmt.Sprintf(" (and %d more)", c.pending-1)
	}
	return fmt.Sprintf("%s, and %q is still owed to %q%s",
		why, c.ids.name(c.firstOwed[0]), c.subNames.name(c.firstOwed[1]), more)
}

func (c *Checker) judge() {
	c.proofs, c.cutoff = c.proofs[:0], c.now
	c.violations, c.pending, c.unproven, c.owedAtAll = 0, 0, 0, false
	c.judgeFindings()
	for r := ref(1); r <= c.messages.len; r++ {
		m := c.messages.at(r)
		if m.possible() {
			c.judgeLoss(r, m)
		} else {
			c.judgePhantom(r, m)
		}
		if len(c.troubles) > 0 {
			c.judgeRepeats(r, m)
		}
	}
	c.judgeOrder()
	c.judgeHolds()
	c.trimProofs()
}

func (c *Checker) judgeFindings() {
	clear(c.replaced)
	for i := range c.findings {
		f := &c.findings[i]
		id, _ := c.ids.find(f.id)
		sub, _ := c.subNames.find(f.sub)
		if f.late && c.subs[sub-1].byAck() {
			continue
		}
		c.prove(proof{kind: f.kind, finding: f}, f.at)
		put(&c.replaced, [2]ref{id, sub}, true)
	}
}

func (c *Checker) judgeLoss(r ref, m *message) {
	for _, cl := range c.claimsOn(m) {
		if cl.since > m.published {
			break
		}
		s, _, _ := c.findSlot(r, cl.sub)
		settled := c.effectOf(s) != 0
		if !settled && !c.before(cl.since, m.published) {
			if m.confirmed != 0 {
				c.unproven++
			}
			continue
		}
		c.owedAtAll = true
		if settled || m.confirmed == 0 || c.replaced[[2]ref{r, cl.sub}] {
			continue
		}
		t := c.troubles[s]
		if t.lastDead != 0 && (t.revived == 0 || c.before(t.revived, t.lastDead)) {
			continue
		}
		// A drained line vouches only for what was owed by then.
		owedSince, unsure := m.published, false
		if t.lastDead != 0 {
			owedSince, unsure = max(owedSince, t.revived), !c.before(t.lastDead, t.revived)
		} else {
			t.revived = 0
		}
		if c.drained == 0 || unsure || c.before(c.drained, owedSince) {
			if c.pending++; c.pending == 1 {
				c.firstOwed = [2]ref{r, cl.sub}
			}
			continue
		}
		c.prove(proof{kind: Lost, id: r, sub: cl.sub}, cl.since, m.published, m.confirmed, t.revived, c.drained)
	}
}

// claimsOn returns the claims on a published message's topic, oldest first.
func (c *Checker) claimsOn(m *message) []claim { return c.owed[*c.lanes.at(m.lane)-1] }

func (c *Checker) judgePhantom(r ref, m *message) {
	for i := m.slot; i != 0; i = c.slots.at(i).next {
		s := c.slots.at(i)
		if arrived := earliest(earliest(s.delivered, s.effect), c.effectOf(i)); arrived != 0 {
			c.prove(proof{kind: Phantom, id: r, sub: s.sub}, m.published, c.refused[r], arrived)
		}
	}
}

func (c *Checker) judgeRepeats(r ref, m *message) {
	for i := m.slot; i != 0; i = c.slots.at(i).next {
		s := c.slots.at(i)
		if again := c.troubles[i].again; again != 0 && !c.subs[s.sub-1].byAck() {
			c.prove(proof{kind: DuplicateEffect, id: r, sub: s.sub}, s.effect, again)
		}
	}
}

// prove counts a violation that these events show. Zeros are ignored.
func (c *Checker) prove(p proof, events ...pos) {
	c.violations++
	if p.at = slices.Max(events); p.at > c.cutoff {
		return
	}
	copy(p.events[:], events)
	if c.proofs = append(c.proofs, p); len(c.proofs) == 4*MaxViolations {
		c.trimProofs()
		c.cutoff = c.proofs[MaxViolations-1].at - 1
	}
}

func (c *Checker) trimProofs() {
	slices.SortStableFunc(c.proofs, func(a, b proof) int { return cmp.Compare(a.at, b.at) })
	c.proofs = c.proofs[:min(len(c.proofs), MaxViolations)]
}

func (c *Checker) violation(p *proof) Violation {
	v := Violation{Kind: p.kind, ID: c.ids.name(p.id), Sub: c.subNames.name(p.sub), Other: c.ids.name(p.other)}
	if f := p.finding; f != nil {
		v.ID, v.Sub, v.Detail = f.id, f.sub, f.detail
	}
	for _, at := range p.events {
		if at != 0 {
			v.Events = append(v.Events, int(at-1))
		}
	}
	slices.Sort(v.Events)
	v.Events = slices.Compact(v.Events)
	return v
}
