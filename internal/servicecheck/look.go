package servicecheck

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A look is what the generated values of one field have had in common.
type look struct {
	shortest, longest int
	// composite says that some value is more than an id or a time, as one in protobuf is.
	composite bool
	// unworded says that the values are not fixed words around counts since 1970.
	unworded bool
}

// learnLook takes in the values by which two runs of one order differ.
func (l *look) learnLook(first, second []string) {
	for _, v := range slices.Concat(first, second) {
		l.shortest, l.longest = min(cmp.Or(l.shortest, len(v)), len(v)), max(l.longest, len(v))
		l.composite = l.composite || isComposite(v)
		l.unworded = l.unworded || countsIn(v) == nil
	}
	wordsOf := func(values []string) (words []string) {
		for _, v := range values {
			words = append(words, l.words(v))
		}
		return words
	}
	l.unworded = l.unworded || !subset(wordsOf(first), wordsOf(second)) || !subset(wordsOf(second), wordsOf(first))
}

// resembles reports whether v could have been generated as the field's other
// values were. What a lost write leaves in place, such as "pending", could not.
// Where lengths vary, as those of numbers do, a rare one is shorter than all seen.
func (l *look) resembles(v string) bool {
	return len(v) >= l.shortest-1-2*min(l.longest-l.shortest, 1) || strings.ContainsAny(v, "0123456789")
}

// words returns the part of a generated value that is compared all the same.
// Counts are not made fields of their own, as other times are: a random order
// number has the form of one in some runs and not in others.
func (l *look) words(v string) string {
	if l.unworded || countsIn(v) == nil {
		return ""
	}
	return countInText.ReplaceAllString(v, "…")
}

// countInText is a count of seconds since 1970, or of a smaller unit.
var countInText = regexp.MustCompile(`\b[12]\d{9}(\d{3}){0,3}\b`)

// separators part the words of a text, or the values of a list.
const separators = " ,;|"

// countsIn returns those of a text or a list. In an id, a count is none.
func countsIn(v string) []string {
	if !strings.ContainsAny(v, separators) {
		return nil
	}
	return countInText.FindAllString(v, -1)
}

// isComposite reports whether v is binary, or holds words or a list beside its time.
func isComposite(v string) bool {
	return !utf8.ValidString(v) || strings.ContainsFunc(v, unicode.IsControl) || len(v) > maxIDLength ||
		len(strings.FieldsFunc(timeInText.ReplaceAllString(v, ""), func(c rune) bool { return strings.ContainsRune(separators, c) })) > 1
}

// maxIDLength is that of a SHA-256 in hex.
const maxIDLength = 64
