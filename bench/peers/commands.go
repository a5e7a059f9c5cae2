package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/perf/benchfmt"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/internal/figure"
	"github.com/ackward-dev/ackward/model"
)

// output runs a program in a folder. Status 1 with a report is an answer too.
func output(ctx context.Context, dir, program string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	out, err := cmd.Output()
	if err != nil && (cmd.ProcessState.ExitCode() != 1 || !json.Valid(out)) {
		return nil, fmt.Errorf("%s %s: %w\n%s", filepath.Base(program), strings.Join(args, " "), err, out)
	}
	return out, nil
}

// built compiles a command for the length of use.
func built(ctx context.Context, module, pkg string, use func(program string) error) error {
	dir, err := os.MkdirTemp("", "peers-")
	if err != nil {
		return err
	}
	program := filepath.Join(dir, filepath.Base(pkg)+".exe")
	if _, err = output(ctx, module, "go", "build", "-o", program, pkg); err == nil {
		err = use(program)
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// eachResult runs "ackward bench" with each set of flags, and passes on its results.
func eachResult(ctx context.Context, commands []string, use func(flags string, r bench.Result)) error {
	return built(ctx, root, "./cmd/ackward", func(ackward string) error {
		for _, flags := range commands {
			out, err := output(ctx, ".", ackward, strings.Fields("bench --json "+flags)...)
			if err != nil {
				return err
			}
			report, err := bench.ReadReport(bytes.NewReader(out))
			if err != nil {
				return err
			}
			if report.Verdict != model.Held {
				return fmt.Errorf("bench %s is %s: %v", flags, report.Verdict, report.Violations)
			}
			for _, r := range report.Results {
				use(flags, r)
			}
		}
		return nil
	})
}

func latency(ctx context.Context, t *table) error {
	t.head("`ackward bench`", "Confirm p50", "p99", "End to end p50", "p99", "p99.9", "max", "Generator's lag p50")
	return eachResult(ctx, []string{"--broker memory --rate 100000", "--broker disk --rate 5000 --publishers 8"}, func(flags string, r bench.Result) {
		c, e := r.Confirm, r.EndToEnd
		t.row("`"+flags+"`", figure.Time(c.P50), figure.Time(c.P99),
			figure.Time(e.P50), figure.Time(e.P99), figure.Time(e.P999), figure.Time(e.Max), figure.Time(r.SendLag.P50))
	})
}

func faults(ctx context.Context, t *table) error {
	t.head("`ackward bench`", "Messages a second", "And")
	return eachResult(ctx, []string{
		"--broker memory --batch 256 --lose-acks 0.01 --lease 20ms",
		"--broker disk --batch 256 --lose-acks 0.01 --lease 20ms",
		"--broker disk --batch 256 --backlog 2000000",
		"--broker redis --batch 256 --kill",
	}, func(flags string, r bench.Result) {
		more := fmt.Sprintf("%.1f%% delivered again", 100*float64(r.Redeliveries)/float64(r.Messages))
		switch {
		case r.FillPerSec > 0:
			more = "filled at " + figure.Rate(r.FillPerSec) + " a second"
		case r.Recovery > 0:
			more = "back in " + figure.Time(r.Restart) + ", flowing in " + figure.Time(r.Resume) + ", caught up in " + figure.Time(r.Recovery)
		}
		t.row("`"+flags+"`", figure.Rate(r.MsgsPerSec), more)
	})
}

func cliffs(ctx context.Context, t *table) error {
	out, err := output(ctx, root, "go", "test", "./bench", "-run", "^$", "-bench", "Cliffs", "-benchtime", "2x")
	if err != nil {
		return err
	}
	t.head("Case", "Nanoseconds a message", "Allocations a message")
	lines := benchfmt.NewReader(bytes.NewReader(out), "go test")
	for lines.Scan() {
		if r, ok := lines.Result().(*benchfmt.Result); ok {
			_, parts := r.Name.Parts()
			rate, _ := r.Value("msgs/s")
			allocs, _ := r.Value("allocs/msg")
			t.row("`"+string(parts[0][1:])+"`", figure.Rate(1e9/rate), fmt.Sprintf("%.3f", allocs))
		}
	}
	return lines.Err()
}

func gate(ctx context.Context, t *table) error {
	t.head("New build", "Comparisons", "Failed the gate", "Measured change")
	return built(ctx, root, "./cmd/ackward", func(ackward string) error {
		row := func(name, program string, trials int) error {
			var changes []float64
			failed := 0
			for range trials {
				out, err := output(ctx, ".", ackward, "bench", "gate", "--json", ackward, program, "--", "--check", "count")
				if err != nil {
					return err
				}
				var c bench.Comparison
				if err := json.Unmarshal(out, &c); err != nil {
					return err
				}
				if c.Verdict != model.Held {
					failed++
				}
				changes = append(changes, 100*(c.Changes[0].Ratio-1))
			}
			t.row(name, fmt.Sprint(trials), fmt.Sprint(failed), fmt.Sprintf("%+.1f%% to %+.1f%%", slices.Min(changes), slices.Max(changes)))
			return nil
		}
		if err := row("the same program", ackward, max(1, *trials)); err != nil {
			return err
		}
		return built(ctx, ".", "./slowed", func(slowed string) error {
			return row("a broker that idles 25% of the time", slowed, max(1, *trials/4))
		})
	})
}
