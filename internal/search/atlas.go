package search

import (
	"math"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

const (
	maxRecipes = 8
	// A recipe holds a run's last faults before the site, or its pauses if
	// there were few and nothing else.
	recipeFaults, recipePauses = 6, 3
)

// A recipe is moves that have led to a site.
type recipe []act

// A landmark is a site that some run has reached.
type landmark struct {
	site engine.Site
	// offer holds the moves that have been possible there.
	offer chaos.Faults
	runs  int
	rare  bool
	// cost is that of the cheapest way there, and recipes holds ways of that cost.
	cost    int
	recipes []recipe
}

// An atlas knows which code is seldom reached, and how to get there. A deep
// bug mostly sits in such code: a retry, a fallback, a recovery. Chance must
// draw the way there and the last move together, but a storm that has the
// recipe only the last.
//
// Workers read it during a batch, and it changes only between batches.
type atlas struct {
	bySite map[engine.Site]*landmark
	// all is in the order of discovery, which unlike a site's value is the same in every process.
	all  []*landmark
	runs int
	// offered holds every fault that some step has offered.
	offered chaos.Faults
	// rare holds the goals for storms, and upTo the running sum of their weights.
	rare []*landmark
	upTo []float64
	// ripeRuns counts the runs in which a hint named each fault, and oftenRipe holds those of many.
	ripeRuns  Counts
	oftenRipe chaos.Faults
}

// A visit is what a run has to tell the atlas of one site.
type visit struct {
	site        engine.Site
	offer, ripe chaos.Faults
	cost        int
	// way is nil unless it may be worth keeping.
	way recipe
}

// cost ranks the ways to a site: by their faults, and those without any by their pauses.
func (s sighting) cost() int {
	if s.faults > 0 {
		return recipePauses + 1 + s.faults
	}
	return min(s.acts, recipePauses+1)
}

func (m *landmark) wants(cost int) bool {
	return m == nil || cost < m.cost || cost == m.cost && cost > 0 && len(m.recipes) < maxRecipes
}

// visits appends to list what the run in log has to tell.
func (a *atlas) visits(list []visit, log *logbook) []visit {
	for _, s := range log.sightings {
		v := visit{site: s.site, offer: s.offer, ripe: s.ripe, cost: s.cost()}
		if a.bySite[s.site].wants(v.cost) {
			v.way = log.wayTo(s)
		}
		list = append(list, v)
	}
	return list
}

func (l *logbook) wayTo(s sighting) recipe {
	way := recipe{}
	for i := s.acts - 1; i >= 0 && len(way) < recipeFaults; i-- {
		if l.acts[i].fault != chaos.Pause || s.faults == 0 && s.acts <= recipePauses {
			way = append(way, l.acts[i])
		}
	}
	return way
}

func (a *atlas) learn(visits []visit) {
	if a.runs++; a.bySite == nil {
		a.bySite = map[engine.Site]*landmark{}
	}
	var ripe chaos.Faults
	for _, v := range visits {
		m := a.bySite[v.site]
		switch {
		case m == nil:
			m = &landmark{site: v.site, cost: v.cost, recipes: []recipe{v.way}}
			a.bySite[v.site], a.all = m, append(a.all, m)
		case v.cost < m.cost:
			m.cost, m.recipes = v.cost, []recipe{v.way}
		case m.wants(v.cost) && !slices.ContainsFunc(m.recipes, func(r recipe) bool { return slices.EqualFunc(r, v.way, act.like) }):
			m.recipes = append(m.recipes, v.way)
		}
		m.runs++
		m.offer = m.offer.Union(v.offer)
		a.offered = a.offered.Union(v.offer.Intersect(chaos.AllFaults))
		ripe = ripe.Union(v.ripe)
	}
	for f := range ripe.Each() {
		a.ripeRuns.Add(f, 1)
	}
}

// weigh chooses the goals of the next batch: the sites that need a move and
// that some runs miss, the rarer the likelier. A site with only one fault to
// offer is the harness's own, such as a nack.
func (a *atlas) weigh() {
	a.rare, a.upTo, a.oftenRipe = a.rare[:0], a.upTo[:0], chaos.Faults{}
	total := 0.0
	for _, m := range a.all {
		faults := m.offer.Intersect(chaos.AllFaults).Len()
		if m.rare = m.cost > 0 && faults > 1 && 5*m.runs <= 4*a.runs; m.rare {
			total += float64(faults) / math.Sqrt(float64(m.runs))
			a.rare, a.upTo = append(a.rare, m), append(a.upTo, total)
		}
	}
	for f := range a.offered.Each() {
		if 3*a.ripeRuns.Of(f) > a.runs {
			a.oftenRipe = a.oftenRipe.With(f)
		}
	}
}

// isRare counts a site that no run has reached as rare, once there has been a run.
func (a *atlas) isRare(site engine.Site) bool {
	if m := a.bySite[site]; m != nil {
		return m.rare
	}
	return a.runs > 0
}

// goal draws a rare site, or returns nil if none is known.
func (a *atlas) goal(d *dice) *landmark {
	if len(a.rare) == 0 {
		return nil
	}
	at, _ := slices.BinarySearch(a.upTo, d.fraction()*a.upTo[len(a.upTo)-1])
	return a.rare[at]
}

// plainSite draws a site that takes no move to reach, and that offers a fault
// and one of these moves. It returns nil if there is none.
func (a *atlas) plainSite(d *dice, moves chaos.Faults) (drawn *landmark) {
	seen := 0
	for _, m := range a.all {
		if m.cost == 0 && overlap(m.offer, moves) && overlap(m.offer, chaos.AllFaults) {
			if seen++; d.below(seen) == 0 {
				drawn = m
			}
		}
	}
	return drawn
}
