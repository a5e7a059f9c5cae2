package broker

import (
	"errors"
	"io/fs"
	"syscall"
)

// Sync leaves the file's times out. With them, every sync would wait for the
// file system's journal.
func (f osFile) Sync() error {
	for {
		err := syscall.Fdatasync(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return &fs.PathError{Op: "sync", Path: f.Name(), Err: err}
		}
	}
}
