package broker

import (
	"github.com/ackward-dev/ackward/model"
)

// A reader fetches the messages of one topic from the log. The system's page
// cache is the only cache, so a backlog's payloads take none of our memory.
type reader struct {
	log   *log
	topic string
	refs  []ref // what to read next

	offsets []int64
	scratch []byte
	// Small messages are cut from shared blocks, to save allocating for each.
	names    nameBlocks
	payloads []byte
}

const (
	maxRead      = 256 << 10 // neighbours are read together up to this size,
	maxGap       = 4 << 10   // and across gaps of this size
	payloadBlock = 32 << 10
)

// read fills message(k) from r.refs[k].
func (r *reader) read(message func(k int) *model.Message) error {
	l := r.log
	l.segmentsMu.RLock()
	defer l.segmentsMu.RUnlock()
	for k := 0; k < len(r.refs); {
		seg, size := r.plan(r.refs[k:])
		if len(r.offsets) == 0 {
			return damaged(seg.name(), 0, "it lacks a message that is still needed")
		}
		start, own := r.offsets[0], size > maxRead
		var buf []byte
		if !own {
			buf = r.scratch
		}
		buf, err := readAt(seg.file, buf, start, size)
		if err != nil {
			return err
		}
		if !own {
			r.scratch = buf
		}
		var rec record
		for _, off := range r.offsets {
			d := decoder{rest: buf[min(off-start, int64(len(buf))):]}
			if d.record(&rec, 0); d.bad || rec.kind != recordMessage || checksum(rec.raw) != r.refs[k].sum {
				return damaged(seg.name(), off, "the message does not match its checksum")
			}
			if !own {
				rec.payload = r.keepPayload(rec.payload)
			}
			m := message(k)
			m.ID, m.Topic, m.Key, m.Payload, m.Headers = r.names.keep(rec.id), r.topic, r.names.keep(rec.key), rec.payload, nil
			if rec.annexSize != 0 {
				m.Headers = r.names.keepHeaders(&rec)
			}
			k++
		}
	}
	return nil
}

// plan sets r.offsets for as many leading refs as one read should fetch.
func (r *reader) plan(refs []ref) (seg *segment, size int64) {
	segments := r.log.segments
	i := max(segmentOf(segments, refs[0].pos), 0)
	seg, r.offsets = segments[i], r.offsets[:0]
	var start, end int64
	for k, ref := range refs {
		off, found := seg.offset(ref.pos)
		if !found || ref.pos < seg.base || i+1 < len(segments) && ref.pos >= segments[i+1].base {
			break
		}
		reach := off + int64(ref.size) + int64(len(r.topic)) + maxMessageHeader
		if k == 0 {
			start = off
		} else if off < start || off > end+maxGap || max(end, reach)-start > maxRead {
			break
		}
		r.offsets, end = append(r.offsets, off), max(end, reach)
	}
	return seg, end - start
}

func (r *reader) keepPayload(p []byte) []byte {
	if len(p) == 0 {
		return nil
	}
	if len(p) > payloadBlock/4 {
		return append([]byte(nil), p...)
	}
	if size := cap(r.payloads); size-len(r.payloads) < len(p) {
		r.payloads = make([]byte, 0, max(len(p), min(2*size+32, payloadBlock)))
	}
	start := len(r.payloads)
	r.payloads = append(r.payloads, p...)
	return r.payloads[start:len(r.payloads):len(r.payloads)]
}
