package search

import (
	"cmp"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
)

// The lanes from which schedules come.
const (
	laneSweep   = 's' // the single moves, and then the pairs
	laneSingles = '1' // the single moves, after which the search ends
	laneRandom  = 'r'
)

// The sweeps and chance take turns from the start. Each finds bugs in tens of
// schedules on which the other spends thousands.
const defaultLanes = string(laneSweep) + string(laneRandom)

// freshInputs is how many random schedules get an input of their own. After
// that, variety is worth less than the time that drawing one takes.
const freshInputs = 4096

// origin says why a job was planned.
type origin struct {
	// class is that of the candidate, if there was one.
	class uint64
	// borrowed marks a run that belongs to another shard, and is repeated only
	// to learn its steps.
	borrowed bool
}

// A planner chooses the next schedules.
type planner[I any] struct {
	cfg    Config
	lanes  string
	roots  []I
	rooted int

	singles, pairs frontier[I]
	// seen counts the candidates so far, by each of their hashes.
	seen       map[uint64]uint32
	enumerated int
	turn       int
	drawn      uint64
}

func newPlanner[I any](sweeps []I, cfg Config) *planner[I] {
	if cfg.Live || cfg.Tuning.UniformRate > 0 {
		sweeps = nil
	}
	return &planner[I]{cfg: cfg, lanes: cmp.Or(cfg.Tuning.Lanes, defaultLanes), roots: sweeps, seen: map[uint64]uint32{}}
}

// plan fills batch with up to size jobs, and reuses the memory of the last ones.
func (p *planner[I]) plan(batch []job[I], size int) []job[I] {
	batch = slices.Grow(batch[:0], size)[:size]
	for i := range batch {
		j := &batch[i]
		*j = job[I]{tally: j.tally, plan: chaos.Plan{Without: p.cfg.Without}}
		if p.rooted < len(p.roots) {
			j.input, j.plan.Survey, j.origin.borrowed = &p.roots[p.rooted], true, !p.cfg.Shard.owns(0)
			p.rooted++
			continue
		}
		lane := p.lanes[p.turn%len(p.lanes)]
		p.turn++
		switch {
		case lane != laneRandom && p.singles.Len() > 0:
			p.extend(j, p.singles.next())
			j.plan.Survey = lane == laneSweep
		case lane == laneSingles:
			return batch[:i]
		case lane == laneSweep && p.pairs.Len() > 0:
			p.extend(j, p.pairs.next())
		default:
			p.draw(j)
		}
	}
	return batch
}

func (p *planner[I]) extend(j *job[I], c candidate[I]) {
	j.input, j.plan.Moves, j.origin.class = c.from.input, c.moves(), c.class()
}

func (p *planner[I]) draw(j *job[I]) {
	n := p.drawn
	p.drawn++
	seed := mix(p.cfg.Seed, p.cfg.Shard.nth(n))
	j.inputSeed = ^seed
	switch {
	case p.cfg.Live:
		j.plan.Random = drawLive(seed)
	case p.cfg.Tuning.UniformRate > 0:
		j.plan.Random = drawUniform(seed, p.cfg.Tuning.UniformRate)
	case p.cfg.only:
		j.input, j.plan.Random = &p.roots[n%uint64(len(p.roots))], drawSparse(seed)
	default:
		if j.plan.Random = DrawRandom(seed); n >= freshInputs {
			j.inputSeed = mix(^p.cfg.Seed, p.cfg.Shard.nth(n/inputReuse))
		}
	}
}

// learn takes in a job that has run, and queues the schedules that extend it.
func (p *planner[I]) learn(j *job[I]) {
	moves := j.plan.Moves
	switch len(moves) {
	case 1:
		p.singles.run++
	case 2:
		p.pairs.run++
	}
	if !j.plan.Survey {
		return
	}
	from := &node[I]{input: j.input, moves: moves, class: j.origin.class, spots: j.spots}
	// That an actor stands paused does not show in the history, yet is part of the state.
	var paused uint64
	if len(moves) > 0 && moves[0].Fault == chaos.Pause {
		paused = from.class
	}
	for i, s := range from.spots {
		if paused != 0 && s.Actor == moves[0].Actor {
			paused = 0
		}
		for f := range s.Offer.Each() {
			c := candidate[I]{from: from, spot: int32(i), fault: f}
			if len(moves) > 0 {
				p.pairs.add(c, p.staleness(c, s.state+paused))
			} else if p.enumerated++; p.cfg.Shard.owns(p.enumerated) {
				p.singles.add(c, p.staleness(c, s.state))
			}
		}
	}
}

// staleness ranks a candidate by how much it resembles earlier ones. Last come
// those that make a known move in a known state, as when they only reorder
// independent steps; before them, those whose moves are at known sites; and
// among equals, a move that is seldom possible goes first. Nothing is skipped,
// so a sweep that ends is complete.
func (p *planner[I]) staleness(c candidate[I], state uint64) uint32 {
	move := mix(c.from.spots[c.spot].site, uint64(c.fault))
	return min(p.count(mix(move, state)), 1)<<18 | min(p.count(c.class()), 3)<<16 | min(p.count(^move), 1<<16-1)
}

func (p *planner[I]) count(key uint64) uint32 {
	n := p.seen[key]
	p.seen[key] = n + 1
	return n
}

func (p *planner[I]) coverage() (singles, pairs Sweep) {
	singles, pairs = Sweep{Run: p.singles.run, Of: p.singles.added}, Sweep{Run: p.pairs.run, Of: p.pairs.added}
	singles.Complete = len(p.roots) > 0 && p.rooted == len(p.roots) && singles.Run == singles.Of
	pairs.Complete = singles.Complete && pairs.Run == pairs.Of
	return singles, pairs
}
