package redis

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// An entry of ours has the fields key, id and payload, and then one for each
// header. These fields are for what does not fit that.
const (
	// headerField begins the field of a header that is called key, id or payload.
	headerField = model.ReservedHeaderPrefix + "header-"
	// idField is the id of another producer's message. A dead letter gains it,
	// since the id that was made from its place in the stream must move with it.
	idField = model.ReservedHeaderPrefix + "id"
	// packedField holds the fields of a dead letter that had more than a script
	// can pass to XADD: each name and value, after its length in four bytes.
	packedField = model.ReservedHeaderPrefix + "packed"
)

// appendHeaders adds the fields of headers to args, in order of name.
func appendHeaders(args []any, headers map[string]string) []any {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		field := name
		if name == "key" || name == "id" || name == "payload" {
			field = headerField + name
		}
		args = append(args, field, headers[name])
	}
	return args
}

// decode reads an entry of stream as XRANGE returns it, whoever added it.
// The message has no topic yet. place is the entry's id in the stream, and
// nameless says that the message's id was made from that.
func decode(stream string, entry any) (m model.Message, place any, nameless bool) {
	parts, _ := entry.([]any)
	fields, _ := parts[1].([]any)
	fields = unpack(fields)
	var id string
	var hasKey, hasID, hasPayload bool
	for i := 0; i+1 < len(fields); i += 2 {
		switch name, value := text(fields[i]), text(fields[i+1]); {
		case name == "key" && !hasKey:
			m.Key, hasKey = value, true
		case name == "id" && !hasID:
			id, hasID = value, true
		case name == "payload" && !hasPayload:
			m.Payload, hasPayload = []byte(value), true
		case name == idField && usable(value):
			m.ID = value
		default:
			setHeader(&m, strings.TrimPrefix(name, headerField), value)
		}
	}
	// In an entry of another shape, id may well be that of an order or a user,
	// and an inbox would drop every later event about the same one.
	if m.ID == "" && hasKey && hasPayload && usable(id) {
		m.ID = id
	} else if hasID {
		setHeader(&m, "id", id)
	}
	if nameless = m.ID == ""; nameless {
		m.ID = stream + "/" + text(parts[0])
	}
	return m, parts[0], nameless
}

func usable(id string) bool { return id != "" && len(id) <= remote.MaxName }

// setHeader leaves reserved names out, so that m can be published again.
func setHeader(m *model.Message, name, value string) {
	if strings.HasPrefix(strings.ToLower(name), model.ReservedHeaderPrefix) {
		return
	}
	if m.Headers == nil {
		m.Headers = map[string]string{}
	}
	m.Headers[name] = value
}

// unpack returns the fields that settle.lua has packed, or else fields as they are.
func unpack(fields []any) []any {
	if len(fields) != 4 || text(fields[2]) != packedField {
		return fields
	}
	var all []any
	for rest := text(fields[3]); rest != ""; {
		if len(rest) < 4 {
			return fields
		}
		size := binary.BigEndian.Uint32([]byte(rest[:4]))
		if rest = rest[4:]; uint64(size) > uint64(len(rest)) {
			return fields
		}
		all, rest = append(all, rest[:size]), rest[size:]
	}
	return all
}

func text(v any) string {
	s, _ := v.(string)
	return s
}
