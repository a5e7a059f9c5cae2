package broker

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/ackward-dev/ackward/model"
)

// The log gathers records into a frame, and commits in groups: the first caller
// that needs a sync does it for all, and those who come meanwhile share the next.
type log struct {
	disk        model.Disk
	env         *env
	segmentSize int64
	opened      int64        // the position at which this process took over
	vouched     int64        // and up to which the state file that it found says the log was whole
	release     func() error // gives up the directory; may be nil

	synced          atomic.Int64
	version         atomic.Uint32 // of the state file in force
	stopped         atomic.Pointer[causedError]
	announced       atomic.Bool // that it has stopped
	wantsCompaction atomic.Bool

	mu           sync.Mutex
	active       *segment
	start        int64  // the position of frame
	frame, spare []byte // being filled; for next time
	hidden, seen []reveal
	syncing      bool
	sealSoon     bool
	followers    waitList[int64] // of the caller that is syncing, by position
	abandoned    int64           // the last position that a follower gave up on
	gathering
	space
	upkeep

	segmentsMu sync.RWMutex // taken after mu; a writer holds both
	segments   []*segment   // by base
}

// A reveal makes messages deliverable once they are durable.
type reveal struct {
	topic   *topic
	visible int64
}

func (l *log) failure() error {
	if err := l.stopped.Load(); err != nil {
		return err
	}
	return nil
}

// stop ends all writing. After a failed sync the system may have dropped the
// writes and forgotten it, so that a second sync would succeed and prove nothing.
func (l *log) stop(cause error) error {
	if l.failure() == nil {
		l.stopped.CompareAndSwap(nil, &causedError{ErrStopped, cause})
	}
	return l.failure()
}

func (l *log) pending() int64 { return int64(len(l.frame) - frameHeader) }

// end is the position after the last record. It needs l.mu.
func (l *log) end() int64 {
	if l.pending() == 0 {
		return l.start
	}
	return l.start + int64(len(l.frame))
}

func (l *log) position() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end()
}

// addMessage needs l.mu, and reserved space.
func (l *log) addMessage(m *model.Message, due dueTime) ref {
	at, size := len(l.frame), plainSize(m)
	if l.frame = appendMessage(l.frame, m); hasAnnex(m, due) {
		l.frame[at] = byte(recordAnnexed)
		l.frame, size = appendAnnex(l.frame, m.Headers, due), size+annexSize(m.Headers)
	}
	return ref{l.start + int64(at), uint32(size), checksum(l.frame[at:])}
}

// add appends a record, or refuses it for lack of space.
func (l *log) add(record []byte) (end int64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.makeRoom(int64(len(record))); err != nil {
		return 0, because(ErrDiskFull, err)
	}
	l.frame = append(l.frame, record...)
	return l.end(), nil
}

// note appends records of what has already happened, which let go of freed.
func (l *log) note(records []byte, freed amount) (end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frame = append(l.frame, records...)
	l.freed = l.freed.plus(freed)
	return l.end()
}

// commit returns once the log is durable up to pos. An eager caller is one that
// will probably be back at once for another.
func (l *log) commit(ctx context.Context, pos int64, eager bool) error {
	if l.synced.Load() >= pos {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.handOver()
	if eager {
		l.arrive(pos)
	}
	for gathered := false; l.synced.Load() < pos; {
		err := l.failure()
		switch {
		case err != nil:
		case l.syncing || l.gatherer && l.missing.Load() > 0:
			if err, gathered = l.followers.wait(ctx, l.env, &l.mu, pos), false; err != nil {
				l.abandoned = max(l.abandoned, pos)
			}
		case !gathered && !l.gatherer:
			l.gather()
			gathered = true
		default:
			err = l.lead()
		}
		if err != nil && l.synced.Load() < pos {
			return err
		}
	}
	return nil
}

// handOver wakes a follower if none has a leader to count on.
func (l *log) handOver() {
	// Messages that were left unsynced would fill a backlog that nobody can drain.
	for ok := true; ok && !l.syncing && !l.gatherer && !l.followers.any() && l.abandoned > l.synced.Load(); {
		ok = l.lead() == nil
	}
	if !l.syncing && !l.gatherer {
		l.followers.wakeFirst(anyGoal)
	}
}

// lead commits one group. It needs l.mu, and releases it meanwhile.
func (l *log) lead() error {
	l.syncing = true
	l.depart()
	err := l.flush()
	l.syncing = false
	l.disperse()
	synced := l.synced.Load()
	l.followers.wakeEach(func(pos int64) bool { return pos <= synced })
	if !l.followers.any() {
		l.writeOutLocked()
	}
	return err
}

func (l *log) flush() error {
	if err := l.failure(); err != nil {
		return err
	}
	seg, off := l.active, l.start-l.active.base
	var frame []byte
	var next *segment
	if l.pending() > 0 {
		if err := l.makeRoom(0); err != nil {
			return because(errNoSpace, err) // the records stay, and the next commit tries again
		}
		l.start += frameSize(l.pending())
		next = l.roll()
		frame, l.frame, l.spare = l.frame, startFrame(l.spare), nil
	}
	reveals, end := l.hidden, l.start
	l.hidden = l.seen[:0]
	l.mu.Unlock()

	err := l.persist(seg, frame, off, next != nil)
	if err == nil {
		for _, r := range reveals {
			r.topic.visible.Store(r.visible)
		}
		l.synced.Store(end)
		for _, r := range reveals {
			r.topic.nudge()
		}
	}
	clear(reveals)

	l.mu.Lock()
	if l.seen = reveals; frame != nil && cap(frame) <= maxSpare {
		l.spare = frame
	}
	if err != nil {
		return l.stop(err)
	}
	l.considerCompaction()
	return nil
}

// maxSpare is the largest frame whose memory is kept for the next.
const maxSpare = 16 << 20

func (l *log) persist(seg *segment, frame []byte, off int64, seal bool) error {
	if seal {
		// A seal promises that the next file exists.
		if err := l.disk.SyncDir(); err != nil {
			return err
		}
	}
	if frame != nil {
		if _, err := seg.file.WriteAt(finishFrame(frame, seg.base, off, l.synced.Load(), seal), off); err != nil {
			return err
		}
	}
	l.env.yield()
	if err := seg.file.Sync(); err != nil {
		return err
	}
	l.env.yield()
	return nil
}

// roll starts a new segment at l.start if it is time to. If the file cannot be
// made, the old one just grows.
func (l *log) roll() *segment {
	if l.start-l.active.base < l.segmentSize && !l.sealSoon {
		return nil
	}
	next := &segment{segmentID: segmentID{base: l.start}}
	var err error
	if next.file, err = l.disk.Create(next.name()); err != nil {
		return nil
	}
	l.segmentsMu.Lock()
	defer l.segmentsMu.Unlock()
	l.active, l.segments, l.sealSoon = next, append(l.segments, next), false
	return next
}

// writeOut hands the records to the system without a sync, so that they outlive
// a kill. It leaves them to a commit that is under way or about to be.
func (l *log) writeOut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writeOutLocked()
}

func (l *log) writeOutLocked() {
	if l.syncing || l.gatherer || l.pending() == 0 || len(l.hidden) > 0 || l.failure() != nil || l.makeRoom(0) != nil {
		return
	}
	off := l.start - l.active.base
	frame := finishFrame(l.frame, l.active.base, off, l.synced.Load(), false)
	if _, err := l.active.file.WriteAt(frame, off); err != nil {
		_ = l.stop(err) // the next call reports it
	}
	l.start += int64(len(frame))
	l.frame = startFrame(frame)
}
