package story

import (
	"slices"

	"github.com/ackward-dev/ackward/model"
)

// What a Picker keeps of a long history, besides the proofs.
const (
	wholeUpTo  = 2000 // a history this short is kept whole
	around     = 25   // events on each side of one in a proof
	perMessage = 200  // events of a message involved
	faultsNear = 10   // faults and crashes on each side of an event of such a message
	outages    = 100  // crashes of the broker, which bear on every message
	opening    = 500  // events from the start, if there is no violation
)

// A Picker cuts a history of any length down to the events that bear on its
// violations, in one pass and bounded memory.
type Picker struct {
	violations []model.Violation
	total      int
	next       int
	proofs     []int          // ascending; those not yet far behind
	budget     map[string]int // by id
	faults     []picked       // the latest that were not kept
	faultsOwed int
	outages    int
	open       int // publishes of the messages involved that await their outcome
	kept       []picked
}

type picked struct {
	at    int
	event model.Event
}

// NewPicker returns a Picker for a history of total events.
func NewPicker(violations []model.Violation, total int) *Picker {
	p := &Picker{violations: violations, total: total, budget: map[string]int{}}
	for _, v := range violations {
		p.proofs = append(p.proofs, v.Events...)
		p.budget[v.ID], p.budget[v.Other] = perMessage, perMessage
	}
	delete(p.budget, "")
	slices.Sort(p.proofs)
	return p
}

// done reports whether the rest of the history can be skipped.
func (p *Picker) done() bool {
	return p.total > wholeUpTo && p.next >= opening && len(p.proofs) == 0 && p.open <= 0
}

// Add offers the history's next event.
func (p *Picker) Add(e model.Event) { p.offer(&e, func() model.Event { return e }) }

// offer calls take for the event to store, if it may be kept.
func (p *Picker) offer(e *model.Event, take func() model.Event) {
	at := p.next
	p.next++
	for len(p.proofs) > 0 && p.proofs[0]+around < at {
		p.proofs = p.proofs[1:]
	}
	keep := p.total <= wholeUpTo || len(p.violations) == 0 && at < opening || len(p.proofs) > 0 && p.proofs[0]-around <= at
	switch {
	case p.budget[e.ID] > 0:
		p.budget[e.ID]--
		switch e.Op {
		case model.OpPublish:
			p.open++
		case model.OpConfirm, model.OpRefuse:
			p.open--
		}
		p.kept, p.faults, p.faultsOwed = append(p.kept, p.faults...), p.faults[:0], faultsNear
		keep = true
	case brokerCrash(e) && p.outages < outages:
		p.outages++
		keep = true
	case keep || e.Op != model.OpCrash && (e.Note == nil || e.Note.Fault == ""):
	case p.faultsOwed > 0:
		p.faultsOwed--
		keep = true
	default:
		if len(p.faults) == faultsNear {
			p.faults = slices.Delete(p.faults, 0, 1)
		}
		p.faults = append(p.faults, picked{at, take()})
	}
	if keep {
		p.kept = append(p.kept, picked{at, take()})
	}
}

func brokerCrash(e *model.Event) bool { return e.Op == model.OpCrash && e.By == Broker }

// Excerpt returns the events that were kept, their positions in the whole
// history, and the violations with positions in the excerpt.
func (p *Picker) Excerpt() (events []model.Event, positions []int, violations []model.Violation) {
	slices.SortFunc(p.kept, func(a, b picked) int { return a.at - b.at })
	for _, k := range p.kept {
		events, positions = append(events, k.event), append(positions, k.at)
	}
	for _, v := range p.violations {
		proof := v.Events
		v.Events = nil
		for _, at := range proof {
			if i, ok := slices.BinarySearch(positions, at); ok {
				v.Events = append(v.Events, i)
			}
		}
		violations = append(violations, v)
	}
	return events, positions, violations
}
