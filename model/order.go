package model

import (
	"cmp"
	"slices"
)

// patience bounds the pairs of messages that are compared one by one. That is
// needed only where clocks leave the order open, and could take quadratic time.
const patience = 1 << 22

// judgeOrder reports each overtaken message once for each subscription.
func (c *Checker) judgeOrder() {
	c.overtaken = zeroed(c.overtaken, int(c.slots.len)+1)
	for i := range c.subs {
		c.subs[i].group = 0
	}
	c.patience = patience + 16*int64(c.slots.len)
	c.groupByLane()
	for lane := ref(1); lane <= c.lanes.len; lane++ {
		if group := c.grouped[c.groupEnds[lane-1]:c.groupEnds[lane]]; len(group) > 1 && c.keyed(lane) {
			c.judgeLane(lane, group)
		}
	}
	for b := ref(1); b <= c.messages.len; b++ {
		if m := c.messages.at(b); m.after != 0 && !c.delayed[m.after] && !c.delayed[b] {
			c.judgeAfter(m.after, b)
		}
	}
}

// groupByLane is a counting sort. Lane 0 has the unpublished messages.
func (c *Checker) groupByLane() {
	c.groupEnds = zeroed(c.groupEnds, int(c.lanes.len)+2)
	c.grouped = zeroed(c.grouped, int(c.messages.len))
	for r := ref(1); r <= c.messages.len; r++ {
		c.groupEnds[c.messages.at(r).lane+1]++
	}
	for i := 1; i < len(c.groupEnds); i++ {
		c.groupEnds[i] += c.groupEnds[i-1]
	}
	for r := ref(1); r <= c.messages.len; r++ {
		end := &c.groupEnds[c.messages.at(r).lane]
		c.grouped[*end] = r
		*end++
	}
}

func (c *Checker) judgeLane(lane ref, group []ref) {
	c.subsOfGroup = c.subsOfGroup[:0]
	sorted, last := true, pos(0)
	for _, r := range group {
		m := c.messages.at(r)
		sorted, last = sorted && last < m.published, m.published
		for i := m.slot; i != 0; i = c.slots.at(i).next {
			subRef := c.slots.at(i).sub
			if sub := &c.subs[subRef-1]; sub.group != lane && !sub.Unordered {
				sub.group = lane
				c.subsOfGroup = append(c.subsOfGroup, subRef)
			}
		}
	}
	if !sorted { // some were mentioned before their publish
		slices.SortFunc(group, func(a, b ref) int {
			return cmp.Compare(c.messages.at(a).published, c.messages.at(b).published)
		})
	}
	for _, sub := range c.subsOfGroup {
		c.judgeLaneIn(sub, group)
	}
}

// judgeLaneIn takes the messages of one key in publish order. Those that a must
// precede are a suffix of them, so it is enough to know each suffix's leader:
// the message in it that took effect first.
func (c *Checker) judgeLaneIn(sub ref, group []ref) {
	c.leaders = zeroed(c.leaders, len(group))
	var leader ref
	var lead pos
	for i := len(group) - 1; i >= 0; i-- {
		if effect := c.effectIn(group[i], sub); effect != 0 && (leader == 0 || effect < lead) {
			leader, lead = group[i], effect
		}
		c.leaders[i] = leader
	}
	for i, a := range group {
		m := c.messages.at(a)
		// A confirm may be logged before its publish, and then the suffix
		// starts further back than a.
		if m.confirmed == 0 || c.leaders[i] == a && m.published < m.confirmed {
			continue
		}
		from, _ := slices.BinarySearchFunc(group, m.confirmed, func(b ref, at pos) int {
			return cmp.Compare(c.messages.at(b).published, at)
		})
		if from < len(group) && c.leaders[from] != 0 {
			c.judgeOvertaking(a, sub, group[from:], c.leaders[from:])
		}
	}
}

func (c *Checker) judgeOvertaking(a, sub ref, later, leaders []ref) {
	s, _, _ := c.findSlot(a, sub)
	if c.effectOf(s) == 0 {
		c.retired.pin(leaders[0]) // the evidence, should a still take effect
		return
	}
	confirmed, due := c.messages.at(a).confirmed, c.due(s)
	overtook := func(b ref) bool {
		return c.before(confirmed, c.messages.at(b).published) && c.proveOvertaken(a, s, b, confirmed)
	}
	if c.effectIn(leaders[0], sub) >= due || overtook(leaders[0]) {
		return
	}
	// The clocks leave the leader's case open. Another may be provable.
	for i := 0; i < len(later) && leaders[i] != 0 && c.effectIn(leaders[i], sub) < due; i++ {
		if c.patience--; c.patience < 0 {
			break
		}
		if overtook(later[i]) {
			return
		}
	}
	c.unproven++
}

func (c *Checker) judgeAfter(a, b ref) {
	for i := c.messages.at(b).slot; i != 0; i = c.slots.at(i).next {
		sub := c.slots.at(i).sub
		if c.subs[sub-1].Unordered {
			continue
		}
		if s, _, _ := c.findSlot(a, sub); c.effectOf(s) == 0 {
			c.retired.pin(b)
		} else if !c.overtaken[s] {
			c.proveOvertaken(a, s, b, c.messages.at(a).published)
		}
	}
}

// proveOvertaken reports a violation if b took effect while it had to wait for
// a, whose slot is s. The event at since is the one that put a first.
func (c *Checker) proveOvertaken(a, s, b ref, since pos) bool {
	sub := c.slots.at(s).sub
	early, late, dead := c.effectIn(b, sub), c.effectOf(s), c.troubles[s].firstDead
	if early == 0 || !c.before(early, late) || dead != 0 && !c.before(early, dead) {
		return false
	}
	c.overtaken[s] = true
	c.prove(proof{kind: OutOfOrder, id: a, other: b, sub: sub}, since, c.messages.at(b).published, early, late)
	return true
}

// due returns when later messages could stop waiting for a slot's message.
func (c *Checker) due(s ref) pos { return earliest(c.effectOf(s), c.troubles[s].firstDead) }

func (c *Checker) effectIn(m, sub ref) pos {
	s, _, _ := c.findSlot(m, sub)
	return c.effectOf(s)
}
