package bench

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A timer sleeps to within some microseconds. On Linux an idle Go program
// rounds time.Sleep up to a millisecond, which would be most of a fast broker's
// latency; the runtime's poller waits on a timerfd without rounding.
type timer struct {
	fd   int
	file *os.File
	stop func() bool
}

// newTimer returns a timer whose sleeps end early once ctx has ended.
func newTimer(ctx context.Context) (*timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create a timer: %w", err)
	}
	file := os.NewFile(uintptr(fd), "timer")
	return &timer{fd, file, context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })}, nil
}

// sleep waits for d, which is positive.
func (t *timer) sleep(d time.Duration) error {
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err := t.file.Read(expirations[:])
	return err
}

func (t *timer) close() {
	t.stop()
	_ = t.file.Close() // nothing was written
}
