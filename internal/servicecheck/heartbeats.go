package servicecheck

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Heartbeats are the calls and messages that a service sends again and again,
// alike, though it gets no input. How many there are tells only how long a run took.
type heartbeats struct {
	mask mask
	// names holds each by its shape.
	names map[uint64]string
}

// findHeartbeats leaves the service without input for as long as any run may wait.
func (r *runner) findHeartbeats(in Input) heartbeats {
	idle := func(shift bool) (early []record, all *outcome) {
		o := &outcome{}
		if !r.atNoon(in, shift, func(w *world) {
			w.rest(w.quiet, func() bool { return time.Since(w.began) > w.quiet })
			early = w.sent()
			w.waitOut()
			o.records, o.began = w.sent(), w.began
		}) {
			return nil, &outcome{}
		}
		return early, o
	}
	h := heartbeats{mask{lenient: true}, map[uint64]string{}}
	early, all := idle(false)
	if len(all.records) == len(early) {
		return h
	}
	_, twin := idle(true)
	h.mask.learn(all, twin, true)
	// What cannot be taken apart might hide an event among the heartbeats.
	maps.DeleteFunc(h.mask.fields, func(_ fieldID, g *generated) bool { return g.composite })
	count := func(records []record) map[uint64]int {
		n := map[uint64]int{}
		for _, sent := range records {
			n[h.mask.shape(&sent)]++
		}
		return n
	}
	// Work that the schema has left waiting comes to an end.
	atFirst, inAll := count(early), count(all.records)
	for _, beat := range all.records {
		if shape := h.mask.shape(&beat); inAll[shape] >= atFirst[shape]+2 {
			h.names[shape] = difference{mask: &h.mask}.address(&beat)
		}
	}
	return h
}

func (h *heartbeats) has(r record) bool {
	if r.kind == resource {
		r = *r.last
	}
	return len(h.names) > 0 && r.by == nil && h.names[h.mask.shape(&r)] != ""
}

func (w *world) isHeartbeat(p published) bool {
	return len(w.heartbeats.names) > 0 && w.heartbeats.has(p.record(!slices.Contains(w.spec.Repeatable, p.Topic)))
}

// onlyBeats reports whether heartbeats alone have kept w from resting. The caller holds mu.
func (w *world) onlyBeats() bool {
	return len(w.heartbeats.names) > 0 && time.Since(w.lastWork) > w.patience+w.patience/4
}

func (h *heartbeats) note() string {
	return "left out as heartbeats, since they go on without any input: " + strings.Join(slices.Compact(slices.Sorted(maps.Values(h.names))), ", ")
}
