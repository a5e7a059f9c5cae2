package model

import (
	"math"
	"slices"
)

// holds records turns, for subscriptions that declare a guarantee about them.
type holds struct {
	turns    table[turn]
	receipts []map[uint64]ref // by subscription
	bare     map[ref]ref      // by slot: the last turn without a receipt
	actors   names
	latest   []ref // by actor: its last turn since it crashed
	crashes  []pos
	acked    []confirmedAck

	slotStates []slotState
	laneStates []laneState
	laneHeads  []ref // by lane: its first laneState
	moreLanes  map[[2]ref]ref
}

const forever pos = math.MaxInt64

// A turn is one delivery. If held, it stands from start to end.
type turn struct {
	start, end, ack pos
	message, slot   ref
	by, previous    ref // the actor, and its turn before this one
	held            bool
}

type confirmedAck struct {
	at, sent   pos
	turn, slot ref
}

func (h *holds) reset() {
	h.turns.len = 0
	for _, receipts := range h.receipts {
		clear(receipts)
	}
	clear(h.bare)
	h.actors.reset()
	h.receipts, h.latest, h.crashes, h.acked = h.receipts[:0], h.latest[:0], h.crashes[:0], h.acked[:0]
}

func (h *holds) begin(e *Event, message, slot, sub ref, now pos) {
	by := h.actors.intern(e.By)
	if int(by) > len(h.latest) {
		h.latest = append(h.latest, 0)
	}
	r := h.turns.add(turn{
		start: now, end: forever, message: message, slot: slot, by: by, previous: h.latest[by-1], held: e.Held,
	})
	h.latest[by-1] = r
	if e.Receipt == 0 {
		put(&h.bare, slot, r)
		return
	}
	for len(h.receipts) < int(sub) {
		h.receipts, _ = extend(h.receipts)
	}
	put(&h.receipts[sub-1], e.Receipt, r)
}

func (h *holds) crash(actor string, now pos) {
	h.crashes = append(h.crashes, now)
	if by, _ := h.actors.find(actor); by != 0 {
		for r := h.latest[by-1]; r != 0; r = h.turns.at(r).previous {
			t := h.turns.at(r)
			t.end = min(t.end, now)
		}
		h.latest[by-1] = 0
	}
}

// settleTurn takes note of an ack, nack, expire or acked.
func (c *Checker) settleTurn(e *Event) {
	h := &c.holds
	if h.turns.len == 0 && e.Op != OpAcked {
		return
	}
	sub, _ := c.subNames.find(e.Sub)
	if sub == 0 || c.subs[sub-1].Declared == 0 {
		return
	}
	var r, slot ref
	if e.Receipt != 0 && int(sub) <= len(h.receipts) {
		r = h.receipts[sub-1][e.Receipt]
	}
	if r == 0 && e.ID != "" {
		m := c.message(e.ID)
		if m == 0 {
			c.retired.blind = true
			return
		}
		if slot = c.slot(m, sub); e.Receipt == 0 {
			r = h.bare[slot]
		}
	}
	var sent pos
	if r != 0 {
		t := h.turns.at(r)
		slot, sent = t.slot, t.ack
		if e.Op != OpAcked {
			t.end = min(t.end, c.now)
		}
		if e.Op == OpAck {
			// An acked may answer the first of several acks, so that one counts.
			first(&t.ack, c.now)
		}
	}
	if e.Op == OpAcked && slot != 0 {
		h.acked = append(h.acked, confirmedAck{at: c.now, sent: sent, turn: r, slot: slot})
	}
}

type slotState struct {
	acked         pos // the first
	longest, last ref // held turns: the one that ends last, and the latest to start
}

// A laneState has the hold on a key that ends last, and the one that ends last
// among those of other actors. Any new holder differs from one of the two.
type laneState struct {
	sub             ref
	longest, second ref
}

func (c *Checker) judgeHolds() {
	h := &c.holds
	if h.turns.len == 0 {
		return
	}
	h.slotStates = zeroed(h.slotStates, int(c.slots.len)+1)
	h.laneHeads = zeroed(h.laneHeads, int(c.lanes.len)+1)
	h.laneStates = h.laneStates[:0]
	clear(h.moreLanes)
	for _, a := range h.acked {
		first(&h.slotStates[a.slot].acked, a.at)
	}
	// Going backwards, last is each turn's next holder.
	next := zeroed(c.leaders, int(h.turns.len)+1)
	c.leaders = next
	for r := h.turns.len; r > 0; r-- {
		t := h.turns.at(r)
		state := &h.slotStates[t.slot]
		if next[r] = state.last; t.held {
			state.last = r
		}
	}
	for _, a := range h.acked {
		if a.sent == 0 || next[a.turn] == 0 {
			continue
		}
		t, later := h.turns.at(a.turn), h.turns.at(next[a.turn])
		if terms := c.termsOf(t); terms.Declared.Has(StaleAcksRefused) && c.single(t, terms) &&
			c.before(t.start, later.start) && c.before(later.start, a.sent) {
			c.prove(c.about(StaleAck, t), t.start, later.start, a.sent, a.at)
		}
	}
	for r := ref(1); r <= h.turns.len; r++ {
		if t := h.turns.at(r); t.held {
			c.judgeReturn(t)
			c.judgeHolders(r, t)
		}
	}
}

func (c *Checker) termsOf(t *turn) Terms { return c.subs[c.slots.at(t.slot).sub-1].Terms }

// single reports whether the broker may hold only one copy of a turn's message.
func (c *Checker) single(t *turn, terms Terms) bool {
	return c.messages.at(t.message).copies <= 1 || terms.Declared.Has(Dedup)
}

func (c *Checker) about(kind Kind, t *turn) proof {
	return proof{kind: kind, id: t.message, sub: c.slots.at(t.slot).sub}
}

// judgeReturn judges a delivery that follows a confirmed ack.
func (c *Checker) judgeReturn(t *turn) {
	acked := c.holds.slotStates[t.slot].acked
	if acked == 0 || !c.before(acked, t.start) {
		return
	}
	declared := c.termsOf(t).Declared
	if c.messages.at(t.message).copies <= 1 {
		if declared.Has(AcksStick) {
			c.prove(c.about(AckUndone, t), acked, t.start)
		}
		return
	}
	// Where acks need not stick, a crash explains the return as well as a
	// second copy would.
	i, _ := slices.BinarySearch(c.holds.crashes, c.slots.at(t.slot).delivered)
	crashed := i < len(c.holds.crashes) && c.holds.crashes[i] < t.start
	if declared.Has(Dedup) && (declared.Has(AcksStick) || !crashed) {
		c.prove(c.about(DuplicateMessage, t), acked, t.start)
	}
}

func (c *Checker) judgeHolders(r ref, t *turn) {
	h, terms := &c.holds, c.termsOf(t)
	if !terms.Declared.Has(Exclusive) {
		return
	}
	var rival ref
	state := &h.slotStates[t.slot]
	if c.single(t, terms) && c.overlap(state.longest, t) {
		rival = state.longest
	}
	if h.outlasts(t, state.longest) {
		state.longest = r
	}
	if lane := c.messages.at(t.message).lane; !terms.Unordered && c.keyed(lane) {
		key := h.laneState(lane, c.slots.at(t.slot).sub)
		same := key.longest != 0 && h.turns.at(key.longest).by == t.by
		other := key.longest
		if same {
			other = key.second
		}
		if rival == 0 && c.overlap(other, t) {
			rival = other
		}
		if h.outlasts(t, key.longest) {
			key.longest, key.second = r, other
		} else if !same && h.outlasts(t, key.second) {
			key.second = r
		}
	}
	if rival != 0 {
		p, holder := c.about(TwoHolders, t), h.turns.at(rival)
		if holder.message != t.message {
			p.other = holder.message
		}
		c.prove(p, holder.start, t.start)
	}
}

func (h *holds) outlasts(t *turn, r ref) bool { return r == 0 || t.end > h.turns.at(r).end }

// overlap reports whether t began while the earlier turn r stood.
func (c *Checker) overlap(r ref, t *turn) bool {
	if r == 0 {
		return false
	}
	earlier := c.holds.turns.at(r)
	return (earlier.end == forever || c.before(t.start, earlier.end)) &&
		(t.end == forever || c.before(earlier.start, t.end))
}

func (h *holds) laneState(lane, sub ref) *laneState {
	r := h.laneHeads[lane]
	if r != 0 && h.laneStates[r-1].sub != sub {
		r = h.moreLanes[[2]ref{lane, sub}]
	}
	if r == 0 {
		h.laneStates = append(h.laneStates, laneState{sub: sub})
		if r = ref(len(h.laneStates)); h.laneHeads[lane] == 0 {
			h.laneHeads[lane] = r
		} else {
			put(&h.moreLanes, [2]ref{lane, sub}, r)
		}
	}
	return &h.laneStates[r-1]
}
