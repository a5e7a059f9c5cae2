package outcome

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Source is what was changed to make a sample, and so what a hole follows.
// Where a value changes with several, the first in this list counts.
type Source uint8

// The sources.
const (
	// Entropy: nothing was changed, so whatever differs is random.
	Entropy Source = iota + 1
	// Sequences were moved to other ranges.
	Sequences
	// Clock: the run began sooner or later, by about as much as a fault delays it.
	Clock
	// Unknown: the run was made again on real time, where clock and entropy both change.
	Unknown
	// Pace: the calls were slow. Two such samples must differ from each other too,
	// or they show a race that slow calls lose, and no measurement.
	Pace
	// Far: the run began on another day. That makes no hole, since no fault delays
	// a run so much, but it tells a time from a duration where the pace changes both.
	Far
)

// isID reports whether two holes with one value are one thing. Two times are equal by chance.
func (s Source) isID() bool { return s == Entropy || s == Sequences }

// A variant is one value in one sample.
type variant struct {
	text   string
	source Source
}

// A piece is fixed text, or a hole if it has a source.
type piece struct {
	text   string
	source Source
	// minor says that it is not the longest hole of its word. Two ids may share such a part, as they do their time.
	minor bool
}

// A template is a value with holes. No two of them are next to each other.
type template []piece

const uuidPattern = `[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}`

var (
	tokenPattern = regexp.MustCompile(`(?s)` + uuidPattern + `|[\pL\pN]+|.`)
	wholeUUID    = regexp.MustCompile(`^` + uuidPattern + `$`)
	wordStart    = regexp.MustCompile(`^[\pL\pN]`)
)

// tokens cuts a text into words and the characters between them, and anything else into bytes.
func tokens(text string, binary bool) (all []string) {
	if !binary {
		return tokenPattern.FindAllString(text, -1)
	}
	for i := range len(text) {
		all = append(all, text[i:i+1])
	}
	return all
}

// learnTemplate returns base with a hole wherever one of others differs from it.
func learnTemplate(base string, others []variant) template {
	binary := isBinary(base) || slices.ContainsFunc(others, func(v variant) bool { return isBinary(v.text) })
	// Each token has a cell, and so has each gap before, between and after them.
	cells := make([]piece, 1, 8)
	own := tokens(base, binary)
	for _, token := range own {
		cells = append(cells, piece{text: token}, piece{})
	}
	far, paced := make([]bool, len(cells)), make([][]string, len(cells))
	for _, other := range others {
		if other.text == base {
			continue
		}
		replacements(own, tokens(other.text, binary), func(i int, text string) {
			switch c := &cells[i]; {
			case other.source == Far:
				far[i] = true
			case other.source == Pace && !slices.Contains(paced[i], text):
				paced[i] = append(paced[i], text)
			case other.source != Pace && (c.source == 0 || other.source < c.source):
				c.source = other.source
			}
		})
	}
	var t template
	for i, c := range cells {
		if c.source == 0 && len(paced[i]) > 1 && !far[i] {
			c.source = Pace
		}
		t = t.with(c, !binary)
	}
	return t.narrowed(others)
}

// replacements yields the cells of a that b has changed, with what stands there in b.
func replacements(a, b []string, yield func(cell int, text string)) {
	i, j := 0, 0
	for _, same := range append(common(a, b), [2]int{len(a), len(b)}) {
		text := strings.Join(b[j:same[1]], "")
		if i == same[0] && text != "" {
			yield(2*i, text)
		}
		for ; i < same[0]; i++ {
			yield(2*i+1, text)
		}
		i, j = same[0]+1, same[1]+1
	}
}

// maxTable bounds the work of finding what two long values have in common.
const maxTable = 1 << 20

// common returns the places of the tokens that a and b share, in order.
func common(a, b []string) (places [][2]int) {
	if len(a) == len(b) {
		for i := range a {
			if a[i] == b[i] {
				places = append(places, [2]int{i, i})
			}
		}
		return places
	}
	from, tail := 0, 0
	for ; from < min(len(a), len(b)) && a[from] == b[from]; from++ {
		places = append(places, [2]int{from, from})
	}
	for tail < min(len(a), len(b))-from && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	if x, y := a[from:len(a)-tail], b[from:len(b)-tail]; len(x)*len(y) <= maxTable {
		width := len(y) + 1
		longest := make([]int32, (len(x)+1)*width)
		for i := range slices.Backward(x) {
			for j := range slices.Backward(y) {
				if at := i*width + j; x[i] == y[j] {
					longest[at] = longest[at+width+1] + 1
				} else {
					longest[at] = max(longest[at+width], longest[at+1])
				}
			}
		}
		for i, j := 0, 0; i < len(x) && j < len(y); {
			switch at := i*width + j; {
			case x[i] == y[j]:
				places, i, j = append(places, [2]int{from + i, from + j}), i+1, j+1
			case longest[at+width] >= longest[at+1]:
				i++
			default:
				j++
			}
		}
	}
	for ; tail > 0; tail-- {
		places = append(places, [2]int{len(a) - tail, len(b) - tail})
	}
	return places
}

// with appends p. If bridge is set, two holes of one source become one where only
// punctuation parts them, as within a time or a token. Serial numbers and UUIDs stay apart.
func (t template) with(p piece, bridge bool) template {
	n := len(t)
	switch {
	case p == piece{}:
		return t
	case n > 0 && (t[n-1].source == 0) == (p.source == 0):
		t[n-1] = piece{text: t[n-1].text + p.text, source: min(t[n-1].source, p.source)}
		return t
	case bridge && n > 1 && p.source == t[n-2].source && p.source != 0 && p.source != Sequences && !wholeUUID.MatchString(p.text) &&
		!wholeUUID.MatchString(t[n-2].text) && !slices.ContainsFunc(tokens(t[n-1].text, false), wordStart.MatchString):
		t[n-2].text += t[n-1].text + p.text
		return t[:n-1]
	}
	return append(t, p)
}

// narrowed goes on by characters where a hole always has one length, so that a
// count shows beside a time in one word, or in base64. A number stays whole.
func (t template) narrowed(others []variant) (narrow template) {
	var fills [][]string
	for _, other := range others {
		if other.source <= Clock {
			if fill, ok := t.match(other.text, nil); ok {
				fills = append(fills, fill)
			}
		}
	}
	hole := -1
	for _, p := range t {
		if p.source != 0 {
			hole++
		}
		if p.source != Entropy && p.source != Clock || len(fills) < minToNarrow || isNumber(p.text) || wholeUUID.MatchString(p.text) || p.text == "" ||
			slices.ContainsFunc(fills, func(fill []string) bool { return len(fill[hole]) != len(p.text) }) {
			narrow = narrow.with(p, false)
			continue
		}
		var parts template
		for i := range len(p.text) {
			char := piece{text: p.text[i : i+1]}
			if slices.ContainsFunc(fills, func(fill []string) bool { return fill[hole][i] != p.text[i] }) {
				char.source = p.source
			}
			parts = parts.with(char, !isBinary(p.text))
		}
		longest := 0
		for _, part := range parts {
			if part.source != 0 {
				longest = max(longest, len(part.text))
			}
		}
		for _, part := range parts {
			part.minor = part.source != 0 && len(part.text) < longest
			narrow = narrow.with(part, false)
		}
	}
	return narrow
}

// minToNarrow is how many samples make it unlikely that a character stays by chance.
const minToNarrow = 6

func isNumber(text string) bool {
	_, err := strconv.ParseFloat(text, 64)
	return err == nil && strings.Trim(text, "+-.0123456789") == ""
}

// match appends to fill what text has in the holes, and reports whether the rest is equal.
func (t template) match(text string, fill []string) (_ []string, ok bool) {
	for i, p := range t {
		switch {
		case p.source == 0:
			if text, ok = strings.CutPrefix(text, p.text); !ok {
				return fill, false
			}
		case i == len(t)-1:
			fill, text = append(fill, text), ""
		default:
			next := t[i+1].text
			end := strings.Index(text, next)
			if i+2 == len(t) {
				end = len(text) - len(next)
			} else if len(p.text) <= len(text) && strings.HasPrefix(text[len(p.text):], next) && t[i+1:].matches(text[len(p.text):]) {
				end = len(p.text) // the hole itself may hold what follows it
			}
			if end < 0 {
				return fill, false
			}
			fill, text = append(fill, text[:end]), text[end:]
		}
	}
	return fill, text == ""
}

// matches is match for a template that begins with fixed text, without trying two ways for each hole.
func (t template) matches(text string) bool {
	for i, p := range t {
		if p.source != 0 {
			continue
		}
		at := strings.Index(text, p.text)
		if at < 0 || i == 0 && at > 0 {
			return false
		}
		if i == len(t)-1 {
			return strings.HasSuffix(text, p.text)
		}
		text = text[at+len(p.text):]
	}
	return true
}

// String shows each hole as an ellipsis.
func (t template) String() string {
	var b strings.Builder
	for _, p := range t {
		if p.source == 0 {
			b.WriteString(p.text)
		} else {
			b.WriteString("…")
		}
	}
	return b.String()
}
