// Package benchpage draws the results of a benchmark as an HTML page.
package benchpage

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/internal/figure"
	"github.com/ackward-dev/ackward/internal/report"
)

var (
	//go:embed page.css
	pageCSS string
	//go:embed page.html
	pageHTML string

	pageTemplate = template.Must(template.New("bench").Funcs(template.FuncMap{
		"rate": figure.Rate, "time": figure.Time, "percent": func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
	}).Parse(pageHTML))
)

// Write writes a benchmark's results as one HTML file with no script. A
// result that did not hold is in no chart.
func Write(w io.Writer, r bench.Report) error {
	var brokers []string
	var held []bench.Result
	for _, result := range r.Results {
		if !slices.Contains(brokers, result.Broker) {
			brokers = append(brokers, result.Broker)
		}
		if result.Speed != nil {
			held = append(held, result)
		}
	}
	// Of a sweep, the charts over time and by percentile show each broker's first result.
	firsts := slices.CompactFunc(slices.Clone(held), func(a, b bench.Result) bool { return a.Broker == b.Broker })
	colour := func(r bench.Result) int { return slices.Index(brokers, r.Broker) }

	err := pageTemplate.Execute(w, struct {
		bench.Report
		Charts []drawing
		CSS    template.CSS
	}{r, draw(
		overTime("Throughput over time", "messages a second", firsts, colour, func(p bench.Point) float64 { return p.MsgsPerSec }),
		byPercentile(firsts, colour),
		againstLoad(held, colour),
		overTime("Backlog over time", "confirmed and not yet acked", firsts, colour, func(p bench.Point) float64 { return float64(p.Backlog) }),
	), template.CSS(report.BaseCSS() + pageCSS)})
	if err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}

func latencyLabel(ns float64) string { return figure.Time(time.Duration(ns)) }

func overTime(title, unit string, results []bench.Result, colour func(bench.Result) int, value func(bench.Point) float64) chart {
	c := chart{
		title: title, caption: "The measured spans of the rounds, end to end.",
		x: axis{title: "seconds", label: figure.Rate}, y: axis{title: unit, label: figure.Brief},
	}
	var tops []float64
	for _, r := range results {
		l, top := line{name: r.Label(), colour: colour(r)}, 1.0
		for _, p := range r.Timeline {
			l.points, top = append(l.points, point{p.Seconds, value(p)}), max(top, value(p))
		}
		c.lines, tops = append(c.lines, l), append(tops, top)
	}
	// On a straight scale a slow broker would lie flat beside a fast one.
	c.y.log = len(tops) > 1 && slices.Max(tops) > 20*slices.Min(tops)
	return c
}

func byPercentile(results []bench.Result, colour func(bench.Result) int) chart {
	c := chart{
		title: "Latency by percentile", y: axis{title: "latency", log: true, label: latencyLabel},
		// x is the number of messages of which one is slower, so that the tail gets room.
		x: axis{title: "percentile", log: true, label: func(oneIn float64) string {
			return strconv.FormatFloat(100-100/oneIn, 'g', 6, 64) + "%"
		}},
	}
	for _, r := range results {
		for i, latency := range []bench.Latency{r.EndToEnd, r.Confirm} {
			l := line{name: r.Label() + [...]string{", end to end", ", confirm"}[i], colour: colour(r), dashed: i == 1, marked: true}
			for _, p := range latency.Curve {
				l.points = append(l.points, point{100 / (100 - p.Percent), float64(p.Latency)})
			}
			c.lines = append(c.lines, l)
		}
	}
	return c
}

func againstLoad(results []bench.Result, colour func(bench.Result) int) chart {
	c := chart{
		title: "Latency against load", caption: "End to end. One run is one point; --sweep draws the curve.",
		x: axis{title: "messages a second", label: figure.Brief}, y: axis{title: "latency", log: true, label: latencyLabel},
	}
	// A closed loop's latency is set by how much it keeps in flight, so it has
	// no place on a curve of open ones.
	swept := slices.ContainsFunc(results, func(r bench.Result) bool { return r.Load.Rate > 0 })
	if swept {
		c.caption = "End to end, counted from when each message was due, against the rate that was asked for."
	}
	results = slices.DeleteFunc(slices.Clone(results), func(r bench.Result) bool { return r.EndToEnd.Samples == 0 || swept && r.Load.Rate == 0 })
	for i, r := range results {
		if i == 0 || r.Broker != results[i-1].Broker {
			c.lines = append(c.lines,
				line{name: r.Broker + ", p50", colour: colour(r), marked: true},
				line{name: r.Broker + ", p99", colour: colour(r), marked: true, dashed: true})
		}
		rate, p50, p99 := cmp.Or(r.Load.Rate, r.MsgsPerSec), &c.lines[len(c.lines)-2], &c.lines[len(c.lines)-1]
		p50.points = append(p50.points, point{rate, float64(r.EndToEnd.P50)})
		p99.points = append(p99.points, point{rate, float64(r.EndToEnd.P99)})
	}
	c.x.log = len(c.lines) > 2
	return c
}
