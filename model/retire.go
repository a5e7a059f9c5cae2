package model

import (
	"cmp"
	"slices"
	"strings"
)

// retireBatch is the number of messages at which retiring starts. It is a
// variable so that tests can retire from short histories.
var retireBatch ref = 1 << 13

// retireGrowth is how far the ledger grows between rounds. Each round judges and
// copies again what the last one kept.
const retireGrowth = 4

// retired is what remains of the messages that a Checker has forgotten.
type retired struct {
	runs  map[series]*run
	last  *run // the one met last, which saves most look-ups
	count int
	owed  int  // those that were owed to a subscription
	blind bool // an event could not be judged without them
	kept  ref  // messages that the last round left
	next  ref  // messages at which to start the next round

	pinned []bool // during a round: messages that are evidence
	moved  []ref
	spare  ledger
}

// A series is the ids that differ only in a counter. Its width is the number of
// digits if the counter has a leading zero, since "07" is not "7".
type series struct {
	prefix string
	width  int
}

type span struct{ from, to uint64 } // inclusive

// A run is the retired ids of one series.
type run struct {
	series
	spans []span
}

func (r *retired) runOf(s series) *run {
	if r.last == nil || r.last.series != s {
		r.last = r.runs[s]
	}
	return r.last
}

func (r *retired) reset() {
	clear(r.runs)
	r.last = nil
	r.count, r.owed, r.blind, r.kept, r.next = 0, 0, false, 0, 0
}

func (r *retired) pin(m ref) {
	if len(r.pinned) > 0 {
		r.pinned[m] = true
	}
}

func splitCounter(id string) (s series, n uint64, ok bool) {
	const maxDigits = 18
	i, unit := len(id), uint64(1)
	for ; i > 0 && len(id)-i < maxDigits && id[i-1]-'0' < 10; i, unit = i-1, unit*10 {
		n += uint64(id[i-1]-'0') * unit
	}
	if s.prefix = id[:i]; i < len(id) && id[i] == '0' {
		s.width = len(id) - i
	}
	return s, n, i < len(id)
}

// spanAt returns the index of the first span that does not end before n.
func spanAt(spans []span, n uint64) int {
	if len(spans) == 0 || spans[len(spans)-1].to < n {
		return len(spans)
	}
	i, _ := slices.BinarySearchFunc(spans, n, func(s span, n uint64) int { return cmp.Compare(s.to, n) })
	return i
}

func (r *retired) has(id string) bool {
	if r.count == 0 {
		return false
	}
	s, n, ok := splitCounter(id)
	run := r.runOf(s)
	if !ok || run == nil {
		return false
	}
	i := spanAt(run.spans, n)
	return i < len(run.spans) && run.spans[i].from <= n
}

// add remembers id, if it ends in a counter. It keeps no reference to id.
func (r *retired) add(id string) bool {
	s, n, ok := splitCounter(id)
	if !ok {
		return false
	}
	list := r.runOf(s)
	if list == nil {
		list = &run{series: series{strings.Clone(s.prefix), s.width}}
		put(&r.runs, list.series, list)
	}
	spans := list.spans
	i := spanAt(spans, n)
	joinsLeft, joinsRight := i > 0 && spans[i-1].to == n-1, i < len(spans) && spans[i].from == n+1
	switch {
	case joinsLeft && joinsRight:
		spans[i-1].to = spans[i].to
		list.spans = slices.Delete(spans, i, i+1)
	case joinsLeft:
		spans[i-1].to = n
	case joinsRight:
		spans[i].from = n
	default:
		list.spans = slices.Insert(spans, i, span{n, n})
	}
	r.count++
	return true
}

// retireSettled runs the rules, then copies to a fresh ledger every message
// that is unsettled or is evidence for a violation, found or still possible.
func (c *Checker) retireSettled() {
	r := &c.retired
	if c.holds.turns.len > 0 || len(c.holds.acked) > 0 {
		r.next = 2 * c.messages.len
		return
	}
	r.pinned = zeroed(r.pinned, int(c.messages.len)+1)
	c.judge()
	for _, p := range c.proofs {
		r.pinned[p.id], r.pinned[p.other] = true, true
	}
	r.spare.forget()
	r.moved = zeroed(r.moved, int(c.messages.len)+1)
	for m := ref(1); m <= c.messages.len; m++ {
		if !r.pinned[m] && c.settled(m) && r.add(view(c.ids.bytes(m))) {
			c.countRetired(m)
		} else {
			r.moved[m] = r.spare.copyMessage(&c.ledger, m)
		}
	}
	c.ledger, r.spare = r.spare, c.ledger
	for m := ref(1); m <= c.messages.len; m++ {
		row := c.messages.at(m)
		row.after = r.moved[row.after]
	}
	r.pinned, r.kept, r.next = r.pinned[:0], c.messages.len, retireGrowth*c.messages.len
}

func (c *Checker) settled(r ref) bool {
	m := c.messages.at(r)
	if m.published == 0 || m.confirmed == 0 {
		return false
	}
	for i := m.slot; i != 0; i = c.slots.at(i).next {
		if c.effectOf(i) == 0 {
			return false
		}
	}
	for _, cl := range c.claimsOn(m) {
		if cl.since < m.published && c.effectIn(r, cl.sub) == 0 {
			return false
		}
	}
	return true
}

func (c *Checker) countRetired(r ref) {
	m := c.messages.at(r)
	c.count(r, func(sub ref) *Counts { return &c.subs[sub-1].past })
	if c.claimed(m) {
		c.retired.owed++
	}
	for i := m.slot; i != 0; i = c.slots.at(i).next {
		sub := &c.subs[c.slots.at(i).sub-1]
		if sub.pastEffects > 0 && sub.pastByAck != sub.byAck() {
			c.retired.blind = true
		}
		sub.pastEffects++
		sub.pastByAck = sub.byAck()
	}
}

// reinterpreted reports whether what settles a message has changed since
// messages were retired as settled.
func (c *Checker) reinterpreted() bool {
	return slices.ContainsFunc(c.subs, func(s subscription) bool {
		return s.pastEffects > 0 && s.pastByAck != s.byAck()
	})
}

func (l *ledger) copyMessage(from *ledger, r ref) ref {
	m := *from.messages.at(r)
	head := m.slot
	if m.slot = 0; m.lane != 0 {
		m.lane = l.lane(*from.lanes.at(m.lane), view(from.keys.bytes(m.lane)[topicPrefix:]))
	}
	l.ids.intern(view(from.ids.bytes(r)))
	to := l.messages.add(m)
	if at, ok := from.refused[r]; ok {
		put(&l.refused, to, at)
	}
	if from.delayed[r] {
		put(&l.delayed, to, true)
	}
	for i := head; i != 0; i = from.slots.at(i).next {
		old := from.slots.at(i)
		j := l.slot(to, old.sub)
		s := l.slots.at(j)
		s.delivered, s.effect, s.ack = old.delivered, old.effect, old.ack
		if t, ok := from.troubles[i]; ok {
			put(&l.troubles, j, t)
		}
	}
	return to
}

// addLate judges an event for a retired message. If every retired message took
// effect in this subscription, so did this one, and that is all the rules ask.
func (c *Checker) addLate(e *Event, r ref) {
	switch sub := &c.subs[r-1]; {
	case c.retired.blind || sub.pastEffects != c.retired.count || sub.Declared != 0:
		c.retired.blind = true
	case e.Op == OpDeliver:
		sub.redelivered++
	case e.Op == OpEffect && !sub.pastByAck && len(c.findings) < MaxViolations:
		c.findings = append(c.findings, finding{
			at: c.now, kind: DuplicateEffect, id: strings.Clone(e.ID), sub: c.subNames.name(r), late: true,
		})
	}
}
