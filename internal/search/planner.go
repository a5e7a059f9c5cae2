package search

import (
	"cmp"
	"os"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
)

// defaultLanes is the mix of schedules, a letter for each in turn: s for the
// sweep, d for a deeper one and r for a random one.
const defaultLanes = "sssr"

// maxDeep bounds the deeper schedules that wait, and so the search's memory.
const maxDeep = 100_000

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

	singles, pairs, deep frontier[I]
	// seen counts the candidates so far, by each of their hashes.
	seen       map[uint64]uint64
	enumerated int
	turn       int
	drawn      uint64
}

func newPlanner[I any](sweeps []I, cfg Config) *planner[I] {
	lanes := cmp.Or(cfg.Tuning.Lanes, defaultLanes)
	if cfg.Live || cfg.Tuning.UniformRate > 0 {
		sweeps = nil
	}
	return &planner[I]{cfg: cfg, lanes: lanes, roots: sweeps, seen: map[uint64]uint64{}}
}

// plan fills batch with size jobs, and reuses the memory of the last ones.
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
		case lane == 's' && p.singles.Len() > 0:
			p.extend(j, &p.singles)
		case lane == 's' && p.pairs.Len() > 0:
			p.extend(j, &p.pairs)
		case lane == 'd' && p.deep.Len() > 0:
			p.extend(j, &p.deep)
		default:
			p.draw(j)
		}
	}
	return batch
}

func (p *planner[I]) extend(j *job[I], f *frontier[I]) {
	c := f.next()
	j.input, j.plan.Moves, j.origin.class = c.from.input, c.moves(), c.class()
	j.plan.Survey = f == &p.singles || c.rank>>rankRepeats == 0 && p.deep.added < maxDeep && slices.Contains([]byte(p.lanes), 'd')
}

func (p *planner[I]) draw(j *job[I]) {
	n := p.drawn
	p.drawn++
	seed := mix(p.cfg.Seed, p.cfg.Shard.nth(n))
	// Early on, variety matters more than the cost of drawing an input.
	if j.inputSeed = ^seed; n >= defaultVariety && !p.cfg.Live && p.cfg.Tuning.UniformRate == 0 {
		j.inputSeed = mix(^p.cfg.Seed, p.cfg.Shard.nth(n/inputReuse))
	}
	switch {
	case p.cfg.Live:
		j.plan.Random = drawLive(seed)
	case p.cfg.Tuning.UniformRate > 0:
		j.plan.Random = drawUniform(seed, p.cfg.Tuning.UniformRate)
	default:
		j.plan.Random = DrawRandom(seed)
		if p.cfg.only {
			j.input, j.plan.Random.Faults, j.plan.Random.MaxFaults = &p.roots[n%uint64(len(p.roots))], chaos.AllFaults, min(j.plan.Random.MaxFaults, 6)
		}
	}
}

const defaultVariety = 4096

const rankRepeats = 40

var exp = os.Getenv("EXP")

// learn takes in a job that has run.
func (p *planner[I]) learn(j *job[I]) {
	depth := len(j.plan.Moves)
	levels := [...]*frontier[I]{&p.singles, &p.pairs, &p.deep}
	if depth > 0 {
		levels[min(depth, 3)-1].run++
	}
	if !j.plan.Survey {
		return
	}
	from := &node[I]{input: j.input, moves: j.plan.Moves, class: j.origin.class, spots: j.spots}
	var paused uint64
	if depth > 0 && j.plan.Moves[depth-1].Fault == chaos.Pause {
		paused = from.class
	}
	for i, s := range from.spots {
		if paused != 0 && s.Actor == j.plan.Moves[depth-1].Actor {
			paused = 0
		}
		for f := range s.Offer.Each() {
			if depth == 0 {
				if p.enumerated++; !p.cfg.Shard.owns(p.enumerated) {
					continue
				}
			}
			c := candidate[I]{from: from, spot: int32(i), fault: f}
			move := mix(s.site, uint64(f))
			repeats := min(p.count(c.class()), 3)
			if p.count(mix(move, s.state+paused)) > 0 {
				repeats += 4
			}
			if depth >= 2 && repeats > 0 {
				continue
			}
			var near uint64
			switch exp {
			case "near":
				near = uint64(i)
			case "site":
				near = p.count(^move)
			case "rand":
				near = mix(p.cfg.Seed, uint64(p.singles.added+p.pairs.added+p.deep.added)) >> 50
			}
			level := levels[min(depth, 2)]
			c.rank = repeats<<rankRepeats | min(near, 1<<16-1)<<24 | uint64(level.added)&(1<<24-1)
			level.add(c)
		}
	}
}

func (p *planner[I]) count(key uint64) uint64 {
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
