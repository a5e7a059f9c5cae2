package bench

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"golang.org/x/perf/benchfmt"

	"github.com/ackward-dev/ackward/internal/figure"
	"github.com/ackward-dev/ackward/model"
)

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// printable keeps a broker's words from steering the terminal or the table.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, s)
}

// String describes the load in words, all but its rate and duration.
func (l Load) String() string {
	l = l.withDefaults()
	parts := []string{
		fmt.Sprintf("%s on %s", count(orZero(l.Size), "byte"), count(orZero(l.Keys), "key")),
		fmt.Sprintf("%s sending %d at a time", count(l.Publishers, "publisher"), l.Batch),
		fmt.Sprintf("%s taking up to %d", count(l.Consumers, "consumer"), l.Receive),
	}
	add := func(on bool, format string, args ...any) {
		if on {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(l.Subscriptions > 1, "in each of %s", count(l.Subscriptions, "subscription"))
	add(l.Skew > 0, "skew %g", l.Skew)
	add(l.Work > 0, "%v of work", l.Work)
	add(l.InFlight > 0, "%d in flight", l.InFlight)
	add(l.LoseAcks > 0, "%g%% of acks lost", figure.Round(100*l.LoseAcks, 6))
	add(l.Backlog > 0, "a backlog of %s", humanize.Comma(int64(l.Backlog)))
	add(l.Kill, "one kill")
	return strings.Join(parts, ", ")
}

// Label names a result among those of one run: the broker, and its rate if set.
func (r Result) Label() string {
	if r.Load.Rate > 0 {
		return printable(r.Broker) + " at " + figure.Rate(r.Load.Rate)
	}
	return printable(r.Broker)
}

// Name is the result's name in the Go benchmark format, without the leading
// "Benchmark". Results with the same name did the same work.
func (r Result) Name() string {
	l := r.Load
	var name strings.Builder
	fmt.Fprintf(&name, "PublishToAck/broker=%s/check=%s/batch=%d/publishers=%d",
		strings.NewReplacer(" ", "_", "/", "_").Replace(printable(r.Broker)), l.Check, l.Batch, l.Publishers)
	usual := Load{Batch: l.Batch, Work: l.Work}.withDefaults()
	for _, f := range []struct {
		key          string
		value, usual any
	}{
		{"size", orZero(l.Size), usual.Size}, {"receive", l.Receive, usual.Receive}, {"consumers", l.Consumers, 1},
		{"subscriptions", l.Subscriptions, 1}, {"keys", orZero(l.Keys), usual.Keys}, {"skew", l.Skew, 0.0},
		{"work", l.Work, time.Duration(0)}, {"rate", strconv.FormatFloat(l.Rate, 'f', -1, 64), "0"}, {"in-flight", l.InFlight, 0},
		{"lose-acks", l.LoseAcks, 0.0}, {"backlog", l.Backlog, 0}, {"kill", l.Kill, false},
	} {
		if f.value != f.usual {
			fmt.Fprintf(&name, "/%s=%v", f.key, f.value)
		}
	}
	return name.String()
}

// Coverage returns a line for what was checked and one for what was not, or none
// if the run was inconclusive.
func (r Result) Coverage() []string {
	if r.Verdict == model.Inconclusive {
		return nil
	}
	lines := []string{"checked: " + strings.Join(r.Checked, ", ")}
	if len(r.NotChecked) > 0 {
		lines = append(lines, "not checked: "+strings.Join(r.NotChecked, ", "))
	}
	return lines
}

// Notes returns, in sentences, what a reader should know beside the figures.
func (r Result) Notes() []string {
	var notes []string
	add := func(on bool, format string, args ...any) {
		if on {
			notes = append(notes, printable(fmt.Sprintf(format, args...)))
		}
	}
	const listed = 5
	for _, v := range r.Violations[:min(len(r.Violations), listed)] {
		add(v.Other == "", "%s: %s in %s", v.Kind, v.ID, v.Sub)
		add(v.Other != "", "%s: %s overtook %s in %s", v.Kind, v.Other, v.ID, v.Sub)
	}
	add(len(r.Violations) > listed, "and at least %d more", len(r.Violations)-listed)
	add(r.Reason != "", "%s, after %s", r.Reason, count(int(r.Messages), "message"))
	add(r.Errors > 0, "%s failed and had to be tried again", count(int(r.Errors), "call"))
	s := r.Speed
	if r.Verdict != model.Held || s == nil {
		return append(notes, "no speed is given for a run that did not hold")
	}
	add(s.Spread() > 0.25, "the rounds differ widely, so the rate is rough: run longer, or on a quieter machine")
	add(s.Limit == LimitChecker, "the checker was the limit, not the broker: --check count shows the broker's own rate")
	add(s.Limit == LimitGenerator, "the load generator was the limit, not the broker")
	missed := r.Load.Rate > 0 && s.Limit != LimitNone
	add(missed && s.Unsent > 0, "the rate was not sustained: %s fell due and went unsent", count(int(s.Unsent), "message"))
	add(missed && s.Unsent == 0, "the rate was not sustained: the backlog grew")
	add(s.SendLag.P50 > s.EndToEnd.P50/2, "over half of the median latency is the load generator's: it woke %s late", figure.Time(s.SendLag.P50))
	add(s.FillPerSec > 0, "the backlog filled at %s a second; the rate above is its drain", figure.Rate(s.FillPerSec))
	add(s.Recovery > 0, "after the kill it was back in %s, flowing in %s and caught up in %s",
		figure.Time(s.Restart), figure.Time(s.Resume), figure.Time(s.Recovery))
	return notes
}

// WriteTable writes results of one load side by side, for people.
func WriteTable(w io.Writer, results []Result) error {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	if len(results) > 0 {
		fmt.Fprintf(table, "%s\n\n", results[0].Load)
	}
	fmt.Fprintln(table, "broker\tverdict\tmsgs/s\tspread\tlimit\tredelivered\tmax backlog\tallocs/msg")
	var latencies strings.Builder
	for _, r := range results {
		s := r.Speed
		if s == nil {
			fmt.Fprintf(table, "%s\t%s\t-\t-\t-\t%s\t-\t-\n", r.Label(), r.Verdict, humanize.Comma(r.Redeliveries))
			continue
		}
		spread := "-"
		if len(s.Rounds) > 1 {
			spread = fmt.Sprintf("±%.0f%%", 100*s.Spread())
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%.2f\n", r.Label(), r.Verdict, figure.Rate(s.MsgsPerSec), spread,
			s.Limit, humanize.Comma(r.Redeliveries), humanize.Comma(s.MaxBacklog), s.AllocsPerMsg)
		for i, l := range []Latency{s.Confirm, s.EndToEnd} {
			if l.Samples > 0 {
				fmt.Fprintf(&latencies, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.Label(), [...]string{"confirm", "end to end"}[i],
					figure.Time(l.P50), figure.Time(l.P90), figure.Time(l.P99), figure.Time(l.P999), figure.Time(l.Max), humanize.Comma(l.Samples))
			}
		}
	}
	if latencies.Len() > 0 {
		fmt.Fprint(table, "\nbroker\tlatency\tp50\tp90\tp99\tp99.9\tmax\tsamples\n", latencies.String())
	}
	_ = table.Flush() // a strings.Builder takes every write

	for i, r := range results {
		if i == 0 || r.Broker != results[i-1].Broker {
			fmt.Fprintf(&out, "\n%s\n", printable(strings.TrimSuffix(r.Broker+": "+r.Durability, ": ")))
			for _, line := range r.Coverage() {
				fmt.Fprintf(&out, "  %s\n", line)
			}
		}
		for _, note := range r.Notes() {
			if r.Load.Rate > 0 {
				note = "at " + figure.Rate(r.Load.Rate) + ": " + note
			}
			fmt.Fprintf(&out, "  %s\n", note)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// WriteBenchstat writes a line for each round in the Go benchmark format, which
// benchstat reads. A result that did not hold gets only a comment.
func WriteBenchstat(w io.Writer, results []Result) error {
	m := thisMachine()
	if _, err := fmt.Fprintf(w, "goos: %s\ngoarch: %s\nUnit msgs/s better=higher\n", m.OS, m.Arch); err != nil {
		return err
	}
	out := benchfmt.NewWriter(w)
	for _, r := range results {
		if r.Verdict != model.Held {
			if _, err := fmt.Fprintf(w, "# %s is %s: %s\n", r.Label(), r.Verdict, r.Notes()[0]); err != nil {
				return err
			}
			continue
		}
		for _, rate := range r.Rounds {
			if err := out.Write(&benchfmt.Result{
				Name:   fmt.Appendf(nil, "%s-%d", r.Name(), m.Cores),
				Iters:  max(1, int(r.Messages)/len(r.Rounds)),
				Values: []benchfmt.Value{{Value: figure.Round(1e9/rate, 5), Unit: "ns/op"}, {Value: figure.Round(rate, 5), Unit: "msgs/s"}},
			}); err != nil {
				return err
			}
		}
	}
	return nil
}
