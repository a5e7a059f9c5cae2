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

// A parser takes one JSON value apart. What it returns shares the text's memory.
type parser struct {
	jsontext.Decoder
	buffer bytes.Buffer
	text   []byte
}

// open starts on text, and reports whether that is an object or array of this kind.
func (p *parser) open(text []byte, kind jsontext.Kind) bool {
	p.text, p.buffer = text, *bytes.NewBuffer(text)
	p.Reset(&p.buffer, lenient)
	token, err := p.ReadToken()
	return err == nil && token.Kind() == kind
}

// next returns the next name or value, or nil if there is none or it is broken.
func (p *parser) next() jsontext.Value {
	if kind := p.PeekKind(); kind == '}' || kind == ']' {
		return nil
	}
	value, err := p.ReadValue()
	if err != nil {
		return nil
	}
	end := int(p.InputOffset())
	return p.text[end-len(value) : end]
}

// members calls use for each member of an object, and reports whether text is
// one whole object and nothing more.
func (p *parser) members(text []byte, use func(name string, value jsontext.Value)) bool {
	if !p.open(text, '{') {
		return false
	}
	for name := p.next(); name != nil; name = p.next() {
		value := p.next()
		if value == nil {
			return false
		}
		use(unquote(name), value)
	}
	token, err := p.ReadToken()
	return err == nil && token.Kind() == '}' && len(bytes.TrimLeft(text[p.InputOffset():], " \t\r\n")) == 0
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
	if !strings.Contains(s, `\`) {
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
	switch syntax, ok := errors.AsType[*jsontext.SyntacticError](err); {
	case err == nil && bytes.TrimSpace(text)[0] == '[':
		return errors.New("the line is not a JSON object but an array; jq -c '.[]' turns one into lines")
	case isProse(text):
		return fmt.Errorf("the line is not a JSON object: %.40q; if the log has plain text between its objects, pass --skip-text", bytes.TrimSpace(text))
	case bytes.TrimSpace(text)[0] != '{':
		return fmt.Errorf("the line is not a JSON object, though it may hold all or part of one: %.40q; each line must hold one whole object, with no prefix", bytes.TrimSpace(text))
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("broken JSON: the line is cut off; each line must hold one whole object")
	case ok:
		return fmt.Errorf("broken JSON at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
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
