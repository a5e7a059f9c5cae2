// Command peers measures every figure of docs/benchmarks.md, and prints its tables.
//
//	go -C bench/peers run .                 # every table, in about 7 minutes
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
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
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
	rounds  = flag.Int("rounds", 5, "turns that each side of a ratio takes; real brokers take at most 3")
	servers = flag.String("servers", "redis,jetstream,rabbitmq,kafka,postgres", "the real brokers to measure")
	trials  = flag.Int("trials", 20, "comparisons of identical code in the gate's table")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, flag.Args())
	stop()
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
		var t table
		began := time.Now()
		err := s.measure(ctx, &t)
		if err == nil && *write {
			err = replaceTable(root+"/docs/benchmarks.md", s.name, t.String())
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		fmt.Printf("\n(%v)\n", time.Since(began).Round(time.Second))
	}
	return errors.Join(failures, ctx.Err())
}

// A table is Markdown, printed as it grows.
type table struct{ strings.Builder }

func (t *table) head(cells ...string) {
	t.row(cells...)
	t.line(strings.Repeat("|---", len(cells)) + "|")
}

func (t *table) row(cells ...string) { t.line("| " + strings.Join(cells, " | ") + " |") }

func (t *table) line(s string) {
	fmt.Println(s)
	t.WriteString(s + "\n")
}

// replaceTable puts text in place of the table that follows the comment with this name.
func replaceTable(path, name, text string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	marker := "<!-- table: " + name + " -->\n"
	old := regexp.MustCompile(regexp.QuoteMeta(marker) + `(\|.*\n)*`)
	if !old.Match(page) {
		return fmt.Errorf("%s has no line %q", path, marker)
	}
	return os.WriteFile(path, old.ReplaceAllLiteral(page, []byte(marker+text)), 0o666)
}
