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
// To free space takes acks, and to log acks takes space. So a publish is
// accepted only while a reserve file exists, which is given up for anything else.
type space struct {
	reserveFile model.File
	reserveSize int64
	logSize     int64 // of all segments
	tight       bool  // the reserve has been spent, so zeros ahead would eat it
}

const (
	reserveName = "reserve"
	// minReserve spares a log of a few tiny segments the extra file.
	minReserve = 16 << 10

	minAhead = 32 << 10
	maxAhead = 1 << 20
)

var errStarved = errors.New("a compaction is using the last of it")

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

// makeRoom is extend at the cost of the reserve, if need be.
func (l *log) makeRoom(n int64) error {
	err := l.extend(n)
	if err != nil && l.spendReserve() {
		return l.extend(n)
	}
	return err
}

func (l *log) spendReserve() bool {
	if l.reserveSize == 0 || l.reserveFile.Truncate(0) != nil {
		return false
	}
	l.reserveSize, l.tight = 0, true
	return true
}

// reserve makes room for a publish of n bytes, or refuses it.
func (l *log) reserve(n int64) error {
	err := l.refill()
	if err == nil {
		l.tight = false
		err = l.extend(n)
	}
	if err != nil {
		return because(ErrDiskFull, err)
	}
	return nil
}

// refill makes the reserve enough to ack a segment and write the state file.
func (l *log) refill() (err error) {
	goal := min(2*l.logSize, l.segmentSize) + l.stateSize
	if goal < minReserve || l.reserveSize >= goal {
		return nil
	}
	if l.starved {
		return errStarved
	}
	if l.reserveFile == nil {
		if l.reserveFile, err = l.disk.Create(reserveName); err != nil {
			return err
		}
	}
	return fill(l.reserveFile, &l.reserveSize, goal)
}
