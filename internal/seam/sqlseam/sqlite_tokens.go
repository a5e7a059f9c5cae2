package sqlseam

import (
	"regexp"
	"strings"
)

// A token is a word, literal, quoted name or sign of SQLite's, with the space
// and comments before it. A rewrite changes text, and leaves word as it was.
type token struct {
	space, text string
	word        string // text in lower case
}

type tokens []token

var sqliteToken = regexp.MustCompile(`(?s)((?:\s|--[^\n]*|/\*.*?\*/)*)('(?:[^']|'')*'|"(?:[^"]|"")*"|\x60[^\x60]*\x60|\[[^]]*]|[\w$[:^ascii:]]+|.|$)`)

func tokenize(text string) (all tokens) {
	for _, match := range sqliteToken.FindAllStringSubmatch(text, -1) {
		if match[2] != "" {
			all = append(all, token{match[1], match[2], strings.ToLower(match[2])})
		}
	}
	return all
}

func (ts tokens) String() string {
	var b strings.Builder
	for _, t := range ts {
		b.WriteString(t.space)
		b.WriteString(t.text)
	}
	return b.String()
}

// at returns token i, which is empty if there is none.
func (ts tokens) at(i int) token {
	if i < 0 || i >= len(ts) {
		return token{}
	}
	return ts[i]
}

// are reports whether the tokens from i on are words.
func (ts tokens) are(i int, words ...string) bool {
	for j, word := range words {
		if ts.at(i+j).word != word {
			return false
		}
	}
	return true
}

// name returns t without quotes and in lower case.
func (t token) name() string { return strings.Trim(t.word, "\"'`[]") }

// until returns the first place from i on at which the parentheses around i
// close or, outside further ones, stop holds.
func (ts tokens) until(i int, stop func(int) bool) int {
	for depth := 0; i < len(ts); i++ {
		switch word := ts[i].word; {
		case depth == 0 && (word == ")" || stop(i)):
			return i
		case word == "(":
			depth++
		case word == ")":
			depth--
		}
	}
	return len(ts)
}

// list returns the items between the parenthesis at open and its partner, and the place of that.
func (ts tokens) list(open int) (items []tokens, closed int) {
	for closed = open; closed == open || ts.are(closed, ","); {
		start := closed + 1
		if closed = ts.until(start, func(i int) bool { return ts.are(i, ",") }); closed > start {
			items = append(items, ts[start:closed])
		}
	}
	return items, closed
}

// creates reports whether the statement creates a thing of that kind.
func (ts tokens) creates(kind string) bool {
	return ts.are(0, "create", kind) || ts.are(0, "create", "temp", kind) || ts.are(0, "create", "temporary", kind)
}

// statements splits a script. A trigger holds semicolons, and ends at the one after END.
func (ts tokens) statements() (all []tokens) {
	start := 0
	for i := range ts {
		if ts.are(i, ";") && (!ts[start:].creates("trigger") || ts.are(i-2, ";", "end")) {
			if i > start {
				all = append(all, ts[start:i])
			}
			start = i + 1
		}
	}
	if start < len(ts) {
		all = append(all, ts[start:])
	}
	return all
}
