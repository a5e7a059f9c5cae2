package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ackward-dev/ackward/internal/catalog"
	"github.com/ackward-dev/ackward/internal/embedded"
	"github.com/ackward-dev/ackward/internal/output"
	"github.com/ackward-dev/ackward/props"
)

// serverFlags say which server a real broker runs on, and how it is set up.
type serverFlags struct {
	url             string
	server, adapter settingsFlag
}

func (f *serverFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.url, "url", "", "use the server at `URL` instead of starting one; it is never stopped or changed")
	flags.Var(&f.server, "server", "a setting of the private server, such as appendonly=no (repeatable)")
	flags.Var(&f.adapter, "adapter", "a setting of the adapter, such as unlogged=true (repeatable)")
}

func (f *serverFlags) config(broker string) catalog.Config {
	return catalog.Config{Broker: broker, URL: f.url, ServerSettings: f.server, AdapterSettings: f.adapter}
}

// A settingsFlag gathers NAME=VALUE pairs. A value may hold commas, which
// pflag's own map would split at.
type settingsFlag map[string]string

func (*settingsFlag) Type() string { return "NAME=VALUE" }

func (s *settingsFlag) Set(pair string) error {
	name, value, ok := strings.Cut(pair, "=")
	if !ok {
		return fmt.Errorf("want %s", s.Type())
	}
	if *s == nil {
		*s = settingsFlag{}
	}
	(*s)[name] = value
	return nil
}

// String names the settings without their values, which may be secrets.
func (s *settingsFlag) String() string { return strings.Join(slices.Sorted(maps.Keys(*s)), ",") }

// subject returns the broker to verify, and what stops its server.
func (f *serverFlags) subject(ctx context.Context, name string) (b props.Broker, note string, stop func() error, err error) {
	if b, ok := embedded.Broker(name); ok {
		if f.url != "" || len(f.server)+len(f.adapter) > 0 {
			err = fmt.Errorf("--url, --server and --adapter are for real brokers, and %s is simulated", name)
		}
		return b, "", func() error { return nil }, err
	}
	target, err := catalog.Start(ctx, f.config(name))
	if err != nil {
		return b, "", nil, err
	}
	return target.Subject(), target.Describe(), target.Close, nil
}

// keepLog saves the log of a server whose run found no verdict, since its
// folder is about to go, and returns a line that says where.
func keepLog(log []byte, dir string, seed uint64) string {
	if len(log) == 0 {
		return ""
	}
	path, err := output.SaveServerLog(dir, seed, log)
	if err != nil {
		return fmt.Sprintf("  The server's log was not saved: %v\n", err)
	}
	return fmt.Sprintf("  Server's log: %s\n", path)
}
