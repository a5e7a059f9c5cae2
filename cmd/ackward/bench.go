package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/internal/report/benchpage"
	"github.com/ackward-dev/ackward/model"
)

type benchFlags struct {
	load            bench.Load
	brokers         benchBrokers
	sweep           bool
	json, benchstat bool
	html            string
}

func newBenchCommand() *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure a broker from publish to ack, and check the same run",
		Long: `bench measures throughput and latency from publish to ack, and checks the same run for
lost, repeated and reordered messages. A run that is violated or inconclusive gives no speed.

It finds the highest rate that the broker sustains. With --rate it holds that rate instead,
and counts latency from when each message was due, so that a stall shows.`,
		Example: `  ackward bench
  ackward bench --broker memory --batch 256 --check count
  ackward bench --broker disk,redis --batch 1 --publishers 64
  ackward bench --broker disk --batch 16 --sweep --for 10s --html bench.html
  ackward bench --broker redis --kill`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.resolve(cmd.Flags()); err != nil {
				return err
			}
			return f.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags, l := cmd.Flags(), &f.load
	flags.SortFlags = false
	f.brokers.register(cmd)
	flags.IntVar(&l.Size, "size", 128, "bytes in a payload")
	flags.IntVar(&l.Batch, "batch", 1, "messages in a publish")
	flags.IntVar(&l.Receive, "receive", 0, "most messages in a receive and its ack (default 256 or --batch; 1 with --work)")
	flags.IntVar(&l.Publishers, "publishers", 1, "publishers, each with one publish under way")
	flags.IntVar(&l.Consumers, "consumers", 1, "competing consumers in each subscription")
	flags.IntVar(&l.Subscriptions, "subscriptions", 1, "subscriptions, each owed every message")
	flags.IntVar(&l.Keys, "keys", 1024, "keys to spread messages over; 0 for none")
	flags.Float64Var(&l.Skew, "skew", 0, "Zipf exponent of the keys; at 0 they take turns")
	flags.DurationVar(&l.Work, "work", 0, "how long the handler sleeps for each message")
	flags.Float64Var(&l.Rate, "rate", 0, "hold this many messages a second, in an open loop")
	flags.BoolVar(&f.sweep, "sweep", false, "also measure latency at 10% to 90% of the highest rate")
	flags.IntVar(&l.InFlight, "in-flight", 0, "most messages published and not yet acked (default: grows with the rate)")
	flags.Float64Var(&l.LoseAcks, "lose-acks", 0, "share of acks that never reach the broker, such as 0.01")
	flags.IntVar(&l.Backlog, "backlog", 0, "publish this many messages first, then measure their drain")
	flags.BoolVar(&l.Kill, "kill", false, "kill the server once in each round, and time the recovery")
	flags.StringVar((*string)(&l.Check), "check", string(bench.CheckFull), "full, or count: only that every message arrived")
	flags.DurationVar(&l.For, "for", 3*time.Second, "about how long each broker takes")
	flags.IntVar(&l.Rounds, "rounds", 0, "runs that share that time (default 5; 1 with --backlog or --kill)")
	flags.BoolVar(&f.json, "json", false, "print one JSON object")
	flags.BoolVar(&f.benchstat, "benchstat", false, "print the Go benchmark format, which benchstat reads")
	flags.StringVar(&f.html, "html", "", "also write a page of charts to this `file`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("check",
		cobra.FixedCompletions([]string{string(bench.CheckFull), string(bench.CheckCount)}, cobra.ShellCompDirectiveNoFileComp)))
	cmd.AddCommand(newGateCommand())
	return cmd
}

// resolve settles what a typed zero means, since to the library it means a default.
func (f *benchFlags) resolve(flags *pflag.FlagSet) error {
	for _, name := range []string{"batch", "receive", "publishers", "consumers", "subscriptions", "in-flight", "for", "rounds", "check"} {
		if v := flags.Lookup(name).Value.String(); flags.Changed(name) && (v == "0" || v == "0s" || v == "") {
			return fmt.Errorf("--%s cannot be %q", name, v)
		}
	}
	switch {
	case f.load.Size < 0 || f.load.Keys < 0:
		return errors.New("--size and --keys cannot be negative")
	case f.json && f.benchstat:
		return errors.New("--json and --benchstat both write to standard output: choose one")
	}
	for _, n := range []*int{&f.load.Size, &f.load.Keys} {
		if *n == 0 {
			*n = bench.None
		}
	}
	return f.load.Validate()
}

func (f *benchFlags) run(ctx context.Context, stdout, stderr io.Writer) error {
	if err := probePage(f.html); err != nil {
		return err
	}
	results, err := f.measure(ctx, stderr)
	if err != nil {
		return err
	}
	summary := bench.NewReport(results)
	switch {
	case f.json:
		err = printJSON(stdout, summary)
	case f.benchstat:
		err = bench.WriteBenchstat(stdout, results)
	default:
		err = bench.WriteTable(stdout, results)
	}
	if err == nil && f.html != "" {
		err = writePage(f.html, func(w io.Writer) error { return benchpage.Write(w, summary) })
	}
	if err != nil {
		return err
	}
	return exitFor(summary.Verdict)
}

func (f *benchFlags) measure(ctx context.Context, stderr io.Writer) (results []bench.Result, err error) {
	bar := newProgress(stderr, "starting", -1)
	defer func() { _ = bar.Finish() }()
	run := bench.Run
	if f.sweep {
		run = bench.Sweep
	}
	err = f.brokers.with(ctx, f.load, func(targets []bench.Target) (err error) {
		// The bar moves between rounds only, so that drawing it is never measured.
		for i, t := range targets {
			rounds := 0
			targets[i].Open = func(ctx context.Context) (model.Broker, error) {
				rounds++
				bar.Describe(fmt.Sprintf("%s, round %d", t.Name, rounds))
				_ = bar.Add(1)
				return t.Open(ctx)
			}
		}
		results, err = run(ctx, f.load, targets...)
		return err
	})
	if err != nil && ctx.Err() != nil && results == nil {
		for _, name := range f.brokers.names {
			results = append(results, bench.Result{Broker: name, Load: f.load, Reason: "interrupted while starting"})
		}
		return results, nil
	}
	return results, err
}
