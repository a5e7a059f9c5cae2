package search

import (
	"hash/maphash"
	"strings"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// A spot is a point of a run, with hashes that say which others it resembles.
// They only ever set the order of schedules, so a collision costs nothing else.
type spot struct {
	engine.Point
	// site is the place in the code: the actor's role, its step, and what it last did.
	site uint64
	// state is what has happened to the messages, whichever of two like actors
	// did it, and in whichever order independent things happened.
	state uint64
}

// An observer finds the spots of one run after another.
type observer struct {
	actors   map[string]actorPast
	messages map[[2]string]uint64
	state    uint64
}

type actorPast struct {
	last uint64
	// silent counts its steps since its last event.
	silent uint64
}

var hashSeed = maphash.MakeSeed()

func hash(s string) uint64 { return maphash.String(hashSeed, s) }

// role is an actor's name without its number.
func role(actor string) uint64 { return hash(strings.TrimRight(actor, "0123456789")) }

func (o *observer) observe(trace *engine.Trace) []spot {
	if o.actors == nil {
		o.actors, o.messages = map[string]actorPast{}, map[[2]string]uint64{}
	}
	clear(o.actors)
	clear(o.messages)
	o.state = 0
	spots := make([]spot, 0, len(trace.Points))
	seen := 0
	for _, p := range trace.Points {
		for ; seen < p.Events; seen++ {
			o.add(&trace.History[seen])
		}
		past := o.actors[p.Actor]
		site := mix(mix(role(p.Actor), uint64(p.Op)), past.last)
		spots = append(spots, spot{Point: p, site: site, state: mix(o.state, past.silent)})
		past.silent++
		o.actors[p.Actor] = past
	}
	return spots
}

func (o *observer) add(e *model.Event) {
	what := mix(uint64(e.Op), role(e.By))
	if e.Note != nil {
		what = mix(mix(what, hash(e.Note.Text)), hash(e.Note.Fault))
	}
	o.actors[e.By] = actorPast{last: what}
	// The state is a sum, so the order between messages does not show in it.
	key := [2]string{e.ID, e.Sub}
	before := o.messages[key]
	after := mix(before, what)
	o.messages[key] = after
	o.state += after - before
}
