package search

import (
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

// Lanes says where schedules come from.
type Lanes uint8

// The lanes.
const (
	// AllLanes has the sweeps and the storms take turns.
	AllLanes Lanes = iota
	// SweepsFirst turns to storms only when the sweeps are complete.
	SweepsFirst
	// StormsOnly sweeps nothing.
	StormsOnly
	// SinglesOnly ends the search after the single moves.
	SinglesOnly
)

// inputReuse is how many storms in a row share one input.
const inputReuse = 16

// freshInputs is how many storms get an input of their own. After
// that, variety is worth less than the time that drawing one takes.
const freshInputs = 1024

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
	roots  []I
	rooted int

	singles, pairs frontier[I]
	// seen counts the candidates so far, by each of their hashes.
	seen       map[uint64]uint32
	enumerated int

	atlas atlas
	drawn uint64
	// turns counts the jobs, and owed is how many of the next are the sweeps'.
	turns int
	owed  float64
}

func newPlanner[I any](sweeps []I, cfg Config) *planner[I] {
	if cfg.Live || cfg.Tuning.UniformRate > 0 || cfg.Tuning.Lanes == StormsOnly {
		sweeps = nil
	}
	return &planner[I]{cfg: cfg, roots: sweeps, seen: map[uint64]uint32{}}
}

// plan fills batch with up to size jobs, and reuses the memory of the last ones.
func (p *planner[I]) plan(batch []job[I], size int) []job[I] {
	p.atlas.weigh()
	batch = slices.Grow(batch[:0], size)[:size]
	for i := range batch {
		j := &batch[i]
		*j = job[I]{tally: j.tally, visits: j.visits[:0], plan: engine.Plan{Without: p.cfg.Without}}
		if p.rooted < len(p.roots) {
			j.input, j.plan.Survey, j.origin.borrowed = &p.roots[p.rooted], true, !p.cfg.Shard.owns(0)
			if p.rooted++; p.rooted == len(p.roots) {
				return batch[:i+1] // what follows depends on how many moves they show
			}
			continue
		}
		singlesOnly := p.cfg.Tuning.Lanes == SinglesOnly
		switch sweeps := p.sweepsTurn(); {
		case sweeps && p.singles.Len() > 0:
			p.extend(j, p.singles.next())
			j.plan.Survey = !singlesOnly
		case singlesOnly:
			return batch[:i]
		case sweeps && p.pairs.Len() > 0:
			p.extend(j, p.pairs.next())
		default:
			p.draw(j)
		}
	}
	return batch
}

// budget is the number of schedules to run, or 0. It may grow as the sweeps find more to do.
func (p *planner[I]) budget() int {
	budget := p.cfg.Schedules
	if p.cfg.Stretch && !p.pairsFit(budget) {
		budget *= 2
	}
	switch {
	case budget == 0 || !p.cfg.EverySingle:
		return budget
	case p.cfg.Grow || p.cfg.Tuning.Grow: // The storms find most of the deeper bugs, so they keep a share.
		return max(budget, p.needs()+p.cfg.Schedules/3)
	}
	return max(budget, len(p.roots))
}

// needs is the least budget that completes the single moves, once surveying is over.
func (p *planner[I]) needs() int { return len(p.roots) + p.singles.added }

// surveying reports whether the search must go on whatever its budget, to count the single moves.
func (p *planner[I]) surveying() bool { return p.cfg.EverySingle && p.rooted < len(p.roots) }

// pairsFit reports whether all pairs would leave the storms a third of budget.
func (p *planner[I]) pairsFit(budget int) bool { return 3*p.pairs.added <= 2*budget }

// firstShare is the sweeps' share of the first jobs.
const firstShare = 0.1

// sweepsTurn shares the jobs out. The single moves show the storms the way to
// rare code, but a sweep finds a bug less often than a storm does, so it starts
// slowly. It gets all of the budget's end if that completes it, but the pairs
// only if they fit.
func (p *planner[I]) sweepsTurn() bool {
	p.turns++
	budget := p.budget()
	share := firstShare + float64(p.turns)/4096
	left := budget - p.turns - len(p.roots) - budget/64 // with a margin
	switch {
	case p.cfg.Tuning.Lanes != AllLanes:
		return true
	case p.singles.Len() > 0 && p.cfg.EverySingle && p.cfg.For > 0: // there is no telling when time runs out
		return true
	case p.singles.Len() > 0:
		if p.singles.added < budget && left <= p.singles.Len() {
			return true
		}
		p.owed += min(share, 0.3)
	case budget > 0 && !p.pairsFit(budget):
		p.owed += firstShare
	case budget > 0 && left <= p.pairs.Len():
		return true
	default:
		p.owed += min(share, 0.5)
	}
	if p.owed < 1 {
		return false
	}
	p.owed--
	return true
}

func (p *planner[I]) extend(j *job[I], c candidate[I]) {
	j.input, j.plan.Moves, j.origin.class = c.from.input, c.moves(), c.class()
}

func (p *planner[I]) draw(j *job[I]) {
	n := p.drawn
	p.drawn++
	seed := mix(p.cfg.Seed, p.cfg.Shard.nth(n))
	if j.inputSeed = ^seed; n >= freshInputs && p.cfg.Tuning.UniformRate == 0 {
		j.inputSeed = mix(^p.cfg.Seed, p.cfg.Shard.nth(n/inputReuse))
	}
	switch {
	case p.cfg.Live:
		j.plan.Random = drawLive(seed)
	case p.cfg.Tuning.UniformRate > 0:
		j.plan.Pilot = &uniform{dice: dice{start: seed}, rate: p.cfg.Tuning.UniformRate}
	default:
		j.storm, j.stormSeed = true, seed
	}
}

// learn takes in a job that has run, and queues the schedules that extend it.
func (p *planner[I]) learn(j *job[I]) {
	p.atlas.learn(j.visits)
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

// staleness ranks a candidate by how much it resembles earlier ones. First
// comes one fault of each kin at each site. Last come those that make a known
// move in a known state, as when they only reorder independent steps; before
// them, those whose moves are at known sites; and among equals, a move that is
// seldom possible goes first. Nothing is skipped, so a sweep that ends is complete.
func (p *planner[I]) staleness(c candidate[I], state uint64) uint32 {
	site := c.from.spots[c.spot].site
	move, kin := mix(site, uint64(c.fault)), mix(mix(^c.from.class, site), uint64(kinOf(c.fault)))
	return min(p.count(kin), 1)<<19 | min(p.count(mix(move, state)), 1)<<18 | min(p.count(c.class()), 3)<<16 | min(p.count(^move), 1<<16-1)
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
