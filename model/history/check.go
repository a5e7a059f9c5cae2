package history

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A Report is the judgement of one or more files.
type Report struct {
	model.Result
	model.Summary
	// Skipped counts the lines that are neither events nor blank.
	Skipped int

	names  []string
	stamps []*[stampPage]stamp // by position, if several files were merged
	jumps  [][]jump            // by source
}

// A Place is a line of a file.
type Place struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

const stampPage = 4096

// A stamp is when and where an event was logged. The time is in nanoseconds
// from the first event's, split in two to keep the stamp at 12 bytes.
type stamp struct {
	high, low uint32
	source    uint32
}

func (s stamp) time() time.Duration { return time.Duration(uint64(s.high)<<32 | uint64(s.low)) }

// A jump says that a source's event with this index, from 0, is on this line.
// Those after it follow line by line, so only blank and skipped lines cost memory.
type jump struct{ index, line int }

// Check judges the history in sources, in memory that grows with the number of
// messages and not with their text. Two events of different sources prove an
// order only if their times differ, by skew or more. Loggers cut times short, so
// if a source is a log, with lines to skip or times that are not RFC 3339 in the
// field "time", they must also differ by the unit of the earlier one's source.
//
// Bad input gives an [*Error]. A history with an empty source is never held.
func Check(ctx context.Context, skew time.Duration, sources ...Source) (*Report, error) {
	r := &Report{jumps: make([][]jump, len(sources))}
	var checker model.Checker
	tallies := make([]tally, len(sources))
	if len(sources) > 1 {
		checker.Before = func(i, j int) bool {
			a, b := r.stamp(i), r.stamp(j)
			if a.source == b.source {
				return true
			}
			gap := b.time() - a.time()
			return gap >= max(skew, 1) &&
				(gap >= tallies[a.source].unit || !slices.ContainsFunc(tallies, func(t tally) bool { return t.logged }))
		}
	}
	counts, last := make([]int, len(sources)), make([]int, len(sources))
	var start time.Time
	position := 0
	for line, err := range scan(ctx, sources, tallies) {
		if err != nil {
			return nil, err
		}
		checker.Add(line.Event)
		s := line.Source
		if counts[s] == 0 || line.Number != last[s]+1 {
			r.jumps[s] = append(r.jumps[s], jump{counts[s], line.Number})
		}
		counts[s], last[s] = counts[s]+1, line.Number
		if len(sources) == 1 {
			continue
		}
		if position == 0 {
			start = line.Time
		}
		since := line.Time.Sub(start)
		if since.Abs() > maxSpan {
			return nil, &Error{sources[s].Name, line.Number, fmt.Errorf("the time, %v, is over a century from the first, %v", line.Time, start)}
		}
		if position%stampPage == 0 {
			r.stamps = append(r.stamps, new([stampPage]stamp))
		}
		*r.stamp(position) = stamp{uint32(since >> 32), uint32(since), uint32(s)}
		position++
	}
	r.Result, r.Summary = checker.Summarize()
	for i, source := range sources {
		r.names = append(r.names, source.Name)
		r.Skipped += tallies[i].skipped
	}
	if empty := slices.Index(counts, 0); empty >= 0 && r.Verdict != model.Violated {
		r.Verdict, r.Reason = model.Inconclusive, fmt.Sprintf("%s has no events", r.names[empty])
		if tallies[empty].skipped > 0 {
			r.Reason += `: none of its lines has one of the format's ops in a top-level field "op"`
		}
	}
	return r, nil
}

// maxSpan keeps the difference of any two stamps within a Duration.
const maxSpan = 100 * 365 * 24 * time.Hour

func (r *Report) stamp(position int) *stamp { return &r.stamps[position/stampPage][position%stampPage] }

// Place returns where a line of the same sources stands.
func (r *Report) Place(line *Line) Place { return Place{r.names[line.Source], line.Number} }

// Proofs returns, for each listed violation, the lines that prove it.
func (r *Report) Proofs() [][]Place {
	places := map[int]Place{}
	var wanted []int
	for _, v := range r.Violations {
		wanted = append(wanted, v.Events...)
	}
	slices.Sort(wanted)
	counts, next := make([]int, len(r.names)), 0
	for _, position := range wanted {
		source, index := 0, position
		if r.stamps != nil {
			for ; next < position; next++ {
				counts[r.stamp(next).source]++
			}
			source = int(r.stamp(position).source)
			index = counts[source]
		}
		jumps := r.jumps[source]
		j := jumps[sort.Search(len(jumps), func(i int) bool { return jumps[i].index > index })-1]
		places[position] = Place{r.names[source], j.line + index - j.index}
	}
	proofs := make([][]Place, len(r.Violations))
	for i, v := range r.Violations {
		for _, position := range v.Events {
			proofs[i] = append(proofs[i], places[position])
		}
	}
	return proofs
}
