package search

import (
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

// An act is a move without its actor and its count, so that it means something
// in another schedule and on another input.
type act struct {
	site    engine.Site
	fault   chaos.Fault
	variant uint32
}

func (a act) like(b act) bool { return a.site == b.site && a.fault == b.fault }

// A sighting is a run's first step at a site.
type sighting struct {
	site engine.Site
	// offer holds the moves that were possible there at any step of the run, and ripe those that a hint named.
	offer, ripe chaos.Faults
	// acts is how many moves had been noted by then, and faults how many of those were faults.
	acts, faults int
}

// A logbook is the pilot that only watches. The others are built on it.
type logbook struct {
	steps, faults int
	acts          []act
	sightings     []sighting
	// recent holds the places in sightings, from 1, of some sites, and saves most steps a search.
	recent [256]int32
}

func (l *logbook) Begin() {
	*l = logbook{acts: l.acts[:0], sightings: l.sightings[:0]}
}

func (*logbook) Pause(engine.Step, func() int) bool { return false }

func (*logbook) Fault(engine.Step) (chaos.Fault, uint32) { return chaos.None, 0 }

func (l *logbook) sighting(site engine.Site) *sighting {
	slot := &l.recent[site*0x9e3779b97f4a7c15>>56]
	i := int(*slot) - 1
	if i >= 0 && l.sightings[i].site != site {
		i = slices.IndexFunc(l.sightings, func(s sighting) bool { return s.site == site })
	}
	if i < 0 {
		i, l.sightings = len(l.sightings), append(l.sightings, sighting{site: site, acts: len(l.acts), faults: l.faults})
	}
	*slot = int32(i + 1)
	return &l.sightings[i]
}

func (l *logbook) Saw(at engine.Step, f chaos.Fault, variant uint32) {
	s := l.sighting(at.Site)
	s.offer, s.ripe = s.offer.Union(at.Offer), s.ripe.Union(at.Ripe)
	if f == chaos.Pause {
		s.offer = s.offer.Union(pauses)
	}
	// Most moves are pauses, and no recipe holds many.
	if f > chaos.Pause || f == chaos.Pause && len(l.acts) <= recipePauses {
		l.acts = append(l.acts, act{at.Site, f, variant})
	}
	if f != chaos.Pause {
		l.steps++
	}
	if f > chaos.Pause {
		l.faults++
	}
}
