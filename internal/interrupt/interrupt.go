// Package interrupt lets a command clean up before a signal ends it.
package interrupt

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// Grace is how long a command may take to clean up.
const Grace = 2 * time.Minute

// Context returns a context that ends at the first signal which would have ended
// the program. A write to a closed pipe fails instead of ending it.
//
// A second Ctrl-C ends the program at once, and a second Ctrl-\ does so with its
// stacks. Other repeats are ignored, since a closing terminal or a supervisor
// sends several signals unasked. After [Grace] the program exits with status 3.
func Context() context.Context {
	// This is no reason to stop, as it also comes from every broken connection.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	fatal := append([]os.Signal{
		os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGABRT,
		// These are caught only if they are sent. A real fault still crashes.
		syscall.SIGILL, syscall.SIGTRAP, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV,
	}, fatalHere...)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		fatal = append(fatal, syscall.SIGHUP)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, fatal...)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		first := <-signals
		cancel()
		time.Sleep(time.Second / 4) // programs such as timeout send one signal twice
		signal.Reset(os.Interrupt, syscall.SIGQUIT)
		time.Sleep(Grace)
		fmt.Fprintf(os.Stderr, "gave up cleaning up, %v after the signal %q\n", Grace, first)
		os.Exit(3)
	}()
	return ctx
}
