package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/embedded"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func newReplayCommand() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "replay FILE",
		Short: "Run a saved schedule and tell its story",
		Long: `Run a schedule that verify saved, and tell its story.

A schedule that go test saved needs that test's code, and go test replays it.`,
		Example: `  ackward replay ackward-out/lost-1a2b3c4d.schedule --html story.html`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			info, err := file.Stat()
			if err == nil {
				err = probePage(f.html, info)
			}
			if err != nil {
				return err
			}
			schedule, err := chaos.ReadSchedule(file)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			b, ok := embedded.Broker(schedule.Target)
			if !ok {
				return fmt.Errorf("%s: its target is %.40q, not memory or disk; run the test that saved it", args[0], schedule.Target)
			}
			b.Search.Script = schedule.String()
			r, err := props.VerifyBroker(cmd.Context(), b)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			text := r.String()
			if r.Verdict != model.Inconclusive {
				text = fmt.Sprintf("%s\n\n%s", r.Verdict, text)
			}
			return f.print(cmd.OutOrStdout(), r, text)
		},
	}
	f.register(cmd)
	return cmd
}
