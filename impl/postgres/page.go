package postgres

import (
	"encoding/binary"
	"errors"

	"github.com/ackward-dev/ackward/model"
)

// A page is messages, one after the other. Each is laid out like this, with the
// lengths big-endian:
//
//	id length (2)  key length (2)  payload length (4)  id  key  payload
//
// The SQL knows pageCount, and where to find the id.
const (
	headerSize = 8
	pageCount  = 64
	// Two such rows fit in a block of the server. A larger message has a page to itself.
	pageSize = 3950
	// slotSize is what a message takes of the row beside data: its lane and its end.
	slotSize = 12
)

var errDamaged = errors.New("a stored message is cut short")

// A packing is the arguments of the procedure publish.
type packing struct {
	ids, pages          byteas
	lanes               []int64
	ends, firsts, lasts []int32
}

// pack lays msgs out in pages.
func pack(topic int64, msgs []model.Message) packing {
	n, size, idsSize := len(msgs), 0, 0
	for i := range msgs {
		size, idsSize = size+packedSize(&msgs[i]), idsSize+8+len(msgs[i].ID)
	}
	p := packing{ids: make(byteas, 0, n), lanes: make([]int64, 0, n), ends: make([]int32, 0, n)}
	page, count := make([]byte, 0, size), 0 // each page starts where the last one ends
	turn := func() {
		last := int32(len(p.ids))
		p.pages, p.firsts, p.lasts = append(p.pages, page), append(p.firsts, last-int32(count)+1), append(p.lasts, last)
		page, count = page[len(page):], 0
	}
	id := make([]byte, 0, idsSize) // and so does each id
	for i := range msgs {
		m := &msgs[i]
		if count == pageCount || count > 0 && len(page)+packedSize(m)+slotSize*(count+1) > pageSize {
			turn()
		}
		page = binary.BigEndian.AppendUint16(page, uint16(len(m.ID)))
		page = binary.BigEndian.AppendUint16(page, uint16(len(m.Key)))
		page = binary.BigEndian.AppendUint32(page, uint32(len(m.Payload)))
		page = append(append(append(page, m.ID...), m.Key...), m.Payload...)
		id = append(binary.BigEndian.AppendUint64(id[len(id):], uint64(topic)), m.ID...)
		p.ids = append(p.ids, id)
		p.lanes, p.ends = append(p.lanes, lane(m)), append(p.ends, int32(len(page)))
		count++
	}
	turn()
	return p
}

func packedSize(m *model.Message) int { return headerSize + len(m.ID) + len(m.Key) + len(m.Payload) }

// lane is the same for messages that must keep their order.
func lane(m *model.Message) int64 {
	if m.Key == "" {
		return hash("\x00id:" + m.ID)
	}
	return hash(m.Key)
}

// unpack calls each with message i of page if bit i of wanted is set. The
// payloads are parts of page.
func unpack(page []byte, wanted uint64, each func(i int, m model.Message)) error {
	for i := 0; wanted != 0; i, wanted = i+1, wanted>>1 {
		if len(page) < headerSize {
			return errDamaged
		}
		id, key := int(binary.BigEndian.Uint16(page)), int(binary.BigEndian.Uint16(page[2:]))
		size := int64(id+key) + int64(binary.BigEndian.Uint32(page[4:]))
		if page = page[headerSize:]; size > int64(len(page)) {
			return errDamaged
		}
		if wanted&1 != 0 {
			names := string(page[:id+key])
			each(i, model.Message{ID: names[:id], Key: names[id:], Payload: page[id+key : size : size]})
		}
		page = page[size:]
	}
	return nil
}
