package broker

import (
	"encoding/binary"
	"math"

	"github.com/ackward-dev/ackward/model"
)

// A recordKind is the first byte of a record. Numbers follow as unsigned
// varints, and a string is its length and its bytes.
//
// A message is named by the log position of its record. A change states what
// is now so, not a difference, and may thus be replayed over a state file that
// already includes it.
type recordKind byte

const (
	recordMessage     recordKind = iota + 1 // topic, id, key, payload
	recordOwed                              // subscription, message, turns, failures
	recordDead                              // the same
	recordAcked                             // subscription, message
	recordSubscribe                         // subscription, topic, name
	recordUnsubscribe                       // subscription
	recordMoved                             // in a pack: position, then a message record
	recordNothing                           // fills a frame that only seals a file
	recordAnnexed                           // since version 2: as a message, then its annex
)

// maxMessageHeader bounds the kind and the four lengths of a message record.
const maxMessageHeader = 1 + 2 + 2 + 2 + 4

// nameOverhead bounds the length that goes before a name.
const nameOverhead = 2

func appendNumber[T int | int64 | uint16 | uint64](p []byte, n T) []byte {
	return binary.AppendUvarint(p, uint64(n))
}

func appendString[T string | []byte](p []byte, s T) []byte {
	return append(appendNumber(p, len(s)), s...)
}

func appendMessage(p []byte, m *model.Message) []byte {
	p = appendString(append(p, byte(recordMessage)), m.Topic)
	return appendString(appendString(appendString(p, m.ID), m.Key), m.Payload)
}

// A change is what has become of one message in one subscription.
type change struct {
	kind recordKind
	sub  uint64
	pos  int64
	counts
}

func appendChange(p []byte, c change) []byte {
	p = appendNumber(appendNumber(append(p, byte(c.kind)), c.sub), c.pos)
	if c.kind == recordAcked {
		return p
	}
	return appendNumber(appendNumber(p, c.turns), c.failures)
}

func appendSubscribe(p []byte, sub uint64, topic, name string) []byte {
	return appendString(appendString(appendNumber(append(p, byte(recordSubscribe)), sub), topic), name)
}

func appendUnsubscribe(p []byte, sub uint64) []byte {
	return appendNumber(append(p, byte(recordUnsubscribe)), sub)
}

// A decoder reads numbers and strings. After the first bad one it is empty.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) fail() { d.rest, d.bad = nil, true }

func (d *decoder) number(limit int64) int64 {
	switch p := d.rest; { // nearly all take a byte or two
	case len(p) > 0 && p[0] < 0x80 && int64(p[0]) <= limit:
		d.rest = p[1:]
		return int64(p[0])
	case len(p) > 1 && p[0] >= 0x80 && p[1] < 0x80 && limit >= 1<<14:
		d.rest = p[2:]
		return int64(p[0]&0x7F) | int64(p[1])<<7
	}
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || v > uint64(limit) {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return int64(v)
}

// maxPosition is 36 petabytes of log, and leaves a byte to spare: see needed.
const maxPosition = 1<<55 - 1

func (d *decoder) position() int64 { return d.number(maxPosition) }

func (d *decoder) bytes(limit int64) []byte {
	if p := d.rest; len(p) > 0 && p[0] < 0x80 && int(p[0]) < len(p) { // every limit is higher
		end := 1 + int(p[0])
		d.rest = p[end:]
		return p[1:end:end]
	}
	n := d.number(limit)
	if n > int64(len(d.rest)) {
		d.fail()
		return nil
	}
	p := d.rest[:n:n]
	d.rest = d.rest[n:]
	return p
}

// A record is one that has been decoded. Its slices point into the input.
type record struct {
	change
	topic, name      []byte // name is a subscription's
	id, key, payload []byte
	raw              []byte // the whole of a message record

	annexSize uint32 // 0 for none, and the fields below are then stale
	due       int64
	headers   []byte // begins with their count
}

func (r *record) size() uint32 { return uint32(len(r.id)+len(r.key)+len(r.payload)) + r.annexSize }

// name reads a string that may not be empty.
func (d *decoder) name() []byte {
	name := d.bytes(MaxName)
	if len(name) == 0 {
		d.fail()
	}
	return name
}

// record reads the record at pos into r. A message of any kind comes out as a
// recordMessage, and a moved one at its first position. The pos of a change is that of its message.
func (d *decoder) record(r *record, pos int64) {
	raw := d.rest
	if r.pos = pos; len(raw) > 0 {
		r.kind, d.rest = recordKind(raw[0]), raw[1:]
	} else {
		r.kind = 0 // is no kind
	}
	if r.kind == recordMoved {
		r.pos = d.position()
		raw = d.rest
		if r.kind = recordKind(d.number(int64(recordAnnexed))); r.kind != recordMessage && r.kind != recordAnnexed {
			d.fail()
		}
	}
	switch r.kind {
	case recordMessage, recordAnnexed:
		r.topic, r.id, r.key, r.payload = d.bytes(MaxName), d.name(), d.bytes(MaxName), d.bytes(MaxPayload)
		if r.annexSize = 0; r.kind == recordAnnexed {
			r.kind = recordMessage
			d.annex(r)
		}
		r.raw = raw[:len(raw)-len(d.rest)]
	case recordOwed, recordDead:
		r.sub, r.pos = uint64(d.position()), d.position()
		r.counts = counts{uint16(d.number(math.MaxUint16)), uint16(d.number(math.MaxUint16))}
	case recordAcked:
		r.sub, r.pos = uint64(d.position()), d.position()
	case recordSubscribe:
		r.sub, r.topic, r.name = uint64(d.position()), d.name(), d.name()
	case recordUnsubscribe:
		r.sub = uint64(d.position())
	case recordNothing:
	default:
		d.fail()
	}
}
