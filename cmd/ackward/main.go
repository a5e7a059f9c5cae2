// Command ackward verifies and measures message brokers, and judges histories.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ackward-dev/ackward/internal/interrupt"
	"github.com/ackward-dev/ackward/model"
)

func main() {
	os.Exit(int(run(interrupt.Context(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr)))
}

// An exitStatus ends the program without a further word: the command that
// returns it has already printed its report.
type exitStatus int

const (
	exitHeld exitStatus = iota
	exitViolated
	exitBadInput
	exitInconclusive
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// exitFor is what a command returns after it has printed a verdict.
func exitFor(v model.Verdict) error {
	switch v {
	case model.Held:
		return nil
	case model.Violated:
		return exitViolated
	default:
		return exitInconclusive
	}
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) exitStatus {
	root := &cobra.Command{
		Use:   "ackward",
		Short: "Find the schedule in which a message is lost, applied twice or applied out of order",
		Long: `ackward finds the schedule in which a message is lost, applied twice or applied out of order.

Exit status: 0 held, 1 violated, 2 bad usage or input, 3 inconclusive.`,
		Version:            version(),
		SilenceErrors:      true,
		SilenceUsage:       true,
		DisableSuggestions: true,
	}
	root.AddCommand(newVerifyCommand(), newReplayCommand(), newCheckCommand(), newBenchCommand())
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return exitHeld
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return status
	}
	fmt.Fprintln(stderr, "ackward:", withoutPasswords(err.Error(), args))
	return exitBadInput
}

var urlPassword = regexp.MustCompile(`://[^:/]*(:.+@)`)

// withoutPasswords hides the password of every URL among args. One that was put
// in the wrong place is quoted in the complaint.
func withoutPasswords(text string, args []string) string {
	for _, arg := range args {
		if match := urlPassword.FindStringSubmatch(arg); match != nil {
			quoted := strconv.Quote(match[1])
			text = strings.NewReplacer(match[1], ":password@", quoted[1:len(quoted)-1], ":password@").Replace(text)
		}
	}
	return text
}

// release is set by the linker in a release archive.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return release
}

func printJSON(w io.Writer, v any) error { return json.NewEncoder(w).Encode(v) }
