package history

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// lenient admits what loggers write: a name that is given twice, and any bytes
// in a string.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// A parser takes JSON objects apart. What it passes on shares the text's memory.
type parser struct {
	dec    jsontext.Decoder
	buffer bytes.Buffer
}

// members calls use for each member of an object, and reports whether text is
// one whole object and nothing more. It leaves to jsontext only the values that
// are not plain strings, since it costs far more for each token.
func (p *parser) members(text []byte, use func(name string, value jsontext.Value)) bool {
	text, more := after('{', text)
	if rest, empty := after('}', text); more && empty {
		return len(rest) == 0
	}
	for more {
		name := p.value(text)
		if text, more = after(':', text[len(name):]); !more || name.Kind() != '"' {
			return false
		}
		value := p.value(text)
		if value == nil {
			return false
		}
		use(unquote(name), value)
		if text, more = after(',', text[len(value):]); !more {
			text, closed := after('}', text)
			return closed && len(text) == 0
		}
	}
	return false
}

// after returns what follows a mark and the white space around it, if text starts with that.
func after(mark byte, text []byte) (rest []byte, found bool) {
	for i, c := range text {
		if c == mark && !found {
			found = true
		} else if c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return text[i:], found
		}
	}
	return nil, found
}

// value returns the value at the start of text, or nil if that is broken.
func (p *parser) value(text []byte) jsontext.Value {
	if len(text) > 0 && text[0] == '"' {
		for i := 1; i < len(text) && text[i] != '\\' && text[i] >= ' '; i++ {
			if text[i] == '"' {
				return text[:i+1]
			}
		}
	}
	p.buffer = *bytes.NewBuffer(text)
	p.dec.Reset(&p.buffer, lenient)
	value, err := p.dec.ReadValue()
	if err != nil {
		return nil
	}
	return text[:len(value)]
}

// textOf returns a string or a number as text, and false for any other value.
func textOf(value jsontext.Value) (string, bool) {
	switch value.Kind() {
	case '"':
		return unquote(value), true
	case '0':
		return number(shared(value)), true
	}
	return "", false
}

func shared(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// unquote and appendQuoted pass on bytes that are not UTF-8. The standard library
// would replace them, and so make one id of two.
func unquote(quoted []byte) string {
	s := shared(quoted[1 : len(quoted)-1])
	if strings.IndexByte(s, '\\') < 0 {
		return s
	}
	return shared(appendByRuns(nil, s, func(dst []byte, run string) []byte {
		dst, _ = jsontext.AppendUnquote(dst, `"`+run+`"`) // half a surrogate pair becomes U+FFFD
		return dst
	}))
}

func appendQuoted(dst []byte, s string) []byte {
	return append(appendByRuns(append(dst, '"'), s, func(dst []byte, run string) []byte {
		quoted, _ := jsontext.AppendQuote(dst, run) // it fails only on what is not UTF-8
		return append(quoted[:len(dst)], quoted[len(dst)+1:len(quoted)-1]...)
	}), '"')
}

// appendByRuns converts each run of UTF-8 in s, and copies the bytes between.
func appendByRuns(dst []byte, s string, convert func(dst []byte, run string) []byte) []byte {
	start := 0
	for i, r := range s {
		if r == utf8.RuneError && !strings.HasPrefix(s[i:], string(utf8.RuneError)) {
			dst, start = append(convert(dst, s[start:i]), s[i]), i+1
		}
	}
	return convert(dst, s[start:])
}

// number spells 7.0 and 7e0 as 7. It never goes through a float, which would
// take neighbouring ids above 2^53 for one.
func number(s string) string {
	const maxDigits, maxExponent = 100, 3
	e := strings.IndexAny(s, "eE")
	switch {
	case len(s) > maxDigits, e < 0 && (!strings.Contains(s, ".") || !strings.HasSuffix(s, "0")),
		e >= 0 && len(strings.TrimLeft(s[e+1:], "+-0")) > maxExponent:
		return s
	}
	r, ok := new(big.Rat).SetString(s)
	if !ok {
		return s
	}
	digits, _ := r.FloatPrec()
	return r.FloatString(digits)
}

// syntaxError says why a line is not one JSON object.
func syntaxError(text []byte) error {
	dec := jsontext.NewDecoder(bytes.NewReader(bytes.TrimRight(text, "\r\n")), lenient)
	_, err := dec.ReadValue()
	line := bytes.TrimSpace(text)
	switch syntax, ok := errors.AsType[*jsontext.SyntacticError](err); {
	case line[0] == '[' && (err == nil || errors.Is(err, io.ErrUnexpectedEOF)):
		return errors.New("the line is not a JSON object but an array; jq -c '.[]' turns one into lines")
	case isProse(text):
		return fmt.Errorf("the line is not a JSON object: %.40q; if the log has plain text between its objects, pass --skip-text", line)
	case line[0] != '{':
		return fmt.Errorf("the line is not a JSON object, though it may hold all or part of one: %.40q; each line must hold one whole object, with no prefix", line)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("broken JSON: the line is cut off; each line must hold one whole object")
	case ok:
		return fmt.Errorf("broken JSON at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
	case bytes.HasPrefix(text[dec.InputOffset():], []byte("\r{")):
		return errors.New("the lines end with a carriage return alone; each needs a line feed")
	default:
		return fmt.Errorf("broken JSON at byte %d: text follows the object; each event needs a line of its own", dec.InputOffset()+1)
	}
}

// isProse reports whether a line cannot be, or hold, a piece of a JSON object.
// Zeros are what a crash leaves of lines that never reached the disk.
func isProse(line []byte) bool {
	s := strings.TrimSpace(shared(line))
	return !strings.HasPrefix(s, "{") && !strings.HasSuffix(s, "}") &&
		!strings.Contains(s, `{"`) && !strings.Contains(s, `":`) && !strings.Contains(s, `"op"`) && !strings.Contains(s, "\x00")
}
