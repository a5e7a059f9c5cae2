package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/internal/interrupt"
	"github.com/ackward-dev/ackward/model"
)

type gateFlags struct {
	threshold float64
	rounds    int
	each      time.Duration
	json      bool
}

func newGateCommand() *cobra.Command {
	var f gateFlags
	cmd := &cobra.Command{
		Use:   "gate OLD NEW [-- bench flags]",
		Short: "Fail if a new build is slower than an old one",
		Long: `gate compares two builds of ackward, and exits 1 if the new one is slower by more than the
threshold and by more than chance explains at the 1% level, or breaks a guarantee.

OLD and NEW are each a program, or a .json file saved from "bench --json". Programs take turns,
a round at a time, so that a noisy machine slows both alike. A saved file lacks that protection:
use one only on a quiet machine, and the same one.`,
		Example: `  ackward bench gate ./ackward-main ./ackward -- --broker memory --batch 256
  ackward bench --rounds 10 --json > baseline.json
  ackward bench gate baseline.json ./ackward`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash != 2 && (dash >= 0 || len(args) != 2) {
				return errors.New("gate takes OLD and NEW, and any flags of bench after --")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.run(cmd.Context(), [2]string(args), args[2:], cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().Float64Var(&f.threshold, "threshold", 10, "the greatest slowdown that passes, in `percent`")
	cmd.Flags().IntVar(&f.rounds, "rounds", 20, "rounds of each program")
	cmd.Flags().DurationVar(&f.each, "for", 3*time.Second, "about how long each program takes, for each broker")
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object")
	return cmd
}

func (f *gateFlags) run(ctx context.Context, sides [2]string, benchArgs []string, stdout, stderr io.Writer) error {
	switch {
	case !(f.threshold >= 0 && f.threshold < 100):
		return fmt.Errorf("--threshold is %v: want a percentage from 0 to below 100", f.threshold)
	case f.rounds < bench.MinRounds || f.rounds > 1000:
		return fmt.Errorf("--rounds is %d: want %d to 1000", f.rounds, bench.MinRounds)
	case slices.ContainsFunc(benchArgs, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return name == "--for" || name == "--rounds" || name == "--json"
	}):
		return errors.New("--for, --rounds and --json are the gate's own: put them before --")
	}
	// The programs write the page, and an old build overwrites whatever is there.
	passed := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	passed.SetOutput(io.Discard)
	passed.ParseErrorsAllowlist.UnknownFlags = true
	html := passed.String("html", "", "")
	_ = passed.Parse(benchArgs) // the programs judge their own flags
	if err := probePage(*html); err != nil {
		return err
	}
	benchArgs = append([]string{"bench", "--json", "--rounds", "1", "--for", (f.each / time.Duration(f.rounds)).String()}, benchArgs...)
	results, err := f.gather(ctx, sides, benchArgs, stderr)

	gate := bench.Compare(results[0], results[1], f.threshold/100)
	if ctx.Err() != nil {
		gate = bench.Comparison{Reason: fmt.Sprintf("interrupted after %d results", len(results[0])+len(results[1]))}
	} else if err != nil {
		return err
	}
	if f.json {
		err = printJSON(stdout, gate)
	} else {
		_, err = fmt.Fprintln(stdout, gate)
	}
	if err != nil {
		return err
	}
	return exitFor(gate.Verdict)
}

// gather returns the results of both sides.
func (f *gateFlags) gather(ctx context.Context, sides [2]string, benchArgs []string, stderr io.Writer) (results [2][]bench.Result, _ error) {
	var programs []int
	var elsewhere error
	for i, side := range sides {
		if !strings.EqualFold(filepath.Ext(side), ".json") {
			programs = append(programs, i)
			continue
		}
		text, err := os.ReadFile(side)
		if err != nil {
			return results, err
		}
		saved, err := bench.ReadReport(bytes.NewReader(text))
		if err != nil {
			return results, fmt.Errorf("%s: %w", side, err)
		}
		if here := bench.NewReport(nil).Machine; saved.Machine.OS != here.OS || saved.Machine.Arch != here.Arch || saved.Machine.Cores != here.Cores {
			elsewhere = fmt.Errorf("%s was measured on %d cores of %q, and this machine has %d of %q",
				side, saved.Machine.Cores, saved.Machine.OS+"/"+saved.Machine.Arch, here.Cores, here.OS+"/"+here.Arch)
		}
		results[i] = saved.Results
	}
	if elsewhere != nil && len(programs) > 0 {
		return results, elsewhere
	}

	bar := newProgress(stderr, "rounds", int64(f.rounds*len(programs)))
	defer func() { _ = bar.Finish() }()
	for range f.rounds {
		for _, i := range programs {
			round, err := benchProgram(ctx, sides[i], benchArgs)
			if err != nil {
				return results, fmt.Errorf("%s: %w", sides[i], err)
			}
			if results[i] = append(results[i], round.Results...); round.Verdict != model.Held {
				return results, nil
			}
			_ = bar.Add(1)
		}
		slices.Reverse(programs) // neither always has the warmer machine
	}
	return results, nil
}

func benchProgram(ctx context.Context, program string, args []string) (bench.Report, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	// Killing it outright would leave its servers and folders behind, and so
	// would an interrupt on top of the one that the terminal has sent it.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = interrupt.Grace
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status := exitStatus(exit.ExitCode()); len(out) == 0 || status != exitViolated && status != exitInconclusive {
			line, _, _ := bytes.Cut(exit.Stderr, []byte("\n"))
			return bench.Report{}, fmt.Errorf("%w: %q", err, line)
		}
	} else if err != nil {
		return bench.Report{}, err
	}
	return bench.ReadReport(bytes.NewReader(out))
}
