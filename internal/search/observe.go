package search

import "github.com/ackward-dev/ackward/chaos"

// A sight is what the planner keeps of a surveyed run.
type sight struct {
	points []chaos.Point
}

type observer struct{}

func (o *observer) observe(trace *chaos.Trace, into *sight) {
	into.points = append(into.points[:0], trace.Points...)
}
