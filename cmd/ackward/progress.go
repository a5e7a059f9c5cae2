package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// newProgress returns a bar on stderr that counts to total, or a spinner if
// total is -1. It stays silent unless stderr is a terminal. Move it with Add,
// Set64 or Describe from any goroutine, and call Finish before printing.
func newProgress(stderr io.Writer, label string, total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	file, ok := stderr.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		stderr = io.Discard
	}
	if total == 0 {
		total = -1 // the library refuses a bar of no length
	}
	return progressbar.NewOptions64(total, append([]progressbar.Option{
		progressbar.OptionSetWriter(stderr),
		progressbar.OptionSetVisibility(stderr != io.Discard),
		progressbar.OptionSetDescription(label),
		progressbar.OptionSetWidth(20),
		progressbar.OptionThrottle(100 * time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), // or it starts a goroutine
		progressbar.OptionClearOnFinish(),
	}, options...)...)
}
