package postgres

import (
	"encoding/hex"
	"encoding/json/v2"
	"fmt"
	"strings"
	"unicode"

	"github.com/ackward-dev/ackward/impl/internal/schema"
	"github.com/ackward-dev/ackward/model"
)

// A charset turns any bytes into text that a database can hold, and back. Text
// stays as it is. The rest is written as PostgreSQL writes a bytea: \x and hex.
type charset struct {
	// asciiOnly is for a database whose encoding is not UTF-8.
	asciiOnly bool
}

func (c charset) escape(s string) string {
	if schema.IsText(s) && c.unescape(s) == s && !(c.asciiOnly && strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII })) {
		return s
	}
	return `\x` + hex.EncodeToString([]byte(s))
}

// unescape undoes only what escape does, so that no two texts that another
// producer writes become one.
func (c charset) unescape(text string) string {
	if digits, ok := strings.CutPrefix(text, `\x`); ok {
		if b, err := hex.DecodeString(digits); err == nil && c.escape(string(b)) == text {
			return string(b)
		}
	}
	return text
}

func mapHeaders(headers map[string]string, f func(string) string) map[string]string {
	mapped := make(map[string]string, len(headers))
	for name, value := range headers {
		mapped[f(name)] = f(value)
	}
	return mapped
}

// A row is a message as its table has it.
type row struct {
	id, key          string
	payload, headers []byte
}

func (c charset) decode(r row) (model.Message, error) {
	m := model.Message{ID: c.unescape(r.id), Key: c.unescape(r.key), Payload: r.payload}
	if r.headers != nil {
		var headers map[string]string
		if err := json.Unmarshal(r.headers, &headers); err != nil {
			return m, fmt.Errorf("the headers of %.64q: %w", m.ID, err)
		}
		m.Headers = mapHeaders(headers, c.unescape)
	}
	return m, nil
}
