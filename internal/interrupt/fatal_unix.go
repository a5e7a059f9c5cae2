//go:build unix

package interrupt

import (
	"os"

	"golang.org/x/sys/unix"
)

// fatalHere are the further signals that end a Go program on this system.
var fatalHere = func() (signals []os.Signal) {
	for _, name := range []string{"SIGSYS", "SIGSTKFLT", "SIGEMT"} {
		if s := unix.SignalNum(name); s != 0 {
			signals = append(signals, s)
		}
	}
	return signals
}()
