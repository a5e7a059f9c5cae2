package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ackward-dev/ackward/internal/report"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/model/history"
)

type checkOptions struct {
	json bool
	html string
	skew time.Duration
	logs logFlags
}

func newCheckCommand() *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check [FILE...]",
		Short: "Judge a recorded history: was anything lost, repeated or reordered?",
		Long: fmt.Sprintf(`Judge a history that any program logged as JSON Lines (see docs/histories.md):

  {"op":"subscribe","sub":"warehouse","topic":"orders"}
  {"op":"publish","id":"evt-1001","key":"1001","topic":"orders"}
  {"op":"confirm","id":"evt-1001"}
  {"op":"deliver","id":"evt-1001","sub":"warehouse"}
  {"op":"effect","id":"evt-1001","sub":"warehouse"}
  {"op":"drained"}

Files may be compressed with gzip. With no FILE, or with -, it reads standard input.
A service's log can be read as it is: JSON lines without an "op" are skipped and counted.
Several files are merged by time, as common loggers write it. A line may have up to %d MiB.

Exit status: 0 held, 1 violated, 2 bad usage or input, 3 inconclusive.`, history.MaxLine>>20),
		Example: `  ackward check run.jsonl --html report.html
  ackward check checkout.jsonl.gz warehouse.jsonl.gz --skew 50ms --json
  ackward check api.log worker.log --zone worker.log=Europe/Berlin --skip-text`,
		RunE: o.run,
	}
	cmd.Flags().BoolVar(&o.json, "json", false, "print one JSON object")
	cmd.Flags().StringVar(&o.html, "html", "", "write a report to `FILE`")
	cmd.Flags().DurationVar(&o.skew, "skew", 0, "how far the clocks of different files may disagree")
	o.logs.register(cmd)
	return cmd
}

// checked is a judged history, and the part of it that a story needs.
type checked struct {
	*history.Report
	excerpt    []model.Event
	violations []model.Violation // with positions in excerpt
}

func (o *checkOptions) run(cmd *cobra.Command, paths []string) error {
	if o.skew < 0 {
		return errors.New("--skew must not be negative")
	}
	in, err := openCheckInput(cmd, paths, o.html)
	if err != nil {
		return err
	}
	defer in.close()
	if err := o.logs.apply(in.files); err != nil {
		return err
	}
	// The checker's tables hold no pointers, so collecting often costs little,
	// and it keeps the process near their size instead of twice that.
	defer debug.SetGCPercent(debug.SetGCPercent(checkGCPercent))

	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	c, err := o.judge(ctx, in)
	if errors.Is(err, context.Canceled) {
		if err = nil; c.Report == nil {
			c.Report = &history.Report{Reason: "interrupted"}
		}
	}
	if err != nil {
		return errors.New(story.Escape(err.Error())) // it quotes the input
	}
	if o.json {
		err = printCheckJSON(cmd.OutOrStdout(), c.Report)
	} else {
		err = printCheck(cmd.OutOrStdout(), c)
	}
	if err == nil && o.html != "" && ctx.Err() == nil {
		err = c.writePage(o.html, strings.Join(in.names(), ", "))
	}
	if err != nil {
		return err
	}
	return exitFor(c.Verdict)
}

const checkGCPercent = 10

func (o *checkOptions) judge(ctx context.Context, in *checkInput) (c checked, err error) {
	tells := !o.json || o.html != ""
	sources, finish := in.sources(ctx, "checking", tells)
	c.Report, err = history.Check(ctx, o.skew, sources...)
	finish()
	if err != nil || !tells || o.html == "" && c.Verdict != model.Violated {
		return c, err
	}
	if err := in.rewind(); err != nil {
		if o.html != "" {
			return c, err
		}
		return c, nil // the verdict and its lines stand without a story
	}
	// The checker keeps no events, so those of the story are read again.
	sources, finish = in.sources(ctx, "finding the story", false)
	defer finish()
	c.excerpt, c.violations, err = story.Reread(history.Scan(ctx, sources...), c.Report)
	return c, err
}

func (c checked) writePage(path, title string) error {
	result := c.Result
	result.Violations = c.violations
	return writePage(path, func(w io.Writer) error {
		return report.Write(w, report.Page{Title: title, History: c.excerpt, Result: result, Summary: &c.Summary})
	})
}
