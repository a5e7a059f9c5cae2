package search

import "github.com/ackward-dev/ackward/chaos"

// An act is a move without its actor and its count, so that it means something
// in another schedule and on another input.
type act struct {
	site    chaos.Site
	fault   chaos.Fault
	variant uint32
}

func (a act) like(b act) bool { return a.site == b.site && a.fault == b.fault }

// A sighting is a run's first step at a site.
type sighting struct {
	site chaos.Site
	// acts is how many moves had been made by then, and faults how many of those were faults.
	acts, faults int
}

// A logbook is the pilot that only watches. The others are built on it.
type logbook struct {
	steps, faults int
	acts          []act
	sightings     []sighting
	seen          map[chaos.Site]bool
	// recent holds some of seen, and saves most steps the map.
	recent [64]chaos.Site
}

func (l *logbook) Begin() {
	if l.seen == nil {
		l.seen = map[chaos.Site]bool{}
	}
	clear(l.seen)
	*l = logbook{acts: l.acts[:0], sightings: l.sightings[:0], seen: l.seen}
}

func (*logbook) Pause(chaos.Site, func() int) bool { return false }

func (*logbook) Fault(chaos.Site, chaos.Faults) (chaos.Fault, uint32) { return chaos.None, 0 }

func (l *logbook) Saw(site chaos.Site, f chaos.Fault, variant uint32) {
	if slot := &l.recent[site*0x9e3779b97f4a7c15>>58]; *slot != site {
		if *slot = site; !l.seen[site] {
			l.seen[site] = true
			l.sightings = append(l.sightings, sighting{site, len(l.acts), l.faults})
		}
	}
	if f != chaos.None {
		l.acts = append(l.acts, act{site, f, variant})
	}
	if f != chaos.Pause {
		l.steps++
	}
	if f > chaos.Pause {
		l.faults++
	}
}
