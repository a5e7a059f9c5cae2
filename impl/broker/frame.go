package broker

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// A frame is the unit in which the log is written, and is whole or void. It
// starts at a multiple of 32, so its header lies within one sector.
//
//	0        8        16    20      24      25    27      31     32
//	| length | synced | sum | blank | sealed | 0 0 | check | 0xA5 | records | 0xFF…
//
// Numbers are little-endian. length counts the bytes of the records, which 1 to
// 32 bytes of 0xFF then pad to a multiple of 32. synced is the log position up
// to which the log was durable when the frame was written. sum is the CRC-32C of
// records and padding, and blank counts the sectors in which those are all
// zero. sealed is 1 in the last frame of a file. check is the CRC-32C of the
// 27 bytes before it, started from the frame's own position.
//
// Frames are only ever written over zeros. A write that power loss cuts short
// therefore lacks its end or whole sectors, and leaves zeros there: the header
// or the padding ends in zero, or more sectors are blank than the header says.
// A frame that is wrong in any other way was damaged after it was written. So
// was one that looks torn although a later frame, or the state file, says that
// it had been synced.
const (
	frameHeader = 32
	frameMark   = 0xA5
	framePad    = 0xFF
	sectorSize  = 512
)

var padding = bytes.Repeat([]byte{framePad}, frameHeader)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(p []byte) uint32 { return crc32.Checksum(p, castagnoli) }

func headerCheck(header []byte, pos int64) uint32 {
	return crc32.Update(uint32(pos/frameHeader), castagnoli, header[:27])
}

// frameSize is the size of a frame with so many bytes of records.
func frameSize(records int64) int64 { return (records/frameHeader + 2) * frameHeader }

// minFrameRoom is enough for the frames of a few small messages.
const minFrameRoom = 256

// startFrame empties buf but for the room for a header.
func startFrame(buf []byte) []byte {
	if buf == nil {
		return make([]byte, frameHeader, minFrameRoom)
	}
	return append(buf[:0], make([]byte, frameHeader)...)
}

// finishFrame completes a frame that will lie at off in the file that starts at base.
func finishFrame(frame []byte, base, off, synced int64, sealed bool) []byte {
	length := int64(len(frame) - frameHeader)
	frame = append(frame, padding[:frameSize(length)-int64(len(frame))]...)
	le := binary.LittleEndian
	le.PutUint64(frame, uint64(length))
	le.PutUint64(frame[8:], uint64(synced))
	le.PutUint32(frame[16:], checksum(frame[frameHeader:]))
	le.PutUint32(frame[20:], blankSectors(frame[frameHeader:], off+frameHeader))
	if sealed {
		frame[24] = 1
	}
	le.PutUint32(frame[27:], headerCheck(frame, base+off))
	frame[31] = frameMark
	return frame
}

func allZero(p []byte) bool { return !slices.ContainsFunc(p, func(b byte) bool { return b != 0 }) }

func blankSectors(p []byte, off int64) (blank uint32) {
	for part := sectorSize - int(off%sectorSize); len(p) > 0; part = sectorSize {
		part = min(part, len(p))
		if allZero(p[:part]) {
			blank++
		}
		p = p[part:]
	}
	return blank
}

// A frame is the bytes of one that readFrame has found whole.
type frame []byte

func (f frame) records() []byte { return f[frameHeader:][:binary.LittleEndian.Uint64(f)] }

func (f frame) sealed() bool { return f[24] == 1 }

type frameState uint8

const (
	frameWhole frameState = iota
	frameTorn             // or never written
	frameDamaged
)

func headerState(p []byte, pos int64) frameState {
	switch {
	case len(p) < frameHeader || p[31] == 0:
		return frameTorn
	case p[31] != frameMark || binary.LittleEndian.Uint32(p[27:]) != headerCheck(p, pos):
		return frameDamaged
	}
	return frameWhole
}

func syncedBefore(header []byte) int64 { return int64(binary.LittleEndian.Uint64(header[8:])) }

// readFrame reads the frame at off in the content of a file that starts at base.
func readFrame(content []byte, base, off int64) (frame, frameState) {
	p, le := content[off:], binary.LittleEndian
	if state := headerState(p, base+off); state != frameWhole {
		return nil, state
	}
	length := le.Uint64(p)
	if length > uint64(len(p)) || frameSize(int64(length)) > int64(len(p)) {
		return nil, frameTorn
	}
	size := frameSize(int64(length))
	switch rest := p[frameHeader:size]; {
	case checksum(rest) == le.Uint32(p[16:]):
		return p[:size], frameWhole
	case rest[len(rest)-1] == 0 || blankSectors(rest, off+frameHeader) > le.Uint32(p[20:]):
		return nil, frameTorn
	}
	return nil, frameDamaged
}

// wasSynced reports whether a later frame says that the one at off was durable.
func wasSynced(content []byte, base, off int64) bool {
	for at := off + frameHeader; at < int64(len(content)); at += frameHeader {
		if p := content[at:]; headerState(p, base+at) == frameWhole && syncedBefore(p) > base+off {
			return true
		}
	}
	return false
}
