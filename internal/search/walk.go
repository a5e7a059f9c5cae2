package search

import (
	"math"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

const (
	// walkPatience is how many runs of a walk may bring no shorter story.
	walkPatience = 400
	// warmth is the growth in length that a walk accepts about one time in three.
	warmth = 2.5
)

// walk edits the current failure by chance, and goes on from any result that
// still fails, the likelier the shorter it is. That gets out of the hollows in
// which no one edit gains anything. It ends on the best that it has met.
func (r *reducer[I]) walk() {
	d := dice{start: uint64(r.left)}
	d.rewind()
	best := r.current
	for left := walkPatience; left > 0 && len(r.cues()) > 0 && !r.spent(); {
		at := r.current
		for next := r.neighbours(&d); left > 0 && r.current == at && !r.spent(); left-- {
			if f := next(); f != nil && !f.same(at) && d.chance(math.Exp(float64(r.length(at)-r.length(f))/warmth)) {
				r.current = f
			}
		}
		if r.length(r.current) < r.length(best) {
			left = walkPatience
		}
		if r.compare(r.current, best) < 0 {
			best = r.current
		}
	}
	r.current = best
}

// neighbours returns a function that runs the current failure with one or two edits.
func (r *reducer[I]) neighbours(d *dice) func() *Failure[I] {
	at, cues := r.current, r.cues()
	smaller := r.worker.system.Smaller(at.Input)
	var points []engine.Point
	return func() *Failure[I] {
		input, edits := at.Input, 1+d.below(2)
		if len(smaller) > 0 && d.chance(0.15) {
			input = smaller[d.below(len(smaller))]
		} else if len(r.trail) > 0 && d.chance(0.05) {
			input = r.trail[d.below(len(r.trail))]
		}
		if d.chance(0.7) {
			edited := slices.Clone(cues)
			for range edits {
				edited = nudgeCues(d, edited, &at.notes.logbook)
			}
			if d.chance(0.3) { // the edit may have moved the moments at which the others fit
				return r.wander([]I{input}, &mimic{model: edited, strict: true}, 1)
			}
			return r.tryCues(input, edited)
		}
		if points == nil {
			points = r.pointsAfter(at.Moves[:d.below(len(at.Moves))])
		}
		edited := slices.Clone(at.Moves)
		for range edits {
			edited = nudgeMoves(d, edited, points)
		}
		return r.try(input, edited)
	}
}

// nudgeCues makes one edit in place, and leaves at least one cue. log is that of their run.
func nudgeCues(d *dice, cues []cue, log *logbook) []cue {
	i, j := d.below(len(cues)), d.below(len(cues))
	switch edit := d.below(12); {
	case edit < 2 || edit > 9:
		cues[i].act = drawAct(d, *log.sighting(cues[i].site))
	case edit < 5:
		other := cue{drawAct(d, log.sightings[d.below(len(log.sightings))]), int(d.oneOf(0, 0, 1))}
		if edit == 4 {
			return slices.Insert(cues, d.below(len(cues)+1), other)
		}
		cues[i] = other
	case edit == 5: // a story folds what repeats
		cues[i] = cue{cues[j].act, cues[i].skip * d.below(2)}
	case edit == 6:
		cues[i], cues[j] = cues[j], cues[i]
	case edit == 7 && len(cues) > 1:
		return slices.Delete(cues, i, i+1)
	default:
		cues[i].skip = max(cues[i].skip+drawShift(d), 0)
	}
	return cues
}

func drawAct(d *dice, at sighting) act {
	if f, variant := d.fault(at.offer.Intersect(chaos.AllFaults), 0.8); f != chaos.None {
		return act{at.site, f, variant}
	}
	return act{site: at.site, fault: chaos.Pause}
}

// drawShift leans towards making a move sooner.
func drawShift(d *dice) int { return int(d.oneOf(-2, -1, -1, 1)) }

// nudgeMoves makes one edit in place, and leaves at least one move.
func nudgeMoves(d *dice, moves []chaos.Move, points []engine.Point) []chaos.Move {
	i, by := d.below(len(moves)), drawShift(d)
	switch edit := d.below(8); {
	case edit < 2 && len(moves) > 1:
		return slices.Delete(moves, i, i+1)
	case edit < 6 && len(points) > 0:
		p := points[d.below(len(points))]
		if edit == 2 { // another fault by the same actor, at about the same time
			p.Actor, p.Nth = moves[i].Actor, moves[i].Nth
		}
		f, variant := p.Offer.Draw(d.Uint64())
		other := p.Move(f)
		if other.Arg = variant; edit == 5 {
			return append(moves, other)
		}
		moves[i] = other
	case edit == 6:
		moves[i].Nth = max(moves[i].Nth+by, 1)
	default:
		for j, m := range moves[i:] {
			if m.Actor == moves[i].Actor {
				moves[i+j].Nth = max(m.Nth+by, 1)
			}
		}
	}
	return moves
}
