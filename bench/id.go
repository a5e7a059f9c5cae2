package bench

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"time"
)

// An id says everything about its message, so publishers and consumers share
// no table:
//
//	round  publisher  sequence  sent
//	7k2mq  000        0000a3f1  001c9e0v
//
// The digits are base 32, without the spaces. Only a message that is timed has
// the last field: when it was sent or due, in units of 16 ns since the round
// began. That wraps after 4.9 hours, which bounds a latency but not a round.
const (
	idLen      = 16
	timedIDLen = 24

	publisherBits = 15
	fieldMask     = 1<<40 - 1
	stampShift    = 4

	// idsPerBlock ids are cut from one string, for one allocation.
	idsPerBlock = 1024

	eachByte = 0x0101010101010101
)

// encode spells the low 40 bits of v as eight digits, one to a byte, the
// highest first. It treats all eight at once.
func encode(v uint64) uint64 {
	v = v&0xfffff | v&0xfffff00000<<12
	v = v&0x000003ff000003ff | v&0x000ffc00000ffc00<<6
	v = v&0x001f001f001f001f | v&0x03e003e003e003e0<<3
	letters := (v + 22*eachByte) >> 5 & eachByte
	return v + '0'*eachByte + letters*('a'-'0'-10)
}

// decode reverses encode for the first eight bytes of s.
func decode(s string) uint64 {
	v := binary.BigEndian.Uint64([]byte(s[:8]))
	v -= '0'*eachByte + v>>6&eachByte*('a'-'0'-10)
	v = v&0x001f001f001f001f | v>>3&0x03e003e003e003e0
	v = v&0x000003ff000003ff | v>>6&0x000ffc00000ffc00
	return v&0xfffff | v>>12&0xfffff00000
}

// A tag is the first field of an id, for publisher 0. Each round has its own,
// so that a broker that remembers ids takes none for a repeat.
type tag uint64

func newTag() tag { return tag(rand.Uint64() & fieldMask >> publisherBits << publisherBits) }

func (t tag) String() string { return t.id(ref{})[:5] }

// A ref names a message of a round.
type ref struct{ publisher, seq uint64 }

// id spells one id, without a time.
func (t tag) id(m ref) string {
	id := binary.BigEndian.AppendUint64(nil, encode(uint64(t)+m.publisher))
	return string(binary.BigEndian.AppendUint64(id, encode(m.seq)))
}

// parse reads an id. For one that no round with this tag made, publisher is
// out of range.
func (t tag) parse(id string) ref {
	if len(id) != idLen && len(id) != timedIDLen {
		return ref{publisher: fieldMask}
	}
	return ref{decode(id) - uint64(t), decode(id[8:])}
}

// age returns how long before now a timed id was sent.
func age(id string, now time.Duration) time.Duration {
	return time.Duration((uint64(now)>>stampShift - decode(id[idLen:])) & fieldMask << stampShift)
}

// A mint makes the ids of one publisher.
type mint struct {
	head  uint64 // the encoded tag and publisher
	made  uint64 // ids so far, those left in block included
	block string
	timed strings.Builder
}

// refill makes the next block. They start small, so that thousands of slow
// publishers do not each hold a whole one.
func (m *mint) refill() {
	var buf [idsPerBlock * idLen]byte
	n := min(max(m.made, 32), idsPerBlock)
	for i := range n {
		binary.BigEndian.PutUint64(buf[i*idLen:], m.head)
		binary.BigEndian.PutUint64(buf[i*idLen+8:], encode(m.made+i))
	}
	m.made += n
	m.block = string(buf[:n*idLen])
}

// stamp returns id with the time of sending.
func (m *mint) stamp(id string, sent time.Duration) string {
	var buf [timedIDLen]byte
	copy(buf[:], id)
	binary.BigEndian.PutUint64(buf[idLen:], encode(uint64(sent)>>stampShift))
	return cut(&m.timed, buf[:])
}

// cut returns b as a string that shares one allocation with many others.
func cut(text *strings.Builder, b []byte) string {
	if text.Cap()-text.Len() < len(b) {
		text.Reset()
		text.Grow(4096)
	}
	text.Write(b)
	return text.String()[text.Len()-len(b):]
}
