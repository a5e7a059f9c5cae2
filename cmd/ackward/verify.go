package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/catalog"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

const defaultVerifyTime = 5 * time.Second

// reportFlags say where the report of verify or replay goes.
type reportFlags struct {
	json bool
	html string
}

func (f *reportFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object")
	cmd.Flags().StringVar(&f.html, "html", "", "write the report as a page to `FILE`")
}

// print writes the report, with text for people, and returns the exit status.
func (f *reportFlags) print(w io.Writer, r props.Report, text string) error {
	var err error
	if f.json {
		err = printJSON(w, r)
	} else {
		_, err = io.WriteString(w, text)
	}
	if err == nil && f.html != "" {
		if err = probePage(f.html); err == nil {
			err = r.WriteHTML(f.html)
		}
	}
	if err != nil {
		return err
	}
	return exitFor(r.Verdict)
}

type verifyFlags struct {
	reportFlags
	broker, out string
	search      props.Search
	servers     serverFlags
}

func newVerifyCommand() *cobra.Command {
	var f verifyFlags
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check a broker's guarantees under faults",
		Long: `Check a broker's guarantees under lost publishes, deliveries and acks, slow and
failing handlers, and crashes of every part.

The embedded broker is simulated on all cores, with its log on a simulated disk:
"memory" meets every fault up to a kill, and "disk" also power loss, failed
syncs, a full disk and flipped bits. The same --seed and --schedules give the
same counts on any machine. A violation is shrunk, told and saved for replay.

A real broker runs live, once unless --for or --schedules asks for more. Its
server is started in a temporary folder, killed and paused, and reached through
a proxy that cuts, stalls, delays and loses replies. With --url the proxy stands
before your own server instead. Settings ask "what if": a run is judged against
the guarantees of the safe configuration.`,
		Example: `  ackward verify
  ackward verify --broker disk --for 1m
  ackward verify --seed 7 --schedules 100000 --shard 2/4 --json
  ackward verify --broker redis --server appendonly=no
  ackward verify --broker postgres --url postgres://app@localhost/test`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.broker, "broker", "memory", "the broker to check: "+strings.Join(catalog.Names(), ", "))
	flags.Uint64Var(&f.search.Seed, "seed", 0, "seed of the random schedules (default: a new one)")
	flags.DurationVar(&f.search.For, "for", 0, "how long to search (default 5s)")
	flags.IntVar(&f.search.Schedules, "schedules", 0, "how many schedules to run, in place of --for")
	flags.StringVar(&f.search.Shard, "shard", "", "run only part `i/n` of the search")
	flags.StringVar(&f.out, "out", "ackward-out", "save the evidence of a violation in `DIR`")
	f.register(cmd)
	f.servers.register(cmd)
	_ = cmd.RegisterFlagCompletionFunc("broker", cobra.FixedCompletions(catalog.Names(), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return cmd
}

func (f *verifyFlags) run(cmd *cobra.Command) error {
	changed := cmd.Flags().Changed
	switch {
	case changed("for") && changed("schedules"):
		return errors.New("give --for or --schedules, not both")
	case changed("for") && f.search.For <= 0:
		return fmt.Errorf("--for is %v, and must be above 0", f.search.For)
	case changed("schedules") && f.search.Schedules <= 0:
		return fmt.Errorf("--schedules is %d, and must be above 0", f.search.Schedules)
	case !changed("seed"):
		f.search.Seed = uint64(rand.Uint32())
	}
	// The default folder is made only for a violation, so a read-only place will do.
	if changed("out") {
		if err := probeOut(f.out); err != nil {
			return err
		}
	}
	if err := probePage(f.html); err != nil {
		return err
	}
	b, note, stop, err := f.servers.subject(cmd.Context(), f.broker)
	if err != nil && cmd.Context().Err() != nil {
		r := props.Report{Reason: "interrupted while the server was starting", Violations: []model.Violation{}, Faults: map[chaos.Fault]int{}}
		return f.print(cmd.OutOrStdout(), r, r.String())
	} else if err != nil {
		return err
	}
	defer func() {
		if err := stop(); err != nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "ackward: cleaning up:", err)
		}
	}()
	if b.Server == nil && f.search.For == 0 && f.search.Schedules == 0 {
		f.search.For = defaultVerifyTime
	}

	// A simulation keeps little and allocates much, so at the default the
	// collector would run hundreds of times a second.
	defer debug.SetGCPercent(debug.SetGCPercent(800))

	bar := newProgress(cmd.ErrOrStderr(), "schedules", int64(f.search.Schedules), progressbar.OptionShowCount())
	b.Search = f.search
	b.Search.Progress = func(n int) { _ = bar.Set(n) } // a bar that cannot be drawn harms nothing
	r, err := props.VerifyBroker(cmd.Context(), b)
	if _ = bar.Finish(); err != nil {
		return err
	}
	if note != "" {
		r.Notes = append(r.Notes, note)
	}
	text := r.String()
	if r.Verdict == model.Violated {
		text = fmt.Sprintf("violated, in schedule %d of seed %d\n%s\n%s", r.Schedules, r.Seed, r.Coverage(), text)
		base, err := r.Save(f.out)
		switch {
		case err != nil:
			// The verdict matters more than its evidence, so it keeps its status.
			fmt.Fprintln(cmd.ErrOrStderr(), "ackward: saving the evidence:", err)
		case f.json:
			fmt.Fprintf(cmd.ErrOrStderr(), "ackward: the evidence is in %s.*\n", base)
		case r.Schedule != "":
			text += fmt.Sprintf("  Replay: ackward replay %s.schedule\n  Picture: %[1]s.html\n", base)
		default:
			text += fmt.Sprintf("  History: %s.jsonl\n  Picture: %[1]s.html\n", base)
		}
	}
	if r.Verdict == model.Inconclusive && b.Server != nil && cmd.Context().Err() == nil {
		text += keepLog(b.Server.Log(), f.out, r.Seed)
	}
	return f.print(cmd.OutOrStdout(), r, text)
}
