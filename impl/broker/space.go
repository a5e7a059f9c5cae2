package broker

import (
	"errors"

	"github.com/ackward-dev/ackward/model"
)

// space is what the log knows of the room on the disk. log.mu guards it.
//
// The active segment is filled with zeros ahead of the frames. A sync over
// written blocks needs no journal commit and takes half the time; and a full
// disk shows while a publish can still be refused cleanly.
//
// To free space takes acks and a state file, and both take space. So a publish
// is accepted only while a reserve file is full. Other records may spend it
// down to a floor, in segments of their own. What is below the floor is only for
// a squeeze, which puts a state file in place of those segments.
type space struct {
	reserveFile model.File
	reserveSize int64
	logSize     int64 // of all segments
	window      int64 // how many ids the state file holds at most
	newIDs      int64 // the bytes of those published since the last one, with their topics
	longestID   int64 // of any of them
	tight       bool  // records are spending the reserve, so zeros ahead would eat it
	floor       int64 // while it is tight
	granted     int64 // the position up to which a starved compaction lets records be written
}

const (
	reserveName = "reserve"
	// minReserve spares a log of a few tiny segments the extra file.
	minReserve = 16 << 10
	// slack allows for a file system that rounds each file up to whole blocks.
	slack = 8 << 10

	minAhead = 32 << 10
	maxAhead = 1 << 20
)

var (
	errNoSpace = errors.New("no room on the disk")
	errStarved = errors.New("a compaction is using the last of it")
)

var zeros [maxAhead]byte

// fill writes zeros from *size up to goal, and moves *size along.
func fill(f model.File, size *int64, goal int64) error {
	for *size < goal {
		n, err := f.WriteAt(zeros[:min(goal-*size, maxAhead)], *size)
		if *size += int64(n); err != nil {
			return err
		}
	}
	return nil
}

// lacks reports whether the active segment is too short for n more bytes of records.
func (l *log) lacks(n int64) bool {
	return l.start-l.active.base+frameSize(l.pending()+n) > l.active.size
}

// extend makes the active segment long enough for n more bytes of records.
func (l *log) extend(n int64) error {
	seg := l.active
	frame := frameSize(l.pending() + n)
	need := l.start - seg.base + frame
	if need <= seg.size {
		return nil
	}
	goal := need
	if frame < largeFrame && !l.tight {
		goal = max(need, min(need+min(max(seg.size, minAhead), maxAhead), l.segmentSize))
	}
	before := seg.size
	err := fill(seg.file, &seg.size, goal)
	l.logSize += seg.size - before
	if need <= seg.size {
		return nil
	}
	return err
}

// largeFrame is the size from which writing everything twice costs more than
// the journal commit that it saves.
const largeFrame = 128 << 10

// makeRoom is extend at the cost of the reserve above its floor, if need be.
func (l *log) makeRoom(n int64) error {
	switch {
	case !l.lacks(n):
		return nil
	case !l.hasReserve(), l.starved && l.start < l.granted:
		return l.extend(n)
	case l.starved:
		return errStarved
	case !l.tight:
		if l.refill(0) == nil && l.extend(n) == nil {
			return nil
		}
		// Half of what is to spare stays, for a state file that has grown.
		need := l.leastReserve()
		l.tight, l.floor = true, max(need, (need+l.reserveSize)/2)
		l.sealSoon = l.sealSoon || l.active.tallies.len() > 0
	}
	err := l.extend(n)
	if err != nil && l.spendReserve(l.floor) {
		return l.extend(n)
	}
	return err
}

// spendReserve gives up what the reserve has above keep, and reports whether that was anything.
func (l *log) spendReserve(keep int64) bool {
	if l.reserveSize <= keep || l.reserveFile.Truncate(keep) != nil {
		return false
	}
	l.reserveSize = keep
	return true
}

// reserve makes room for a publish of n bytes, or refuses it.
func (l *log) reserve(n int64) error {
	err := l.refill(n)
	if err == nil {
		err = l.extend(n)
	}
	if err != nil {
		return because(ErrDiskFull, err)
	}
	l.tight = false
	return nil
}

// countID notes an id that may enter the dedup window.
func (l *log) countID(topic, id int) {
	size := int64(2*nameOverhead + topic + id)
	l.newIDs, l.longestID = l.newIDs+size, max(l.longestID, size)
}

// growth bounds what the dedup window has gained since the state file.
func (l *log) growth() int64 { return min(l.newIDs, l.window*l.longestID) }

// leastReserve is enough for the next state file, unless the subscriptions have more to say in it.
func (l *log) leastReserve() int64 { return l.stateSize + l.growth() + slack }

// reserveGoal is the size of a full reserve, once the log has grown by n. It
// moves in steps, so that few publishes have to write to the reserve.
func (l *log) reserveGoal(n int64) int64 {
	const step, forTinySegments = 4 << 10, 64 << 10
	size := l.logSize + n&^(step-1)
	records := min(2*size, max(l.segmentSize, min(size/2, forTinySegments)))
	return l.stateSize + max(records, 3*(l.growth()&^(step-1)))
}

func (l *log) hasReserve() bool { return l.reserveFile != nil || l.reserveGoal(0) >= minReserve }

// refill makes the reserve enough for a log that has grown by n.
func (l *log) refill(n int64) error {
	switch goal := l.reserveGoal(n); {
	case goal < minReserve || l.reserveSize >= goal:
		return nil
	case l.starved:
		return errStarved
	default:
		return l.fillReserve(goal)
	}
}

// fillReserve takes as much of goal as the disk has.
func (l *log) fillReserve(goal int64) (err error) {
	if l.reserveFile == nil {
		if l.reserveFile, err = l.disk.Create(reserveName); err != nil {
			return err
		}
	}
	return fill(l.reserveFile, &l.reserveSize, goal)
}
