package broker

import (
	"errors"
	"slices"
)

// rescue is for a directory whose reserve is gone, on a disk that has no room
// for a state file. Nothing could be logged there, and so nothing ever freed.
//
// What used up the reserve is the log's tail. A state file says the same in less
// space, so rescue cuts the tail off and writes one. A crash between the two
// undoes the calls in the tail, of which none is a publish. It reports whether it
// has changed the files, which b, just recovered from them, then no longer fits.
func (b *Broker) rescue() (changed bool, err error) {
	l := b.log
	if need := l.leastReserve(); !l.hasReserve() || l.reserveSize >= need || l.fillReserve(need) == nil {
		return false, nil
	}
	t, err := l.findTail()
	if err != nil {
		return false, err
	}
	first := l.segments[t.segment]
	pos := first.base + t.offset
	content := b.draftState(pos, l.segments[:t.segment+1])
	// The risk is taken only where a squeeze cannot work and this surely will.
	if need := int64(len(content)) + slack; l.start-pos < need || l.fillReserve(need) == nil {
		return false, nil
	}
	l.spendReserve(0)
	for _, s := range slices.Backward(l.segments[t.segment:]) { // no frame may outlast the seal that leads to it
		if err := errors.Join(s.file.Truncate(max(pos-s.base, 0)), s.file.Sync()); err != nil {
			return true, err
		}
	}
	if l.writeState(content) == nil {
		return true, nil
	}
	// The records go back, and agree with either state file.
	if _, err := first.file.WriteAt(finishFrame(t.frame, first.base, t.offset, pos, false), t.offset); err != nil {
		return true, err
	}
	return true, errors.Join(first.file.Sync(), l.failure())
}

// A tail is the frames after the log's last message, and after all that the
// state file vouches for.
type tail struct {
	segment int // the index of the one in which it starts
	offset  int64
	frame   []byte // an unfinished one, with all their records
}

func (l *log) findTail() (t tail, err error) {
	var content []byte
	t = tail{max(segmentOf(l.segments, l.vouched), 0), 0, startFrame(nil)}
	for i := t.segment; i < len(l.segments); i++ {
		s := l.segments[i]
		if content, err = readAll(s.file, content); err != nil {
			return t, err
		}
		for off := int64(0); ; {
			f, state := readFrame(content, s.base, off)
			if state != frameWhole {
				break
			}
			stays := s.base+off < l.vouched || f.hasMessage()
			switch off += int64(len(f)); {
			case !stays:
				t.frame = append(t.frame, f.records()...)
			case f.sealed():
				t = tail{i + 1, 0, startFrame(t.frame)}
			default:
				t = tail{i, off, startFrame(t.frame)}
			}
		}
	}
	return t, nil
}

func (f frame) hasMessage() bool {
	var r record
	for d := (decoder{rest: f.records()}); len(d.rest) > 0 && r.kind != recordMessage; {
		d.record(&r, 0)
	}
	return r.kind == recordMessage
}
