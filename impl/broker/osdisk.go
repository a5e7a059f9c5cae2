package broker

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"

	"github.com/ackward-dev/ackward/model"
)

const lockName = "lock"

// Open returns the broker that is kept in dir, which it creates if need be. It
// recovers all that was confirmed there, whatever ended the last process.
//
// It fails with [ErrLocked] while another broker has dir open, and with
// [ErrDamaged] or [ErrVersion], leaving the files as they are, if it cannot
// trust them.
func Open(dir string, opts Options) (*Broker, error) {
	b, err := openDir(dir, opts)
	if err != nil {
		return nil, fmt.Errorf("open the broker in %q: %w", dir, err)
	}
	return b, nil
}

func openDir(dir string, opts Options) (*Broker, error) {
	if dir == "" {
		return nil, errors.New("the directory's name is empty")
	}
	dir, err := filepath.Abs(dir) // the process may change its working directory
	if err != nil {
		return nil, err
	}
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, lockName))
	if locked, err := lock.TryLock(); !locked {
		return nil, cmp.Or(err, ErrLocked)
	}
	b, err := open(osDisk(dir), opts)
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	b.log.release = lock.Unlock
	return b, nil
}

// makeDir is os.MkdirAll, but durable.
func makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return osDisk(parent).SyncDir()
}

// An osDisk is a real directory.
type osDisk string

func (d osDisk) path(name string) string { return filepath.Join(string(d), name) }

func (d osDisk) open(name string, flag int) (model.File, error) {
	f, err := os.OpenFile(d.path(name), os.O_RDWR|flag, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (d osDisk) Create(name string) (model.File, error) { return d.open(name, os.O_CREATE|os.O_EXCL) }
func (d osDisk) Open(name string) (model.File, error)   { return d.open(name, 0) }
func (d osDisk) Rename(from, to string) error           { return os.Rename(d.path(from), d.path(to)) }
func (d osDisk) Remove(name string) error               { return os.Remove(d.path(name)) }

func (d osDisk) List() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (d osDisk) SyncDir() error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory that is opened this way
	}
	f, err := os.Open(string(d))
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
