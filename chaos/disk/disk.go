package disk

import (
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ackward-dev/ackward/internal/serial"
	"github.com/ackward-dev/ackward/model"
)

// A Disk is one flat directory in memory, as one process sees it. It is safe
// for concurrent use.
type Disk struct {
	// Before, if not nil, is asked ahead of every call that changes the disk,
	// with no lock held. It may crash the disk, and the call then fails. Set it
	// while no call is under way. The disk that a crash returns has none.
	Before func(Op) Fault

	fenced atomic.Bool // next is set

	mu      serial.Mutex
	next    *Disk     // what a crash left; this disk is then fenced
	names   directory // as the process sees them
	durable directory // as of the last SyncDir
	relinks []relink  // from durable to names
	spare   pending   // emptied by a sync, for the next file that is written
	stock   *stock    // nil unless it is serial
}

var _ model.Disk = (*Disk)(nil)

// New returns an empty disk.
func New() *Disk { return new(Disk) }

// NewSerial returns an empty disk that takes no locks, for callers that take
// turns. It is for a simulation that needs one disk after another: old, if not
// nil, is such a disk that is killed and gives up its memory.
func NewSerial(old *Disk) *Disk {
	d := &Disk{mu: serial.Mutex{Off: true}}
	if old == nil {
		d.stock = new(stock)
		return d
	}
	// A crashed disk leads to the next. It must not lead to d, or one stray
	// pointer would keep every disk that comes after.
	left := old.Kill()
	d.names, d.durable, d.relinks, d.stock = left.names[:0], left.durable[:0], left.relinks[:0], left.stock
	*left, d.stock.used = Disk{}, 0
	return d
}

// A stock holds the first files of a serial disk, for the next disk to use again.
type stock struct {
	nodes [32]inode
	used  int
}

func (s *stock) newInode() *inode {
	if s == nil || s.used == len(s.nodes) {
		return new(inode)
	}
	n := &s.nodes[s.used]
	s.used++
	n.cached, n.durable, n.changes, n.written = n.cached[:0], n.durable[:0], n.changes[:0], n.written[:0]
	return n
}

// A directory is sorted by name, which keeps every walk deterministic.
type directory []link

type link struct {
	name string
	node *inode
}

// A relink is a create (no from), a remove (no to) or a rename.
type relink struct {
	from, to string
	node     *inode
}

func (dir directory) search(name string) (int, bool) {
	return slices.BinarySearchFunc(dir, name, func(l link, name string) int { return strings.Compare(l.name, name) })
}

func (dir directory) find(name string) *inode {
	if len(dir) > 8 {
		i, _ := dir.search(name)
		dir = dir[i:min(i+1, len(dir))]
	}
	for _, l := range dir {
		if l.name == name {
			return l.node
		}
	}
	return nil
}

func (dir *directory) apply(r relink) {
	if i, ok := dir.search(r.from); ok && (*dir)[i].node == r.node {
		*dir = slices.Delete(*dir, i, i+1)
	}
	if r.to == "" {
		return
	}
	if i, ok := dir.search(r.to); ok {
		(*dir)[i].node = r.node
	} else {
		*dir = slices.Insert(*dir, i, link{r.to, r.node})
	}
}

// begin asks the hook about op and takes the lock. It returns the error with
// which the call must fail.
func (d *Disk) begin(op Op) error {
	fault := None
	if d.Before != nil && !d.fenced.Load() {
		fault = d.Before(op)
	}
	d.mu.Lock()
	switch {
	case d.next != nil:
		return ErrCrashed
	case fault == Fail:
		return ErrIO
	case fault == Full && op.Grows:
		return ErrFull
	}
	return nil
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

func (d *Disk) relink(r relink) {
	d.names.apply(r)
	d.relinks = append(d.relinks, r)
}

func validName(name string) bool { return name != "" && !strings.Contains(name, "/") }

// Create implements [model.Disk].
func (d *Disk) Create(name string) (model.File, error) {
	err := d.begin(Op{Kind: Create, Name: name, Grows: true})
	defer d.mu.Unlock()
	switch {
	case err != nil:
	case !validName(name):
		err = fs.ErrInvalid
	case d.names.find(name) != nil:
		err = fs.ErrExist
	default:
		node := d.stock.newInode()
		d.relink(relink{to: name, node: node})
		return &file{disk: d, name: name, node: node}, nil
	}
	return nil, pathError("create", name, err)
}

// Open implements [model.Disk].
func (d *Disk) Open(name string) (model.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.next != nil {
		return nil, pathError("open", name, ErrCrashed)
	}
	node := d.names.find(name)
	if node == nil {
		return nil, pathError("open", name, fs.ErrNotExist)
	}
	return &file{disk: d, name: name, node: node}, nil
}

// Rename implements [model.Disk].
func (d *Disk) Rename(oldName, newName string) error {
	if !validName(newName) {
		return pathError("rename", newName, fs.ErrInvalid)
	}
	return d.move(Rename, oldName, newName)
}

// Remove implements [model.Disk]. Files that are open stay readable.
func (d *Disk) Remove(name string) error { return d.move(Remove, name, "") }

func (d *Disk) move(kind Kind, from, to string) error {
	err := d.begin(Op{Kind: kind, Name: from})
	defer d.mu.Unlock()
	if err != nil {
		return pathError(kind.String(), from, err)
	}
	node := d.names.find(from)
	if node == nil {
		return pathError(kind.String(), from, fs.ErrNotExist)
	}
	d.relink(relink{from, to, node})
	return nil
}

// List implements [model.Disk].
func (d *Disk) List() ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.next != nil {
		return nil, pathError("list", ".", ErrCrashed)
	}
	names := make([]string, len(d.names))
	for i, l := range d.names {
		names[i] = l.name
	}
	return names, nil
}

// SyncDir implements [model.Disk]. After a failure the names stay unsynced,
// and a later call can still save them.
func (d *Disk) SyncDir() error {
	err := d.begin(Op{Kind: SyncDir})
	defer d.mu.Unlock()
	if err == nil {
		d.durable = append(d.durable[:0], d.names...)
		d.relinks = d.relinks[:0]
	}
	return pathError("syncdir", ".", err)
}
