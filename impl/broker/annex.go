package broker

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// An annex is what only some messages have. The others pay nothing for it.
//
// In the log it follows the payload of a recordAnnexed:
//
//	due: a signed varint of Unix microseconds, or 0 for no delay
//	count of headers; for each, sorted by name: name, value
type annex struct {
	headers map[string]string
	due     instant // 0 for no delay
}

// The size of a message must bound its record, so an annex counts these bytes
// beside its names and values: for the time and the count, and for two lengths.
const annexOverhead, headerOverhead = 12, 5

// A dueTime is when the messages of one call may be delivered. The zero value
// is for a plain publish.
type dueTime struct {
	at        instant // for this process, whatever is done to the wall clock
	unixMicro int64   // for the next one
}

func (e *env) after(delay time.Duration) dueTime {
	t := e.clock.Now().Add(delay)
	return dueTime{max(t.Sub(e.epoch), 1), cmp.Or(t.Add(time.Microsecond-1).UnixMicro(), 1)}
}

// restore returns the instant of a time that was stored, or 0 if it has passed.
// The limit is for a clock that has been set back.
func (e *env) restore(unixMicro int64) instant {
	return min(max(time.UnixMicro(unixMicro).Sub(e.epoch), 0), model.MaxDelay)
}

func hasAnnex(m *model.Message, due dueTime) bool { return due.at != 0 || len(m.Headers) > 0 }

func annexSize(headers map[string]string) int64 {
	size := annexOverhead
	for name, value := range headers {
		size += headerOverhead + len(name) + len(value)
	}
	return int64(size)
}

// appendAnnex sorts the headers, so that the same calls always write the same bytes.
func appendAnnex(p []byte, headers map[string]string, due dueTime) []byte {
	names := make([]string, 0, 16)
	for name := range headers {
		names = append(names, name)
	}
	slices.Sort(names)
	p = appendNumber(binary.AppendVarint(p, due.unixMicro), len(names))
	for _, name := range names {
		p = appendString(appendString(p, name), headers[name])
	}
	return p
}

// annex checks the annex of r and measures it. Its headers stay encoded.
func (d *decoder) annex(r *record) {
	due, n := binary.Varint(d.rest)
	if n <= 0 {
		d.fail()
		return
	}
	d.rest = d.rest[n:]
	r.due, r.headers, r.annexSize = due, d.rest, annexOverhead
	for range d.number(model.MaxHeaders) {
		r.annexSize += uint32(headerOverhead + len(d.bytes(model.MaxHeaderName)) + len(d.bytes(model.MaxHeaderBytes)))
	}
}

// keepHeaders decodes the headers of a record that has an annex.
func (n *nameBlocks) keepHeaders(r *record) map[string]string {
	d := decoder{rest: r.headers}
	count := d.number(model.MaxHeaders)
	if count == 0 {
		return nil
	}
	headers := make(map[string]string, count)
	for range count {
		name := n.keep(d.bytes(model.MaxHeaderName))
		headers[name] = n.keep(d.bytes(model.MaxHeaderBytes))
	}
	return headers
}
