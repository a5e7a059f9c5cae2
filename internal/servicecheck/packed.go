package servicecheck

import (
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// plainBase64 makes the four forms one. By chance they share some values, and a
// field must not be taken apart in some runs only.
var plainBase64 = strings.NewReplacer("-", "+", "_", "/", "=", "")

func fromBase64(v string) (string, bool) {
	inner, err := base64.RawStdEncoding.DecodeString(plainBase64.Replace(v))
	return string(inner), err == nil
}

const maxInflated = 16 << 20

// inflate opens gzip and zlib. Their checksums rule out that v only looks like one.
func inflate(v string) (_ string, ok bool) {
	var r io.Reader
	var err error
	switch {
	case strings.HasPrefix(v, "H4sI"), strings.HasPrefix(v, "eJ"): // how the two begin in base64
		v, _ = fromBase64(v)
		return inflate(v)
	case strings.HasPrefix(v, "\x1f\x8b"):
		r, err = gzip.NewReader(strings.NewReader(v))
	case strings.HasPrefix(v, "\x78") && isBinary(v):
		r, err = zlib.NewReader(strings.NewReader(v))
	}
	if r == nil || err != nil {
		return "", false
	}
	inner, err := io.ReadAll(io.LimitReader(r, maxInflated))
	return string(inner), err == nil && len(inner) < maxInflated
}

func isBinary(v string) bool {
	return !utf8.ValidString(v) || strings.ContainsFunc(v, unicode.IsControl)
}

// A wireField is one field of a protobuf message.
type wireField struct {
	number protowire.Number
	// value is a number in decimal, or else the bytes of a text or an inner message.
	value   string
	isBytes bool
	raw     []byte // with its tag
}

// maxWireNumber is above those of usual schemas, and below what other formats seem to begin with.
const maxWireNumber = 999

// splitWire returns the fields of v, if it could be a protobuf message.
func splitWire(v string) (fields []wireField, ok bool) {
	if v != "" && !isBinary(v) {
		return nil, false
	}
	for b := []byte(v); len(b) > 0; {
		number, kind, size := protowire.ConsumeField(b)
		if size < 0 || number > maxWireNumber || kind == protowire.StartGroupType {
			return nil, false
		}
		f := wireField{number: number, isBytes: kind == protowire.BytesType, raw: b[:size]}
		_, _, tag := protowire.ConsumeTag(b)
		switch kind {
		case protowire.BytesType:
			inner, _ := protowire.ConsumeBytes(b[tag:])
			f.value = string(inner)
		case protowire.VarintType:
			n, _ := protowire.ConsumeVarint(b[tag:])
			f.value = strconv.FormatInt(int64(n), 10)
		default:
			f.value = fmt.Sprintf("%#x", b[tag:size])
		}
		fields, b = append(fields, f), b[size:]
	}
	return fields, true
}

func (f wireField) inner() ([]wireField, bool) {
	if !f.isBytes {
		return nil, false
	}
	return splitWire(f.value)
}

// replaceInside applies replace to v or, in protobuf, to each of its texts, so
// that their lengths stay right.
func replaceInside(v string, replace func(string) string) string {
	fields, ok := splitWire(v)
	if !ok {
		return replace(v)
	}
	var b []byte
	for _, f := range fields {
		if f.isBytes {
			if inner := replaceInside(f.value, replace); inner != f.value {
				f.raw = protowire.AppendString(protowire.AppendTag(nil, f.number, protowire.BytesType), inner)
			}
		}
		b = append(b, f.raw...)
	}
	return string(b)
}

// Protobuf has no mark by which to know it, and one in some thousands of random
// ids passes for it. So it is not made into fields, as JSON is: a generated value
// counts as protobuf only while all that runs without faults put in its place do.

// messageIn returns the fields of the protobuf message that v is, or holds in base64.
func messageIn(v string) []wireField {
	if inner, ok := fromBase64(v); ok && !isBinary(v) && len(v) >= 8 {
		v = inner
	}
	fields, _ := splitWire(v)
	return fields
}

// A layout holds the paths, such as "/2/1", that a field's protobuf messages
// have had without faults, and whether what lies there is generated.
type layout map[string]bool

// walk yields the path and value of each field, and goes no further into one that is generated.
func (l layout) walk(prefix string, fields []wireField, yield func(path, value string)) {
	for _, f := range fields {
		path := prefix + "/" + strconv.Itoa(int(f.number))
		if inner, ok := f.inner(); ok && !l[path] {
			yield(path, "{}")
			l.walk(path, inner, yield)
		} else {
			yield(path, f.value)
		}
	}
}

// byPath returns what the messages hold at each path, in order.
func (l layout) byPath(messages []string) map[string][]string {
	all := map[string][]string{}
	for _, v := range messages {
		l.walk("", messageIn(v), func(path, value string) { all[path] = append(all[path], value) })
	}
	for path := range all {
		slices.Sort(all[path])
	}
	return all
}

// learn takes in the values by which two runs of one order differ.
func (l layout) learn(first, second []string) {
	a, b := l.byPath(first), l.byPath(second)
	for _, all := range []map[string][]string{a, b} {
		for path := range all {
			l[path] = l[path] || !slices.Equal(a[path], b[path])
		}
	}
}

// words tells fields without what is generated, and in any order, as a map is
// written. A zero is not written at all, so a path that no run without faults has
// may be the time that something took, and is left out too.
func (l layout) words(prefix string, fields []wireField) string {
	var parts []string
	for _, f := range fields {
		name := strconv.Itoa(int(f.number))
		generated, known := l[prefix+"/"+name]
		switch inner, nested := f.inner(); {
		case !known, generated && !f.isBytes:
		case generated:
			parts = append(parts, name+":…")
		case nested:
			parts = append(parts, name+":"+l.words(prefix+"/"+name, inner))
		case f.isBytes:
			parts = append(parts, name+":"+strconv.Quote(f.value))
		default:
			parts = append(parts, name+":"+f.value)
		}
	}
	slices.Sort(parts)
	return "{" + strings.Join(parts, " ") + "}"
}

// forgetLayouts leaves protobuf out whole, where two runs cannot be made to agree
// on its fields: a random flag may be set as often in both, but in other rows.
func (m *mask) forgetLayouts() {
	for _, g := range m.fields {
		g.layout = nil
	}
	m.version++
}

// veils reports whether words leaves more of v out than ids and times.
func (l layout) veils(v string) (veils bool) {
	l.walk("", messageIn(v), func(path, value string) {
		generated, known := l[path]
		// A few random bytes are a token, and now and then read as a text.
		short := len(value) < shortestCipher && isBinary(value) || len(value) < len("1 1700000000")
		veils = veils || !known || generated && !short && holdsMore(value)
	})
	return veils
}
