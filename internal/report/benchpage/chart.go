package benchpage

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A chart is lines in their own units. Drawing it puts them on the page's grid.
type chart struct {
	title, caption string
	x, y           axis
	lines          []line
}

type line struct {
	name           string
	colour         int
	dashed, marked bool
	points         []point
}

type point struct{ x, y float64 }

type axis struct {
	title  string
	log    bool
	label  func(float64) string
	lo, hi float64 // of the scaled values
}

// The plot's edges within the SVG of page.html, and the colours of page.css.
const (
	plotLeft, plotRight = 70, 620
	plotTop, plotBottom = 12, 290
	lineColours         = 7
)

// A drawing is what the template makes of a chart.
type drawing struct {
	Title, Caption, XTitle, YTitle string
	XTicks, YTicks                 []tick
	Lines                          []drawnLine
}

type tick struct {
	At    float64
	Label string
}

type drawnLine struct {
	Name, Path string
	Colour     int
	Dashed     bool
	Marks      []dot
}

type dot struct {
	X, Y  float64
	Label string
}

// draw leaves out the charts that have no point.
func draw(charts ...chart) []drawing {
	var drawings []drawing
	for _, c := range charts {
		if c.lines = slices.DeleteFunc(c.lines, func(l line) bool { return len(l.points) == 0 }); len(c.lines) > 0 {
			drawings = append(drawings, c.draw())
		}
	}
	return drawings
}

func (c chart) draw() drawing {
	var xs, ys []float64
	for _, l := range c.lines {
		for _, p := range l.points {
			xs, ys = append(xs, p.x), append(ys, p.y)
		}
	}
	d := drawing{
		Title: c.title, Caption: c.caption, XTitle: c.x.title, YTitle: c.y.title,
		XTicks: c.x.fit(xs, plotLeft, plotRight), YTicks: c.y.fit(ys, plotBottom, plotTop),
	}
	for _, l := range c.lines {
		slices.SortStableFunc(l.points, func(a, b point) int { return cmp.Compare(a.x, b.x) })
		drawn := drawnLine{Name: l.name, Colour: l.colour % lineColours, Dashed: l.dashed}
		var path strings.Builder
		for _, p := range l.points {
			x, y := c.x.place(p.x, plotLeft, plotRight), c.y.place(p.y, plotBottom, plotTop)
			fmt.Fprintf(&path, "%g,%g ", x, y)
			if l.marked || len(l.points) == 1 {
				drawn.Marks = append(drawn.Marks, dot{x, y, c.y.label(p.y) + " at " + c.x.label(p.x)})
			}
		}
		drawn.Path = path.String()
		d.Lines = append(d.Lines, drawn)
	}
	return d
}

// fit sets the axis to round bounds around values, and returns its ticks. A
// straight axis starts at zero. A logarithmic one has zeros on its lower edge.
func (a *axis) fit(values []float64, from, to float64) []tick {
	top, step := max(slices.Max(values), 1e-3), 1.0
	if a.log {
		bottom := top
		for _, v := range values {
			if v > 0 {
				bottom = min(bottom, v)
			}
		}
		a.lo = math.Floor(math.Log10(bottom))
		a.hi = max(math.Ceil(math.Log10(top)-1e-6), a.lo+1)
	} else {
		unit := math.Pow10(int(math.Floor(math.Log10(top))) - 1)
		for _, times := range []float64{20, 10, 5, 2} {
			if top/(times*unit) <= 6 {
				step = times * unit
			}
		}
		a.lo, a.hi = 0, math.Ceil(top/step)*step
	}
	var ticks []tick
	for i := range int(math.Round((a.hi-a.lo)/step)) + 1 {
		v := a.lo + float64(i)*step
		if a.log {
			v = math.Pow10(int(v))
		}
		ticks = append(ticks, tick{a.place(v, from, to), a.label(v)})
	}
	return ticks
}

func (a *axis) place(v, from, to float64) float64 {
	if a.log {
		v = max(math.Log10(v), a.lo)
	}
	return math.Round(10*(from+(to-from)*(v-a.lo)/(a.hi-a.lo))) / 10
}
