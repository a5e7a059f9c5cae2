package servicecheck

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A look is what the generated values of one field have had in common.
type look struct {
	shortest, longest int
	// composite says that some value is more than an id or a time, as one in gob is.
	composite bool
	// unworded says that the values are not fixed words around counts since 1970.
	unworded bool
	// token says that the values are a few random bytes.
	token bool
	// layout is nil unless the values are all protobuf.
	layout layout
}

// learnLook takes in the values by which two runs of one order differ.
func (l *look) learnLook(first, second []string) {
	if l.longest == 0 {
		l.layout, l.token = layout{}, slices.EqualFunc(first, second, areTokens)
	}
	for _, v := range slices.Concat(first, second) {
		if l.layout != nil && messageIn(v) == nil {
			l.layout = nil
		}
		l.shortest, l.longest = min(cmp.Or(l.shortest, len(v)), len(v)), max(l.longest, len(v))
		l.composite = l.composite || isComposite(v)
		l.unworded = l.unworded || countsIn(v) == nil
	}
	if l.layout != nil {
		l.layout.learn(first, second)
	}
	wordsOf := func(values []string) (words []string) {
		for _, v := range values {
			words = append(words, l.words(v))
		}
		return words
	}
	if !subset(wordsOf(first), wordsOf(second)) || !subset(wordsOf(second), wordsOf(first)) {
		l.unworded, l.layout = true, nil
	}
}

// veils reports whether more of v is left out than ids and times.
func (l *look) veils(v string) bool {
	if l.layout != nil {
		return l.layout.veils(v)
	}
	return l.unworded && !l.token && holdsMore(v)
}

// shortestCipher is one byte with the nonce and the tag of AES-GCM. From that
// length on, what looks random may be an encrypted count.
const shortestCipher = 12 + 1 + 16

// areTokens reports whether two runs' values are short, and share too few bytes
// to hold a count beside a time.
func areTokens(a, b string) bool {
	shared := 0
	for i := range min(len(a), len(b)) {
		if a[i] == b[i] {
			shared++
		}
	}
	return len(a) == len(b) && len(a) < shortestCipher && 4*shared <= len(a) && (isBinary(a) || isBinary(b))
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
	if l.layout != nil {
		return l.layout.words("", messageIn(v))
	}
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

// holdsMore reports whether v is composite, and not just the bytes of a UUID or
// a hash, a long token, or a password's hash such as "$argon2id$v=19$m=8,t=3…".
func holdsMore(v string) bool {
	if isBinary(v) {
		return !slices.Contains([]int{12, 16, 20, 32, 64}, len(v))
	}
	return isComposite(v) && strings.ContainsAny(v, separators) && !strings.HasPrefix(v, "$")
}

// identity returns what must be equal for two generated values to be one id.
func (l *look) identity(v string) string {
	if l.layout == nil {
		return v
	}
	var parts []string
	l.layout.walk("", messageIn(v), func(path, value string) { parts = append(parts, path+"="+value) })
	slices.Sort(parts) // a map is written in any order
	return strings.Join(parts, " ")
}

// isComposite reports whether v is binary, or holds words or a list beside its time.
func isComposite(v string) bool {
	return isBinary(v) || len(v) > maxIDLength ||
		len(strings.FieldsFunc(timeInText.ReplaceAllString(v, ""), func(c rune) bool { return strings.ContainsRune(separators, c) })) > 1
}

// maxIDLength is that of a SHA-256 in hex.
const maxIDLength = 64
