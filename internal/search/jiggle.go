package search

import (
	"slices"

	"github.com/ackward-dev/ackward/chaos"
)

// detour is how much longer than the best a failure may be for jiggle to go on from it.
const detour = 6

// jiggle makes a few edits at once, by chance, and goes on from any result that
// is not much worse. That gets out of the hollows in which no one edit gains
// anything. It returns the first that is better, or else the last.
func (r *reducer[I]) jiggle(tries int) *Failure[I] {
	d := dice{start: uint64(r.left)}
	d.rewind()
	at, goal := r.current, r.length(r.current)
	points, smaller := r.pointsAfter(nil), r.worker.system.Smaller(at.Input)
	for ; tries > 0 && len(at.Moves) > 0 && r.length(at) >= goal && !r.spent(); tries-- {
		input, moves := at.Input, slices.Clone(at.Moves)
		if len(smaller) > 0 && d.chance(0.15) {
			input = smaller[d.below(len(smaller))]
		}
		for range 1 + d.below(3) {
			moves = nudge(&d, moves, points)
		}
		if f := r.try(input, moves); f != nil && r.length(f) <= goal+detour {
			at, smaller = f, r.worker.system.Smaller(f.Input)
		}
	}
	return at
}

// nudge makes one edit in place, and leaves at least one move.
func nudge(d *dice, moves []chaos.Move, points []chaos.Point) []chaos.Move {
	i, by := d.below(len(moves)), int(d.oneOf(-2, -1, -1, 1))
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
