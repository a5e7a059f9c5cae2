// Command peers measures every figure of docs/benchmarks.md, and prints its tables.
//
//	go -C bench/peers run .                 # every table, in about 15 minutes
//	go -C bench/peers run . memory disk real  # the ratios to the peers
//	go -C bench/peers run . -write          # and put them in the page
//
// It is a module of its own, so that ackward does not depend on the peers.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/internal/interrupt"
)

// root is the repository, as seen from this module.
const root = "../.."

// A section measures one table of the page.
type section struct {
	name    string
	measure func(context.Context, *table) error
}

var (
	sections = []section{
		{"memory", memory}, {"disk", disk}, {"real", realBrokers},
		{"latency", latency}, {"faults", faults}, {"cliffs", cliffs}, {"gate", gate},
	}

	write   = flag.Bool("write", false, "replace the tables in docs/benchmarks.md")
	rounds  = flag.Int("rounds", 9, "turns that each side of a ratio takes")
	servers = flag.String("servers", "redis,jetstream,rabbitmq,kafka,postgres", "the real brokers to measure; the others keep their rows")
	trials  = flag.Int("trials", 20, "comparisons of identical code in the gate's table")
)

func main() {
	flag.Parse()
	ctx := interrupt.Context()
	err := run(ctx, flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "peers:", err)
		os.Exit(1)
	}
}

// run goes on after a section that fails, and leaves its table in the page as it was.
func run(ctx context.Context, names []string) (failures error) {
	if *rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	for _, name := range names {
		if !slices.ContainsFunc(sections, func(s section) bool { return s.name == name }) {
			return fmt.Errorf("no table is called %q", name)
		}
	}
	for _, s := range sections {
		if len(names) > 0 && !slices.Contains(names, s.name) || ctx.Err() != nil {
			continue
		}
		fmt.Printf("\n%s\n\n", s.name)
		began := time.Now()
		err := s.run(ctx)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		fmt.Printf("\n(%v)\n", time.Since(began).Round(time.Second))
	}
	return errors.Join(failures, ctx.Err())
}

// run measures the table that follows the comment with the section's name in the page.
func (s section) run(ctx context.Context) error {
	const path = root + "/docs/benchmarks.md"
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	marker := "<!-- table: " + s.name + " -->\n"
	place := regexp.MustCompile(regexp.QuoteMeta(marker) + `(\|.*\n)*`)
	t := table{old: string(place.Find(page))}
	if t.old == "" {
		return fmt.Errorf("%s has no line %q", path, marker)
	}
	if err := s.measure(ctx, &t); err != nil || !*write {
		return err
	}
	return os.WriteFile(path, place.ReplaceAllLiteral(page, []byte(marker+t.String())), 0o666)
}

// A table is Markdown, printed as it grows.
type table struct {
	strings.Builder
	old string
}

// keep carries over the rows of the page that start with this cell.
func (t *table) keep(first string) {
	for line := range strings.Lines(t.old) {
		if strings.HasPrefix(line, "| "+first+" |") {
			t.WriteString(line)
		}
	}
}

func (t *table) head(cells ...string) {
	t.row(cells...)
	t.line(strings.Repeat("|---", len(cells)) + "|")
}

func (t *table) row(cells ...string) { t.line("| " + strings.Join(cells, " | ") + " |") }

func (t *table) line(s string) {
	fmt.Println(s)
	t.WriteString(s + "\n")
}
