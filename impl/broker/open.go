package broker

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"github.com/ackward-dev/ackward/model"
)

// OpenDisk is [Open] for any [model.Disk], such as a simulated one. The caller
// must see to it that no other broker has d open.
func OpenDisk(d model.Disk, opts Options) (*Broker, error) {
	b, err := open(d, opts)
	if err != nil {
		return nil, &opError{"open the broker's log", err}
	}
	return b, nil
}

func open(d model.Disk, opts Options) (*Broker, error) {
	b, err := load(d, opts)
	if err != nil {
		return nil, err
	}
	changed, err := b.rescue()
	if !changed && err == nil {
		return b, nil
	}
	if b.abandon(); err != nil {
		return nil, err
	}
	return load(d, opts)
}

// abandon lets go of a broker that nobody has been given.
func (b *Broker) abandon() {
	_ = b.log.closeFiles() // nothing is left to write
	b.release()
}

func load(d model.Disk, opts Options) (*Broker, error) {
	b := newBroker(opts.withDefaults(true))
	l := &log{disk: d, env: &b.env, segmentSize: int64(b.opts.SegmentSize)}
	b.log, l.window = l, int64(b.opts.DedupWindow)
	b.takeStarter()
	names, err := d.List()
	if err != nil {
		return nil, err
	}
	if slices.Contains(names, stateName) {
		err = b.recover(names)
	} else {
		err = b.create(names)
	}
	if err != nil {
		b.abandon()
		return nil, err
	}
	return b, nil
}

// create starts a log. Its first segment stays empty until the state file is
// durable, so anything more means that the state file has been lost.
func (b *Broker) create(names []string) error {
	l := b.log
	first := new(segment)
	later := func(name string) bool { id, ok := parseSegmentName(name); return ok && id != first.segmentID }
	err := l.checkUnused(names, -1)
	if errors.Is(err, ErrDamaged) || slices.ContainsFunc(names, later) {
		return damaged(stateName, 0, "the file is missing")
	} else if err != nil {
		return err
	}
	if err := l.sweep(names); err != nil {
		return err
	}
	if first.file, err = l.disk.Create(first.name()); err != nil {
		return err
	}
	l.active, l.segments = first, []*segment{first}
	st := state{files: []segmentID{first.segmentID}}
	l.version.Store(firstVersion)
	return l.writeState(finishState(startState(l.scratch, firstVersion, 0, 0, &b.seen), &st))
}

func (l *log) readFile(name string, buf []byte) ([]byte, error) {
	f, err := l.disk.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readAll(f, buf)
}

// checkUnused makes sure that the segments after base hold nothing. A crash can
// leave such a file, but no frame is written to it before the log leads there.
func (l *log) checkUnused(names []string, base int64) error {
	for _, name := range names {
		if id, ok := parseSegmentName(name); ok && id.base > base {
			content, err := l.readFile(name, nil)
			if err != nil {
				return err
			}
			if !allZero(content) {
				return damaged(name, 0, "it holds frames, but the log does not lead to it")
			}
		}
	}
	return nil
}

// sweep removes what an interrupted roll or compaction left behind, and takes
// over the reserve. It leaves files of other names alone.
func (l *log) sweep(names []string) (err error) {
	for _, name := range names {
		id, ours := parseSegmentName(name)
		if i := segmentOf(l.segments, id.base); ours && i >= 0 && l.segments[i].segmentID == id {
			continue
		}
		switch {
		case ours || name == newStateName:
			err = l.disk.Remove(name)
		case name == reserveName:
			if l.reserveFile, err = l.disk.Open(name); err == nil {
				l.reserveSize, err = l.reserveFile.Size()
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// openSegment adds a file to the log and reads it into *content.
func (l *log) openSegment(id segmentID, content *[]byte) (*segment, error) {
	f, err := l.disk.Open(id.name())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damaged(id.name(), 0, "the file is missing")
	} else if err != nil {
		return nil, err
	}
	s := &segment{segmentID: id, file: f}
	l.segments = append(l.segments, s)
	*content, err = readAll(f, *content)
	s.size = int64(len(*content))
	return s, err
}

// recover rebuilds the broker from its files. It reads and checks them all
// before it changes any.
func (b *Broker) recover(names []string) error {
	l, r := b.log, replays.Get().(*replay)
	defer r.release()
	r.broker = b
	var err error
	if r.encoded, err = l.readFile(stateName, r.encoded); err != nil {
		return err
	}
	if err := r.parseState(r.encoded); err != nil {
		return err
	}
	st := &r.state
	l.replayFrom, l.compactions, l.stateSize = st.pos, st.compactions, int64(len(r.encoded))
	l.vouched = max(st.durable, st.pos)
	if err := r.begin(); err != nil {
		return err
	}

	// First the changes since the state file, which lie in the last segments.
	older, id := st.files[:len(st.files)-1], st.files[len(st.files)-1]
	l.segments = make([]*segment, 0, len(st.files)+2)
	var unsynced stretch
	for sealed := true; sealed; id = (segmentID{base: l.start}) {
		if l.active, err = l.openSegment(id, &r.active); err != nil {
			return err
		}
		r.messages = r.messages[:0]
		w, err := l.active.walk(r.active, &r.record, r.applyChange)
		if err != nil {
			return err
		}
		if w.end > 0 {
			from := min(max(w.synced, st.durable, id.base)-id.base, w.end)
			r.unsynced = append(r.unsynced[:0], r.active[from:w.end]...)
			unsynced = stretch{l.active, from, r.unsynced}
		}
		l.start, sealed = id.base+w.end, w.sealed
	}
	if l.start < l.vouched {
		return damaged(l.active.name(), l.start-l.active.base, "a frame that was synced is incomplete")
	}
	if len(names) == 1+len(older)+len(l.segments) {
		names = nil // each is the state file or a segment, unless one of older turns out to be missing
	}
	if err := l.checkUnused(names, l.active.base); err != nil {
		return err
	}
	l.opened = l.start
	l.synced.Store(l.start)

	// Then the messages, oldest first.
	if err := r.subscribe(); err != nil {
		return err
	}
	if err := l.loadMessages(r, older); err != nil {
		return err
	}
	if err := r.finish(); err != nil {
		return err
	}
	return l.repair(names, unsynced)
}

// loadMessages opens the older segments, and passes r the messages of all.
func (l *log) loadMessages(r *replay, older []segmentID) (err error) {
	recent := len(l.segments)
	for _, id := range older {
		s, err := l.openSegment(id, &r.other)
		if err != nil {
			return err
		}
		if err := cmp.Or(r.enter(s), s.walkSealed(r.other, &r.record, r.applyMessage)); err != nil {
			return err
		}
	}
	for _, s := range l.segments[:recent-1] {
		if r.other, err = readAll(s.file, r.other); err != nil {
			return err
		}
		if err := cmp.Or(r.enter(s), s.walkSealed(r.other, &r.record, r.applyMessage)); err != nil {
			return err
		}
	}
	slices.SortFunc(l.segments, func(a, b *segment) int { return cmp.Compare(a.base, b.base) })
	if err := r.enter(l.active); err != nil {
		return err
	}
	for _, m := range r.messages {
		d := decoder{rest: r.active[m.offset:]}
		d.record(&r.record, m.pos)
		if err := r.applyMessage(&r.record, m.offset+int64(len(r.record.raw))); err != nil {
			return err
		}
	}
	return nil
}

// A stretch is some bytes of a segment.
type stretch struct {
	segment *segment
	offset  int64
	content []byte
}

// repair makes all that recovery has read durable, and all else gone.
func (l *log) repair(names []string, u stretch) error {
	// Frames that can be read need not be on the medium: their sync may have
	// failed, and then only writing them again will bring them there.
	if u.segment != nil {
		if _, err := u.segment.file.WriteAt(u.content, u.offset); err != nil {
			return err
		}
		if u.segment != l.active {
			if err := u.segment.file.Sync(); err != nil {
				return err
			}
		}
	}
	l.active.size = l.start - l.active.base
	if err := l.active.file.Truncate(l.active.size); err != nil {
		return err
	}
	if err := l.active.file.Sync(); err != nil {
		return err
	}
	// The state file may be new, and must be durable before the files go that
	// only the old one needs.
	if err := l.disk.SyncDir(); err != nil {
		return err
	}
	for _, s := range l.segments {
		l.logSize += s.size
	}
	l.freed.n = 1 // or more: a full disk is worth a squeeze
	return l.sweep(names)
}
