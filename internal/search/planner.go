package search

import (
	"slices"

	"github.com/ackward-dev/ackward/chaos"
)

// origin says why a job was planned.
type origin struct {
	depth int // the number of planned moves, or -1 for a random schedule
	// borrowed marks a run that belongs to another shard, and is repeated only
	// to learn its steps.
	borrowed bool
}

type candidate[I any] struct {
	input  *I
	prefix []chaos.Move
	move   chaos.Move
}

// A planner chooses the next schedules: every single move, then pairs and
// random schedules in turn.
type planner[I any] struct {
	cfg            Config
	roots          []I
	rooted         int
	queue          [2][]candidate[I]
	singles, pairs Sweep
	enumerated     int
	turn           int
	drawn          uint64
}

func newPlanner[I any](sweeps []I, cfg Config) *planner[I] {
	if cfg.Live || cfg.Tuning.UniformRate > 0 {
		sweeps = nil
	}
	return &planner[I]{cfg: cfg, roots: sweeps}
}

func (p *planner[I]) plan(batch []job[I], size int) []job[I] {
	batch = slices.Grow(batch[:0], size)[:size]
	for i := range batch {
		j := &batch[i]
		*j = job[I]{tally: j.tally, sight: j.sight, plan: chaos.Plan{Without: p.cfg.Without}}
		p.turn++
		switch {
		case p.rooted < len(p.roots):
			j.input, j.plan.Survey, j.origin.borrowed = &p.roots[p.rooted], true, !p.cfg.Shard.owns(0)
			p.rooted++
		case len(p.queue[0]) > 0:
			p.take(j, 0)
		case len(p.queue[1]) > 0 && p.turn%4 != 0:
			p.take(j, 1)
		default:
			p.draw(j)
		}
	}
	return batch
}

func (p *planner[I]) take(j *job[I], level int) {
	c := p.queue[level][0]
	p.queue[level] = p.queue[level][1:]
	j.input, j.origin.depth = c.input, level+1
	j.plan.Moves, j.plan.Survey = append(slices.Clip(c.prefix), c.move), level == 0
}

func (p *planner[I]) draw(j *job[I]) {
	n := p.drawn
	p.drawn++
	seed := mix(p.cfg.Seed, p.cfg.Shard.nth(n))
	j.origin.depth, j.inputSeed = -1, mix(^p.cfg.Seed, p.cfg.Shard.nth(n/inputReuse))
	switch {
	case p.cfg.Live:
		j.plan.Random, j.inputSeed = drawLive(seed), ^seed
	case p.cfg.Tuning.UniformRate > 0:
		j.plan.Random, j.inputSeed = drawUniform(seed, p.cfg.Tuning.UniformRate), ^seed
	default:
		j.plan.Random = DrawRandom(seed)
		if p.cfg.only {
			j.input, j.plan.Random.Faults = &p.roots[0], chaos.AllFaults
		}
	}
}

func (p *planner[I]) learn(j *job[I]) {
	switch j.origin.depth {
	case 1:
		p.singles.Run++
	case 2:
		p.pairs.Run++
	}
	if !j.plan.Survey {
		return
	}
	for _, point := range j.sight.points {
		for f := range point.Offer.Each() {
			if j.origin.depth == 0 {
				if p.enumerated++; !p.cfg.Shard.owns(p.enumerated) {
					continue
				}
				p.singles.Of++
			} else {
				p.pairs.Of++
			}
			p.queue[j.origin.depth] = append(p.queue[j.origin.depth], candidate[I]{j.input, j.plan.Moves, point.Move(f)})
		}
	}
}

func (p *planner[I]) coverage() (singles, pairs Sweep) {
	singles, pairs = p.singles, p.pairs
	singles.Complete = len(p.roots) > 0 && p.rooted == len(p.roots) && singles.Run == singles.Of
	pairs.Complete = singles.Complete && pairs.Run == pairs.Of
	return singles, pairs
}
