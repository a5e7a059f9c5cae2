package jetstream

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/textproto"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	njs "github.com/nats-io/nats.go/jetstream"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// The headers that the adapter keeps for itself.
const (
	idHeader  = "Ackward-Id"  // percent-encoded
	keyHeader = "Ackward-Key" // percent-encoded
	// escapedHeader has a value for each header that NATS cannot carry: its name
	// and value in base64, joined by a dot. Percent-encoding could triple them,
	// and a stream takes only 64 KiB of headers.
	escapedHeader = "Ackward-Escaped"
	// wasPrefix goes before the name of a producer's header that the server would
	// act on again if a copy of the message had it.
	wasPrefix = "Ackward-Was-"
)

const (
	pinHeader    = "Nats-Pin-Id"
	serverPrefix = "nats-"
)

func hasPrefix(name, prefix string) bool {
	return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}

// hidden reports whether a publish would refuse name, so that no handler may see it.
func hidden(name string) bool {
	return hasPrefix(name, serverPrefix) || hasPrefix(name, model.ReservedHeaderPrefix)
}

// Check implements [remote.Checker].
func (d *driver) Check(m *model.Message) error {
	if len(m.Headers) == 0 {
		return nil
	}
	for name := range m.Headers {
		if hasPrefix(name, serverPrefix) {
			return remote.Refuse("header %q: names that begin with \"Nats-\" are the server's own", name)
		}
	}
	// This is a bound, which spares most messages from being encoded twice.
	if 2*remote.Size(m)+32*len(m.Headers) > d.maxPayload {
		if size := encode("", model.Message{Payload: m.Payload, Headers: m.Headers}).Size(); size > d.maxPayload {
			return remote.Refuse("the payload and headers take %d bytes, and the limit is %d", size, d.maxPayload)
		}
	}
	return nil
}

func encode(subject string, m model.Message) *nats.Msg {
	header := nats.Header{idHeader: {url.QueryEscape(m.ID)}}
	if m.Key != "" {
		header[keyHeader] = []string{url.QueryEscape(m.Key)}
	}
	for name, value := range m.Headers {
		add(header, name, value)
	}
	return &nats.Msg{Subject: subject, Header: header, Data: m.Payload}
}

// add escapes a header that the client would refuse or change, and one by which
// clients would take an empty message for a notice from the server.
func add(header nats.Header, name, value string) {
	badName := strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) })
	badValue := strings.ContainsAny(value, "\r\n") || textproto.TrimString(value) != value
	if badName || badValue || name == "Status" {
		name, value = escapedHeader, base64.RawURLEncoding.EncodeToString([]byte(name))+"."+base64.RawURLEncoding.EncodeToString([]byte(value))
	}
	header.Add(name, value)
}

// decode joins repeated values with commas. A message whose producer gave it no
// id is named by its place in the stream and its time, since a stream that is
// made again counts from 1.
func decode(header nats.Header, data []byte, seq uint64, stored time.Time) model.Message {
	m := model.Message{ID: cmp.Or(unescape(header.Get(idHeader)), header.Get(njs.MsgIDHeader)), Key: unescape(header.Get(keyHeader)), Payload: data}
	if m.ID == "" {
		m.ID = fmt.Sprintf("seq-%d-%d", seq, stored.UnixNano())
	}
	show := func(name, value string) {
		if name == "" || hidden(name) {
			return
		}
		if before, repeated := m.Headers[name]; repeated {
			value = before + ", " + value
		} else if m.Headers == nil {
			m.Headers = map[string]string{}
		}
		m.Headers[name] = value
	}
	for name, values := range header {
		for _, value := range values {
			show(name, value)
		}
	}
	for _, pair := range header[escapedHeader] {
		left, right, _ := strings.Cut(pair, ".")
		name, nameErr := base64.RawURLEncoding.DecodeString(left)
		if value, err := base64.RawURLEncoding.DecodeString(right); err == nil && nameErr == nil {
			show(string(name), string(value))
		}
	}
	return m
}

// unescape leaves alone what another producer did not encode.
func unescape(s string) string {
	if plain, err := url.QueryUnescape(s); err == nil {
		return plain
	}
	return s
}

// copyOf returns m for another subject, with the header that it was stored with.
func (d *driver) copyOf(subject string, m model.Message, stored nats.Header) *nats.Msg {
	header := nats.Header{}
	for name, values := range stored {
		// A Nats-Msg-Id beside an id of ours is ours too.
		if name == pinHeader || name == njs.MsgIDHeader && strings.HasSuffix(values[0], "/"+stored.Get(idHeader)) {
			continue
		} else if hasPrefix(name, serverPrefix) {
			name = wasPrefix + name
		}
		for _, value := range values {
			if name == "Status" { // as its producer sent it
				header.Add(name, value)
			} else {
				add(header, name, value)
			}
		}
	}
	header.Set(idHeader, url.QueryEscape(m.ID))
	msg := &nats.Msg{Subject: subject, Header: header, Data: m.Payload}
	// Another producer may have left no room. Better a new id than no way to move it.
	if msg.Size()-len(subject) > int(d.conn.MaxPayload()) {
		maps.DeleteFunc(header, func(name string, _ []string) bool {
			return hasPrefix(name, wasPrefix) || name == idHeader && stored[idHeader] == nil
		})
	}
	return msg
}
