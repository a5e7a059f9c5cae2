package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/model/history"
)

func printCheckJSON(w io.Writer, r *history.Report) error {
	type violation struct {
		model.Violation
		Lines []history.Place `json:"lines"`
	}
	violations := []violation{}
	for i, proof := range r.Proofs() {
		violations = append(violations, violation{r.Violations[i], proof})
	}
	return printJSON(w, struct {
		Verdict    model.Verdict `json:"verdict"`
		Reason     string        `json:"reason,omitempty"`
		Violations []violation   `json:"violations"`
		model.Summary
		Skipped int `json:"skipped"`
	}{r.Verdict, r.Reason, violations, r.Summary, r.Skipped})
}

func printCheck(w io.Writer, c checked) error {
	var b bytes.Buffer
	proofs := c.Proofs()
	if len(c.violations) > 0 {
		fmt.Fprintf(&b, "%v  Proof: %s\n\n", story.Tell(c.excerpt, c.violations[0]), proofLines(proofs[0]))
	}
	for i, v := range c.Violations {
		if i > 0 || len(c.violations) == 0 {
			fmt.Fprintf(&b, "%s  (%s)\n", story.Headline(v), proofLines(proofs[i]))
		}
	}
	if more := c.TotalViolations - len(c.Violations); more > 0 {
		fmt.Fprintf(&b, "and %d more\n", more)
	}
	if len(c.Violations) > min(1, len(c.violations)) {
		b.WriteString("\n")
	}
	printCounts(&b, c.Subscriptions)

	if c.Skipped > 0 {
		fmt.Fprintf(&b, "note: skipped %s without an event\n", countOf(c.Skipped, "line"))
	}
	if c.Unowed > 0 {
		fmt.Fprintf(&b, "note: %s owed to nobody, for want of a publish line or an earlier subscribe to the topic\n",
			countOf(c.Unowed, "confirmed message"))
	}
	if c.Verdict == model.Held && !slices.ContainsFunc(c.Subscriptions, func(s model.SubscriptionSummary) bool { return s.Confirmed > 0 }) {
		b.WriteString("note: no publish has a confirm line, so no loss could have shown\n")
	}
	if c.Unproven > 0 {
		fmt.Fprintf(&b, "note: %s not reported, because events of different files are too close in time to prove an order\n",
			countOf(c.Unproven, "possible violation"))
	}
	figures := countOf(c.Messages, "message") + " in " + countOf(c.Events, "event")
	switch c.Verdict {
	case model.Violated:
		fmt.Fprintf(&b, "violated: %s among %s\n", countOf(c.TotalViolations, "violation"), figures)
	case model.Held:
		fmt.Fprintf(&b, "held: %s\n", figures)
	default:
		fmt.Fprintf(&b, "inconclusive: %s\n", story.Escape(c.Reason))
	}
	_, err := b.WriteTo(w)
	return err
}

// proofLines names a file once for each run of lines in it.
func proofLines(places []history.Place) string {
	var b strings.Builder
	for i, p := range places {
		if i > 0 && p.File == places[i-1].File {
			fmt.Fprintf(&b, ", %d", p.Line)
		} else {
			fmt.Fprintf(&b, "; %s", story.Escape(p.String()))
		}
	}
	return strings.TrimPrefix(b.String(), "; ")
}

func printCounts(b *bytes.Buffer, subs []model.SubscriptionSummary) {
	if len(subs) == 0 {
		return
	}
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "subscription\tpublished\tconfirmed\tunknown\tdelivered\tredelivered\tdead\tnot checked")
	for _, s := range subs {
		var unchecked []string
		for what, checked := range map[string]bool{"loss (no subscribe line)": s.Subscribed, "order": s.Ordered, "exactly-once": s.Effects} {
			if !checked {
				unchecked = append(unchecked, what)
			}
		}
		slices.Sort(unchecked)
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%s\n", story.Name(s.Sub), s.Published, s.Confirmed, s.Unknown,
			s.Delivered, s.Redelivered, s.Dead, cmp.Or(strings.Join(unchecked, ", "), "-"))
	}
	table.Flush()
	b.WriteString("\n")
}

func countOf(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
