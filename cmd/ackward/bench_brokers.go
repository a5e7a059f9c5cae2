package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/internal/benchtarget"
	"github.com/ackward-dev/ackward/internal/catalog"
)

// With the usual lease of half a minute, a run under faults would mostly wait.
const (
	lostAckLease = 100 * time.Millisecond
	killLease    = time.Second
)

// benchBrokers are the flags that say which brokers to measure.
type benchBrokers struct {
	serverFlags
	names []string
	dir   string
	lease time.Duration
}

func (b *benchBrokers) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&b.names, "broker", []string{"memory"}, "the `brokers` to measure side by side: "+strings.Join(catalog.Names(), ", "))
	b.serverFlags.register(cmd)
	flags.StringVar(&b.dir, "dir", "", "keep data in a temporary folder under `DIR`, which picks the disk to measure")
	flags.DurationVar(&b.lease, "lease", 0, fmt.Sprintf(
		"how long a consumer may hold a message (default: the broker's; %v with --lose-acks, %v with --kill)", lostAckLease, killLease))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("broker", cobra.FixedCompletions(catalog.Names(), cobra.ShellCompDirectiveNoFileComp)))
}

// validate refuses before any server has been started.
func (b *benchBrokers) validate() error {
	for i, name := range b.names {
		if !slices.Contains(catalog.Names(), name) {
			return fmt.Errorf("unknown broker %q: choose from %s", name, strings.Join(catalog.Names(), ", "))
		}
		if slices.Contains(b.names[:i], name) {
			return fmt.Errorf("--broker names %s twice", name)
		}
	}
	switch {
	case b.lease < 0:
		return errors.New("--lease cannot be negative")
	case len(b.names) > 1 && (b.url != "" || len(b.server)+len(b.adapter) > 0):
		return errors.New("--url, --server and --adapter go with a single --broker")
	}
	return nil
}

// with starts the brokers for the length of use.
func (b *benchBrokers) with(ctx context.Context, load bench.Load, use func([]bench.Target) error) (err error) {
	if err := b.validate(); err != nil {
		return err
	}
	lease, hold := b.lease, load.Work*time.Duration(max(load.Receive, 1))
	if load.LoseAcks > 0 {
		lease = cmp.Or(lease, lostAckLease+hold)
	} else if load.Kill {
		lease = cmp.Or(lease, killLease+hold)
	}
	var targets []bench.Target
	for _, name := range b.names {
		config := b.config(name)
		config.Dir, config.Direct = b.dir, true
		if load.Backlog > 0 && (name == "memory" || name == "disk") {
			// At their usual limits they would make the publisher wait for a consumer.
			config.AdapterSettings = map[string]string{"max-messages": strconv.Itoa(load.Backlog), "max-bytes": fmt.Sprint(int64(math.MaxInt64))}
			maps.Copy(config.AdapterSettings, b.adapter)
		}
		started, startErr := catalog.Start(ctx, config)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, started.Close()) }()
		targets = append(targets, benchtarget.New(name, started, lease))
	}
	return use(targets)
}
