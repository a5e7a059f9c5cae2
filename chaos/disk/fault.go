package disk

import (
	"errors"
	"fmt"
	"syscall"
)

// A Kind is a type of call that changes the disk.
type Kind uint8

// The calls that [Disk.Before] is asked about.
const (
	Write Kind = iota + 1
	Sync
	Create
	Rename
	Remove
	Truncate
	SyncDir
)

var kindNames = [...]string{"", "write", "sync", "create", "rename", "remove", "truncate", "syncdir"}

// String returns the call's name in lower case.
func (k Kind) String() string {
	if k == 0 || int(k) >= len(kindNames) {
		return fmt.Sprintf("Kind(%d)", k)
	}
	return kindNames[k]
}

// An Op is a call that is about to change the disk.
type Op struct {
	Kind Kind
	// Name is the file, under the name that it was opened with or that a
	// rename takes away. It is empty for [SyncDir].
	Name string
	// Offset is where a write starts or a truncation cuts.
	Offset int64
	// Len is the length of a write.
	Len int
	// Grows says that the call needs more space, so that [Full] would fail it.
	Grows bool
}

// String describes the call, as "write 64 bytes at 128 of a.log".
func (o Op) String() string {
	switch o.Kind {
	case Write:
		return fmt.Sprintf("write %d bytes at %d of %s", o.Len, o.Offset, o.Name)
	case Truncate:
		return fmt.Sprintf("truncate %s to %d bytes", o.Name, o.Offset)
	case SyncDir:
		return "sync the directory"
	default:
		return o.Kind.String() + " " + o.Name
	}
}

// A Fault is what goes wrong with one call.
type Fault uint8

const (
	// None lets the call succeed.
	None Fault = iota
	// Fail fails the call with [ErrIO] and no effect, except that a failed
	// [Sync] loses the file's unsynced writes.
	Fail
	// Full fails the call with [ErrFull] if it [Op.Grows], and is None
	// otherwise. A write still stores what fits the file's present size, and
	// half of the rest.
	Full
)

var (
	// ErrIO is wrapped by the error of a call that met [Fail].
	ErrIO error = syscall.EIO
	// ErrFull is wrapped by the error of a call that met [Full].
	ErrFull error = syscall.ENOSPC
	// ErrCrashed is wrapped by the error of every call after [Disk.Kill] or
	// [Disk.PowerLoss].
	ErrCrashed = errors.New("the process has crashed")
)
