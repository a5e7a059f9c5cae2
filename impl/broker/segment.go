package broker

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/ackward-dev/ackward/model"
)

// A segment is one file of the log. In a plain one, the byte at offset n has
// the log position base+n. A pack holds the messages that were still needed
// from several segments, under their first positions.
type segment struct {
	segmentID
	file model.File
	size int64 // of the file, with any zeros ahead of the frames

	tallies table[*topic, tally]
	few     [1]row[*topic, tally] // room for the first
	index   []packed              // of a pack, by position
}

type segmentID struct {
	base int64
	pack int64 // the compaction that made it; 0 for a plain segment
}

type packed struct{ pos, offset int64 }

// A tally sums up the messages of one topic in one segment.
type tally struct {
	weight int64
	last   int64 // the position of the latest
}

// weigh estimates what messages of t take in a pack.
func weigh(t *topic, a amount) int64 { return a.bytes + a.n*int64(len(t.name)+maxMessageHeader) }

func (s *segment) count(t *topic, a amount, last int64) {
	if s.tallies.rows == nil {
		s.tallies.rows = s.few[:0]
	}
	s.tallies.set(t, tally{s.tallies.get(t).weight + weigh(t, a), last})
}

func (id segmentID) name() string { return string(id.appendName(make([]byte, 0, maxSegmentName))) }

const maxSegmentName = 48

func (id segmentID) appendName(p []byte) []byte {
	var base [8]byte
	binary.BigEndian.PutUint64(base[:], uint64(id.base))
	if p = hex.AppendEncode(p, base[:]); id.pack == 0 {
		return append(p, ".log"...)
	}
	return append(strconv.AppendInt(append(p, '-'), id.pack, 10), ".pack"...)
}

// parseSegmentName reports false for a file that the log would not have made.
func parseSegmentName(name string) (id segmentID, ok bool) {
	var base [8]byte
	if len(name) <= 2*len(base) {
		return id, false
	}
	_, _ = hex.Decode(base[:], []byte(name[:2*len(base)])) // any mistake shows below
	id.base = int64(binary.BigEndian.Uint64(base[:]))
	if pack, ok := strings.CutPrefix(name[2*len(base):], "-"); ok {
		id.pack, _ = strconv.ParseInt(strings.TrimSuffix(pack, ".pack"), 10, 64)
	}
	return id, id.base >= 0 && string(id.appendName(make([]byte, 0, maxSegmentName))) == name
}

// segmentOf returns the index of the segment that covers pos, or -1.
func segmentOf(segments []*segment, pos int64) int {
	i, _ := slices.BinarySearchFunc(segments, pos+1, func(s *segment, pos int64) int { return cmp.Compare(s.base, pos) })
	return i - 1
}

// offset returns where in the file the message at pos lies.
func (s *segment) offset(pos int64) (int64, bool) {
	if s.pack == 0 {
		return pos - s.base, true
	}
	i, ok := slices.BinarySearchFunc(s.index, pos, func(p packed, pos int64) int { return cmp.Compare(p.pos, pos) })
	if !ok {
		return 0, false
	}
	return s.index[i].offset, true
}

// readAll reads a whole file, into buf if it fits.
func readAll(f model.File, buf []byte) ([]byte, error) {
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	return readAt(f, buf, 0, size)
}

// readAt reads n bytes, or fewer at the end of the file.
func readAt(f model.File, buf []byte, off, n int64) ([]byte, error) {
	buf = slices.Grow(buf[:0], int(n))[:n]
	got, err := f.ReadAt(buf, off)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buf[:got], err
}

// A walk is how far the whole frames of a file reach.
type walk struct {
	end    int64 // as an offset
	synced int64 // by the last frame's account
	sealed bool
}

// walk passes visit each record of the file's content with the offset at which
// it ends, decoded into r. It stops at the seal, or quietly at a frame that may be torn.
func (s *segment) walk(content []byte, r *record, visit func(r *record, end int64) error) (walk, error) {
	var w walk
	for !w.sealed {
		f, state := readFrame(content, s.base, w.end)
		switch {
		case state == frameDamaged:
			return w, damaged(s.name(), w.end, "the frame does not match its checksum")
		case state == frameTorn && wasSynced(content, s.base, w.end):
			return w, damaged(s.name(), w.end, "a frame that was synced is incomplete")
		case state == frameTorn:
			return w, nil
		}
		records := f.records()
		end := w.end + frameHeader + int64(len(records))
		for d := (decoder{rest: records}); len(d.rest) > 0; {
			off := end - int64(len(d.rest))
			if d.record(r, s.base+off); d.bad {
				return w, damaged(s.name(), off, "the record is malformed")
			}
			if err := visit(r, end-int64(len(d.rest))); err != nil {
				return w, err
			}
		}
		w.end, w.synced, w.sealed = w.end+int64(len(f)), syncedBefore(f), f.sealed()
	}
	return w, nil
}

// walkSealed is walk for a file that is known to be complete.
func (s *segment) walkSealed(content []byte, r *record, visit func(r *record, end int64) error) error {
	w, err := s.walk(content, r, visit)
	if err == nil && !w.sealed {
		return damaged(s.name(), w.end, "the file ends before its last frame")
	}
	return err
}
