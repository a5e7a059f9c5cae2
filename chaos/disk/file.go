package disk

import (
	"fmt"
	"io"
	"io/fs"
)

// An inode is a file's content, in the page cache and on the medium.
type inode struct {
	cached  []byte
	durable []byte
	pending
}

// pending is what has been done to a file since its last sync.
type pending struct {
	changes []change
	written []byte // the bytes of those changes, end to end
}

// A change is a write of n bytes at off or, if cut is set, a truncation to off.
type change struct {
	off, n int
	cut    bool
}

func resize(b []byte, size int) []byte {
	if size <= len(b) {
		return b[:size]
	}
	return append(b, make([]byte, size-len(b))...)
}

func overwrite(b, p []byte, off int) []byte {
	if off > len(b) {
		b = resize(b, off)
	}
	n := copy(b[off:], p)
	return append(b, p[n:]...)
}

// flush empties the list of changes. It applies the truncations, and leaves
// each write to store.
func (n *inode) flush(store func(p []byte, off int), cut func(size int)) {
	rest := n.written
	for _, c := range n.changes {
		if c.cut {
			cut(c.off)
		} else {
			store(rest[:c.n], c.off)
			rest = rest[c.n:]
		}
	}
	n.changes, n.written = n.changes[:0], n.written[:0]
}

func (n *inode) store(p []byte, off int) { n.durable = overwrite(n.durable, p, off) }
func (n *inode) cut(size int)            { n.durable = resize(n.durable, size) }

// maxFileSize turns a wild offset into an error instead of a huge allocation.
const maxFileSize = 1<<31 - 1

type file struct {
	disk   *Disk
	name   string
	node   *inode
	closed bool
}

// usable needs the lock.
func (f *file) usable() error {
	switch {
	case f.disk.next != nil:
		return ErrCrashed
	case f.closed:
		return fs.ErrClosed
	}
	return nil
}

// begin is [Disk.begin] for a call that makes the file end at end or later. If
// ok is false, the call must have no effect at all.
func (f *file) begin(op Op, end int64) (ok bool, err error) {
	op.Name = f.name
	f.disk.mu.Lock()
	var size int64
	if err = f.usable(); err == nil {
		size = int64(len(f.node.cached))
	}
	if err == nil && (op.Offset < 0 || end < 0 || end > maxFileSize) {
		err = fs.ErrInvalid
	}
	if err != nil {
		return false, err
	}
	f.disk.mu.Unlock()
	op.Grows = end > size
	err = f.disk.begin(op)
	return f.disk.next == nil, err
}

func (f *file) ReadAt(p []byte, off int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if err := f.usable(); err != nil {
		return 0, pathError("read", f.name, err)
	}
	if off < 0 {
		return 0, pathError("read", f.name, fs.ErrInvalid)
	}
	n := copy(p, f.node.cached[min(off, int64(len(f.node.cached))):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) WriteAt(p []byte, off int64) (int, error) {
	ok, err := f.begin(Op{Kind: Write, Offset: off, Len: len(p)}, off+int64(len(p)))
	defer f.disk.mu.Unlock()
	n := f.node
	switch {
	case ok && err == ErrFull: //nolint:errorlint // begin does not wrap
		fits := min(max(len(n.cached)-int(off), 0), len(p))
		p = p[:fits+(len(p)-fits)/2]
	case err != nil:
		p = nil
	}
	if len(p) > 0 {
		if n.changes == nil {
			n.pending, f.disk.spare = f.disk.spare, pending{}
		}
		n.cached = overwrite(n.cached, p, int(off))
		n.changes = append(n.changes, change{off: int(off), n: len(p)})
		n.written = append(n.written, p...)
	}
	return len(p), pathError("write", f.name, err)
}

func (f *file) Truncate(size int64) error {
	_, err := f.begin(Op{Kind: Truncate, Offset: size}, size)
	defer f.disk.mu.Unlock()
	if err == nil {
		f.node.cached = resize(f.node.cached, int(size))
		f.node.changes = append(f.node.changes, change{off: int(size), cut: true})
	}
	return pathError("truncate", f.name, err)
}

func (f *file) Sync() error {
	ok, err := f.begin(Op{Kind: Sync}, 0)
	defer f.disk.mu.Unlock()
	if n := f.node; ok && err == nil {
		n.flush(n.store, n.cut)
		n.cut(len(n.cached))
		if f.disk.stock == nil && cap(n.written) >= cap(f.disk.spare.written) {
			f.disk.spare, n.pending = n.pending, pending{}
		}
	} else if ok {
		// The journal keeps the truncations; only the dirty pages are dropped.
		n.flush(func([]byte, int) {}, n.cut)
	}
	return pathError("sync", f.name, err)
}

func (f *file) Size() (int64, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if err := f.usable(); err != nil {
		return 0, pathError("stat", f.name, err)
	}
	return int64(len(f.node.cached)), nil
}

// errCloseCrashed is made once, since every file of a crashed process meets it.
var errCloseCrashed = fmt.Errorf("close: %w", ErrCrashed)

func (f *file) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	err := f.usable()
	if f.closed = true; f.disk.next != nil {
		return errCloseCrashed
	}
	return pathError("close", f.name, err)
}
