package search

import (
	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

// A cue is a move that is named by its site, and by how many steps there to let
// pass after the move before. A [chaos.Move] counts its actor's steps from the
// start, so the loss of one crash and its recovery shifts all that follow.
type cue struct {
	act
	skip int
}

// A scribe is the pilot that writes a run's moves down as cues.
type scribe struct {
	logbook
	cues   []cue
	passed map[engine.Site]int
}

func (s *scribe) Begin() {
	s.logbook.Begin()
	s.cues, s.passed = nil, map[engine.Site]int{}
}

func (s *scribe) Saw(at engine.Step, f chaos.Fault, variant uint32) {
	if s.logbook.Saw(at, f, variant); f == chaos.None {
		s.passed[at.Site]++
		return
	}
	s.cues = append(s.cues, cue{act{at.Site, f, variant}, s.passed[at.Site]})
	clear(s.passed)
}

// A script is the pilot that makes cues, one after the other.
type script struct {
	cues, left []cue
	passed     int
}

func (s *script) Begin() { s.left, s.passed = s.cues, 0 }

func (s *script) due(site engine.Site) bool {
	return len(s.left) > 0 && s.left[0].site == site && s.passed >= s.left[0].skip
}

func (s *script) Pause(at engine.Step, _ func() int) bool {
	return s.due(at.Site) && s.left[0].fault == chaos.Pause
}

func (s *script) Fault(at engine.Step) (chaos.Fault, uint32) {
	if s.due(at.Site) && at.Offer.Has(s.left[0].fault) {
		return s.left[0].fault, s.left[0].variant
	}
	return chaos.None, 0
}

func (s *script) Saw(at engine.Step, f chaos.Fault, _ uint32) {
	if f != chaos.None {
		s.left, s.passed = s.left[1:], 0
	} else if len(s.left) > 0 && s.left[0].site == at.Site {
		s.passed++
	}
}
