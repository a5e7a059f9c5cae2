// Command matrix measures the table of docs/real-brokers.md: each real broker,
// in its safe configuration and in unsafe ones, against each guarantee.
//
//	go run ./internal/catalog/matrix [-runs N] [-unsafe-runs N] [broker...]
//
// Every run starts a new server, as "ackward verify" does. The command fails
// if a safe configuration does not hold, and saves the evidence in ackward-out.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/internal/catalog"
	"github.com/ackward-dev/ackward/internal/interrupt"
	"github.com/ackward-dev/ackward/internal/output"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

const out = "ackward-out"

// A row is a broker with at most one setting, written as for "ackward verify".
type row struct{ broker, flag, name, value string }

var rows = []row{
	{broker: "postgres"},
	{"postgres", "--adapter", "unlogged", "true"},
	{"postgres", "--server", "synchronous_commit", "off"},
	{broker: "redis"},
	{"redis", "--server", "appendonly", "no"},
	{broker: "jetstream"},
	{"jetstream", "--adapter", "memory", "true"},
	{broker: "rabbitmq"},
	{"rabbitmq", "--adapter", "transient", "true"},
	{"rabbitmq", "--adapter", "unordered", "true"},
	{broker: "kafka"},
	{"kafka", "--adapter", "commit-on-poll", "true"},
}

// columns are the report's lines that tell real brokers apart, and their headings.
var columns = [][2]string{
	{"nothing lost or stuck", "No loss"},
	{model.SurvivesKill.String(), "Kill"},
	{model.Ordered.String(), "Order"},
	{model.DeadLetters.String(), "Dead letters"},
	{model.Leases.String(), "Leases"},
	{model.AcksStick.String(), "Acks stay"},
	{model.NacksStick.String(), "Nacks stay"},
	{model.Exclusive.String(), "One holder"},
	{model.StaleAcksRefused.String(), "Stale acks"},
	{model.Dedup.String(), "Dedup"},
	{model.KeepsHeaders.String(), "Headers"},
	{model.Delays.String(), "Delay"},
}

var (
	safeRuns   = flag.Int("runs", 20, "runs of each safe configuration")
	unsafeRuns = flag.Int("unsafe-runs", 5, "runs of each unsafe one")
)

func main() {
	flag.Parse()
	ctx := interrupt.Context()
	if err := run(ctx, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "matrix:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, brokers []string) (failures error) {
	head := []string{"Broker", "Configuration", "Runs", "Median time"}
	for _, c := range columns {
		head = append(head, c[1])
	}
	fmt.Printf("| %s |\n%s|\n", strings.Join(head, " | "), strings.Repeat("|---", len(head)))
	for _, r := range rows {
		runs := *safeRuns
		if r.flag != "" {
			runs = *unsafeRuns
		}
		if runs < 1 || len(brokers) > 0 && !slices.Contains(brokers, r.broker) {
			continue
		}
		t := tally{row: r, verdicts: map[model.Verdict]int{}, cells: map[string]props.Guarantee{}}
		for range runs {
			if err := t.measure(ctx); ctx.Err() != nil {
				return ctx.Err()
			} else if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", r.broker, err))
			}
		}
		fmt.Println(t.String())
	}
	return failures
}

type tally struct {
	row
	title    string
	times    []time.Duration
	verdicts map[model.Verdict]int
	cells    map[string]props.Guarantee // the most telling verdict on each
}

func (t *tally) measure(ctx context.Context) error {
	c, setting := catalog.Config{Broker: t.broker}, map[string]string{t.name: t.value}
	switch t.flag {
	case "--server":
		c.ServerSettings = setting
	case "--adapter":
		c.AdapterSettings = setting
	}
	began := time.Now()
	target, err := catalog.Start(ctx, c)
	if err != nil {
		return err
	}
	b := target.Subject()
	b.Search.Seed = uint64(rand.Uint32())
	r, err := props.VerifyBroker(ctx, b)
	log := b.Server.Log()
	t.title = target.Title() + " " + target.Version()
	if err := errors.Join(err, target.Close()); err != nil {
		return err
	}
	t.times = append(t.times, time.Since(began))
	t.verdicts[r.Verdict]++
	for _, g := range r.Guarantees {
		if g.Verdict >= t.cells[g.Name].Verdict {
			t.cells[g.Name] = g
		}
	}
	switch {
	case r.Verdict == model.Inconclusive:
		path, err := output.SaveServerLog(out, r.Seed, log)
		return errors.Join(fmt.Errorf("%s: see %s", r.Reason, path), err)
	case r.Verdict == model.Violated && t.flag == "":
		base, err := r.Save(out)
		return cmp.Or(err, fmt.Errorf("violated: see %s.html", base))
	}
	return nil
}

func (t *tally) String() string {
	var counts []string
	for _, v := range []model.Verdict{model.Held, model.Violated, model.Inconclusive} {
		if n := t.verdicts[v]; n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", v))
		}
	}
	cells := []string{t.title, "default", strings.Join(counts, ", "), ""}
	if t.flag != "" {
		cells[1] = fmt.Sprintf("`%s %s=%s`", t.flag, t.name, t.value)
	}
	if slices.Sort(t.times); len(t.times) > 0 {
		cells[3] = fmt.Sprintf("%.0f s", t.times[len(t.times)/2].Seconds())
	}
	for _, c := range columns {
		cell := ""
		switch g := t.cells[c[0]]; {
		case g.Verdict == model.Violated:
			cell = "**violated**"
		case t.verdicts[model.Violated] > 0: // a broken run proves nothing about the rest
		case g.Verdict == model.Held:
			cell = "held"
		case g.Reason == "not declared":
			cell = "–"
		}
		cells = append(cells, cell)
	}
	return "| " + strings.Join(cells, " | ") + " |"
}
