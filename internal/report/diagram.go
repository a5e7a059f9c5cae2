package report

import (
	"cmp"
	"slices"

	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

// maxRows keeps a page quick to open, however long the history.
const maxRows = 2000

// A diagram is what the page's script draws. Its text is escaped already.
type diagram struct {
	Rows   []row  `json:"rows"`
	Cases  []tale `json:"cases"`
	Broker string `json:"broker"`
}

type row struct {
	Pos   int    `json:"pos"`
	Op    string `json:"op"`
	Actor string `json:"actor"`
	Text  string `json:"text"`
	ID    string `json:"id,omitempty"`
	Key   string `json:"key,omitempty"`
	Sub   string `json:"sub,omitempty"`
	At    string `json:"at,omitempty"`
	Fault string `json:"fault,omitempty"`
}

// A tale is one violation and its story.
type tale struct {
	story.Story
	Mark, Cause string
	Proof       []int
}

func newDiagram(p Page) diagram {
	d := diagram{Rows: []row{}, Cases: []tale{}, Broker: story.Broker}
	picker := story.NewPicker(p.Result.Violations, len(p.History))
	for _, e := range p.History {
		picker.Add(e)
	}
	events, positions, violations := picker.Excerpt()

	// Stories come first in the page's budget, and whole or not at all.
	shown := map[int]bool{}
	for i, v := range violations {
		s := p.Story
		if i > 0 || s.Headline == "" {
			s = story.Tell(events, v)
			for _, step := range s.Steps {
				for j, at := range step.Events {
					step.Events[j] = positions[at]
				}
			}
		}
		t := tale{Story: escaped(s), Proof: p.Result.Violations[i].Events}
		t.Mark, t.Cause = story.Marks(v)
		d.Cases = append(d.Cases, t)
		for _, at := range t.Proof {
			shown[at] = true
		}
		for _, step := range t.Steps {
			for _, at := range step.Events {
				shown[at] = true
			}
		}
		if len(shown) > maxRows {
			break
		}
	}
	if len(violations) == 0 && p.Story.Headline != "" {
		d.Cases = append(d.Cases, tale{Story: escaped(p.Story)})
	}
	for _, at := range nearestFirst(positions, p.Result.Violations) {
		if len(shown) < maxRows {
			shown[at] = true
		}
	}

	var narrator story.Narrator
	keys := map[string]string{}
	for at, e := range p.History {
		if !shown[at] {
			continue
		}
		if _, ok := keys[e.ID]; !ok && e.Op == model.OpPublish {
			keys[e.ID] = e.Key
		}
		say := narrator.Say(e)
		d.Rows = append(d.Rows, row{
			Pos: at, Op: e.Op.String(), Actor: say.Actor, Text: say.Text(), At: say.At, Fault: say.Fault,
			ID: story.Name(e.ID), Key: story.Name(cmp.Or(keys[e.ID], e.Key)), Sub: story.Name(e.Sub),
		})
	}
	return d
}

// nearestFirst orders positions by their distance from the first violation.
func nearestFirst(positions []int, violations []model.Violation) []int {
	centre := 0
	if len(violations) > 0 && len(violations[0].Events) > 0 {
		events := violations[0].Events
		centre = events[len(events)/2]
	}
	distance := func(at int) int { return max(at-centre, centre-at) }
	return slices.SortedStableFunc(slices.Values(positions), func(a, b int) int { return distance(a) - distance(b) })
}

// escaped covers what a caller wrote into a story, and bounds a folded step.
func escaped(s story.Story) story.Story {
	const maxEvents = 12
	out := story.Story{Headline: story.Escape(s.Headline), Remedy: s.Remedy, Details: s.Details}
	for _, step := range s.Steps {
		out.Steps = append(out.Steps, story.Step{
			Actor: story.Escape(step.Actor), Text: story.Escape(step.Text), At: story.Escape(step.At),
			Fault: story.Escape(step.Fault), Events: step.Events[:min(len(step.Events), maxEvents)],
		})
	}
	return out
}
