package outcome

import (
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"encoding/json/jsontext"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// A format takes a value apart, if the value is well formed by its definition.
// One that only unwraps a value returns one part without a name.
type format func(text string) (parts []Field, ok bool)

var formats = []format{splitJSON, inflate, splitProtobuf, fromBase64, splitJWT}

func splitJSON(text string) (parts []Field, ok bool) {
	if text = strings.TrimSpace(text); text == "" || text[0] != '{' && text[0] != '[' {
		return nil, false
	}
	d := jsontext.NewDecoder(strings.NewReader(text))
	open, err := d.ReadToken()
	isList := open.Kind() == '['
	for err == nil && d.PeekKind() != '}' && d.PeekKind() != ']' {
		name := "[" + strconv.Itoa(len(parts)) + "]"
		if !isList {
			token, err := d.ReadToken()
			if err != nil {
				return nil, false
			}
			name = token.String()
		}
		var value jsontext.Value
		if value, err = d.ReadValue(); err == nil {
			parts = append(parts, Field{name, scalar(value)})
		}
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	return parts, err == nil && d.InputOffset() == int64(len(text))
}

// scalar returns a JSON string without its quotes, and any other value as it is.
func scalar(value jsontext.Value) string {
	switch value.Kind() {
	case 'n':
		return null
	case '"':
		if text, err := jsontext.AppendUnquote(nil, value); err == nil && string(text) != null {
			return string(text)
		}
	}
	return string(value)
}

const maxInflated = 16 << 20

// inflate opens gzip and zlib, whose checksums rule out that a value only looks like one.
func inflate(text string) ([]Field, bool) {
	var r io.Reader
	var err error
	switch {
	case strings.HasPrefix(text, "\x1f\x8b"):
		r, err = gzip.NewReader(strings.NewReader(text))
	case strings.HasPrefix(text, "\x78") && isBinary(text):
		r, err = zlib.NewReader(strings.NewReader(text))
	}
	if r == nil || err != nil {
		return nil, false
	}
	inner, err := io.ReadAll(io.LimitReader(r, maxInflated))
	return []Field{{Value: string(inner)}}, err == nil && len(inner) < maxInflated
}

func isBinary(text string) bool {
	return !utf8.ValidString(text) || strings.ContainsFunc(text, func(c rune) bool { return unicode.IsControl(c) && !unicode.IsSpace(c) })
}

// splitProtobuf names a message's fields by their numbers. Random bytes pass for
// a message now and then, but not in every sample of a value.
func splitProtobuf(text string) (parts []Field, ok bool) {
	if text != "" && !isBinary(text) {
		return nil, false
	}
	for b := []byte(text); len(b) > 0; {
		number, kind, size := protowire.ConsumeField(b)
		if size < 0 || kind == protowire.StartGroupType {
			return nil, false
		}
		_, _, tag := protowire.ConsumeTag(b)
		var value string
		switch kind {
		case protowire.BytesType:
			inner, _ := protowire.ConsumeBytes(b[tag:])
			value = string(inner)
		case protowire.VarintType:
			n, _ := protowire.ConsumeVarint(b[tag:])
			value = strconv.FormatInt(int64(n), 10)
		default:
			value = fmt.Sprintf("%#x", b[tag:size])
		}
		parts, b = appendField(parts, strconv.Itoa(int(number)), value), b[size:]
	}
	return parts, true
}

var plainBase64 = strings.NewReplacer("-", "+", "_", "/", "=", "")

// fromBase64 opens any of its four forms, if what is inside has a format too.
func fromBase64(text string) ([]Field, bool) {
	decoded, err := base64.RawStdEncoding.Strict().DecodeString(plainBase64.Replace(text))
	if err != nil || len(decoded) == 0 {
		return nil, false
	}
	for _, f := range [...]format{splitJSON, inflate, splitProtobuf} {
		if _, ok := f(string(decoded)); ok {
			return []Field{{Value: string(decoded)}}, true
		}
	}
	return nil, false
}

func splitJWT(text string) ([]Field, bool) {
	if strings.Count(text, ".") != 2 {
		return nil, false
	}
	part := strings.Split(text, ".")
	header, ok := fromBase64(part[0])
	if ok {
		_, ok = splitJSON(header[0].Value)
	}
	return []Field{{"header", part[0]}, {"claims", part[1]}, {"signature", part[2]}}, ok
}

// decoder returns the format that the user has declared for a path, or nil.
func (r *Rules) decoder(path string, failure *error) format {
	decode := r.Decode[path]
	if decode == nil {
		return nil
	}
	return func(text string) (_ []Field, ok bool) {
		if text == null || text == "" {
			return nil, false
		}
		var err error
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v", p)
			}
			if ok = err == nil; !ok && failure != nil {
				*failure = fmt.Errorf("the decoder of %q fails: %w", path, err)
			}
		}()
		var value any
		if value, err = decode([]byte(text)); err == nil {
			text, err = textOf(value)
		}
		return []Field{{Value: text}}, true
	}
}

// walk visits the values within text that have no parts, unless skip holds for
// a path on the way to them. place tells the items of a list apart.
func (r *Rules) walk(path string, place uint64, text string, decoded bool, skip func(string) bool, visit func(path string, place uint64, text string)) {
	if skip(path) {
		return
	}
	try := formats
	if own := r.decoder(path, nil); own != nil && !decoded {
		try, decoded = []format{own}, true
	}
	for _, f := range try {
		if parts, ok := f(text); ok && len(parts) > 0 {
			for _, part := range parts {
				r.walk(join(path, part.Name), combine(place, hash(part.Name)), part.Value, decoded && part.Name == "", skip, visit)
			}
			return
		}
	}
	visit(path, place, text)
}

// Leaves returns the values within a record that have no parts, by their paths.
func (r *Rules) Leaves(record *Record) (leaves []Field) {
	for _, f := range record.Fields {
		r.walk(join(record.Name, f.Name), 0, f.Value, false, r.ignores, func(path string, _ uint64, text string) {
			leaves = append(leaves, Field{path, text})
		})
	}
	return leaves
}

// Merge returns a JSON object that has the members of patch over those of old.
// Any other patch replaces old.
func Merge(old, patch string) string {
	merged := map[string]string{}
	for _, text := range [...]string{old, patch} {
		members, ok := splitJSON(text)
		if !ok || strings.TrimSpace(text)[0] != '{' {
			return patch
		}
		for _, m := range members {
			merged[m.Name] = m.Value
		}
	}
	text, _ := textOf(merged) // a map of strings has a JSON form
	return text
}
