package props

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

// A Report is a check's verdict, and what it rests on. The zero value is
// inconclusive.
type Report struct {
	model.Result
	Seed uint64 `json:"seed"`
	// Schedules counts the runs up to the verdict, and LiveRuns those among
	// them that were live. Runs made to shrink a failure are not counted.
	Schedules int     `json:"schedules"`
	LiveRuns  int     `json:"live_runs"`
	Steps     int     `json:"steps"`
	Seconds   float64 `json:"seconds"`
	// Faults counts how often each fault fired, of those that could.
	Faults map[chaos.Fault]int `json:"faults"`
	// Singles and Pairs say how far the sweeps got through every schedule of
	// one and of two moves. A move is a fault or a pause.
	Singles Sweep `json:"singles"`
	Pairs   Sweep `json:"pairs"`
	// Guarantees has a line for each guarantee of a broker.
	Guarantees []Guarantee `json:"guarantees,omitempty"`
	// Unseen lists the situations of interest that no run reached.
	Unseen []string `json:"unseen,omitempty"`
	// Declare holds lines of Go for the [Service] literal. One that is true of
	// the service may settle the check.
	Declare []string `json:"declare,omitempty"`
	// Notes are things to know about the verdict.
	Notes []string `json:"notes,omitempty"`

	// Story tells the violation, and History is its run.
	Story   string        `json:"story,omitempty"`
	History []model.Event `json:"-"`
	// Schedule is the text that repeats that run, for [Search.Script]. It is
	// empty if the run cannot be replayed.
	Schedule string `json:"schedule,omitempty"`

	subject string
	story   story.Story
	files   map[string][]byte
	savedAs string
}

// A Sweep is how far a search got through a finite set of schedules.
type Sweep struct {
	Run int `json:"run"`
	// Of is the size of the set, as far as the search has seen it.
	Of       int  `json:"of"`
	Complete bool `json:"complete"`
}

// A Guarantee is the verdict on one promise. Inconclusive means not checked.
type Guarantee struct {
	Name    string        `json:"name"`
	Verdict model.Verdict `json:"verdict"`
	// Reason says why it was not checked.
	Reason string `json:"reason,omitempty"`
}

// String returns the report for people: the story of a violation, or else the
// verdict and what it covers.
func (r Report) String() string {
	var b strings.Builder
	switch {
	case r.Story != "":
		b.WriteString(strings.TrimRight(r.Story, "\n") + "\n" + r.declarations())
	case r.Verdict == model.Held:
		fmt.Fprintf(&b, "held: %s\n%s", r.effort(), r.Coverage())
	default:
		fmt.Fprintf(&b, "inconclusive: %s\n%s", r.Reason, r.declarations())
		if r.Schedules > 0 {
			fmt.Fprintf(&b, "  after %s\n%s", r.effort(), r.Coverage())
		}
	}
	for _, note := range r.Notes {
		fmt.Fprintf(&b, "  Note: %s\n", note)
	}
	return b.String()
}

func (r Report) declarations() string {
	if len(r.Declare) == 0 {
		return ""
	}
	lines := strings.ReplaceAll(strings.Join(r.Declare, "\n"), "\n", "\n    ")
	return "  Add to the Service, if it is true:\n    " + lines + "\n"
}

func (r Report) effort() string {
	runs := count(r.Schedules, "schedule")
	if r.LiveRuns == r.Schedules {
		runs = count(r.LiveRuns, "live run")
	} else if r.LiveRuns > 0 {
		runs += fmt.Sprintf(" (%d live)", r.LiveRuns)
	}
	return fmt.Sprintf("%s, %s, %.1f s, seed %d", runs, count(r.Steps, "step"), r.Seconds, r.Seed)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Coverage returns, for people, a line for each guarantee, how often each fault
// fired, how far the sweeps got, and what never happened.
func (r Report) Coverage() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	if len(r.Guarantees) > 0 {
		fmt.Fprintln(w)
	}
	for _, g := range r.Guarantees {
		if g.Verdict == model.Inconclusive {
			fmt.Fprintf(w, "  %s\tnot checked: %s\n", g.Name, g.Reason)
		} else {
			fmt.Fprintf(w, "  %s\t%s\n", g.Name, g.Verdict)
		}
	}
	fmt.Fprintln(w)
	const columns = 3
	for row := range slices.Chunk(slices.Sorted(maps.Keys(r.Faults)), columns) {
		var cells []string
		for _, f := range row {
			times := "never"
			if n := r.Faults[f]; n > 0 {
				times = humanize.Comma(int64(n))
			}
			cells = append(cells, fmt.Sprintf("  %s\t%s", f, times))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // a strings.Builder does not fail
	if r.Singles.Of > 0 {
		fmt.Fprintf(&b, "\n  Swept %s single moves and %s pairs.\n", r.Singles, r.Pairs)
	}
	if len(r.Unseen) > 0 {
		fmt.Fprintf(&b, "  Never seen: %s.\n", strings.Join(r.Unseen, "; "))
	}
	return b.String()
}

// String returns "all 120" or "80 of 120".
func (s Sweep) String() string {
	if s.Complete {
		return "all " + humanize.Comma(int64(s.Of))
	}
	return humanize.Comma(int64(s.Run)) + " of " + humanize.Comma(int64(s.Of))
}
