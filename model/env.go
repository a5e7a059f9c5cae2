package model

import (
	"context"
	"io"
	"time"
)

// Env is what a simulation replaces in a broker. A broker that starts no
// goroutine and blocks only in Clock.Wait runs one actor at a time, on virtual
// time, and replays exactly.
type Env struct {
	// Clock tells the time and waits.
	Clock Clock
	// Disk holds the broker's log.
	Disk Disk
	// Yield lets the scheduler run another actor, or crash the broker. Call
	// it, with no lock held, wherever another goroutine could cut in.
	Yield func()
}

// A Clock tells the time and waits. It is safe for concurrent use.
type Clock interface {
	Now() time.Time
	// Wait returns nil once it has received from wake or deadline has come,
	// and ctx's error if that ends first. A nil wake or a zero deadline never
	// fires. Call it with no lock held.
	Wait(ctx context.Context, wake <-chan struct{}, deadline time.Time) error
}

// SystemClock is the [Clock] of package time.
type SystemClock struct{}

// Now implements [Clock].
func (SystemClock) Now() time.Time { return time.Now() }

// Wait implements [Clock].
func (SystemClock) Wait(ctx context.Context, wake <-chan struct{}, deadline time.Time) error {
	var due <-chan time.Time
	if !deadline.IsZero() {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		due = timer.C
	}
	select {
	case <-wake:
	case <-due:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// A Disk is one flat directory. It is safe for concurrent use, and its calls
// never switch actor, so they may be made with a lock held.
//
// A file's bytes survive power loss once [File.Sync] has returned nil. Its
// name does, or stays gone, once SyncDir has.
type Disk interface {
	// Create makes an empty file, or fails with [io/fs.ErrExist].
	Create(name string) (File, error)
	// Open opens a file to read and write, or fails with [io/fs.ErrNotExist].
	Open(name string) (File, error)
	// Rename replaces newName, if it exists, in one step.
	Rename(oldName, newName string) error
	Remove(name string) error
	// List returns the names of the files, sorted.
	List() ([]string, error)
	SyncDir() error
}

// A File is an open file of a [Disk]. It is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the writes before it durable. After an error they may be
	// gone for good, even if a later Sync succeeds.
	Sync() error
}
