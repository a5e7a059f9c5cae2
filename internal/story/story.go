// Package story tells a violation as a few numbered lines.
package story

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// A Story is a violation as people read it.
type Story struct {
	Headline string
	Details  []string
	Steps    []Step
	Remedy   string
}

// A Step is one line of a story.
type Step struct {
	Actor string
	Text  string
	At    string // the place in the user's code or log, if known
	Fault string // what was made to go wrong here, if anything
	// Events are the positions in the history that the line stands for.
	Events []int
}

// Notes start in one column, unless a line is too long to be worth aligning.
const minTextWidth, maxTextWidth = 36, 64

// String lays the story out for a terminal. It ends with a newline.
func (s Story) String() string {
	var b strings.Builder
	b.WriteString(Escape(s.Headline) + "\n")
	for _, detail := range s.Details {
		writeIndented(&b, detail)
	}
	actorWidth, textWidth := 0, minTextWidth
	for _, step := range s.Steps {
		actorWidth = max(actorWidth, width(step.Actor))
		if w := width(step.Text); w <= maxTextWidth && step.At+step.Fault != "" {
			textWidth = max(textWidth, w)
		}
	}
	if len(s.Steps) > 0 {
		b.WriteString("\n")
	}
	for i, step := range s.Steps {
		line := fmt.Sprintf("  %*d  %s  %s", len(strconv.Itoa(len(s.Steps))), i+1,
			pad(step.Actor, actorWidth), pad(step.Text, textWidth))
		if step.At != "" {
			line += "  " + Escape(step.At)
		}
		if step.Fault != "" {
			line += "  ✗ " + Escape(step.Fault)
		}
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	if s.Remedy != "" {
		b.WriteString("\n")
		writeIndented(&b, s.Remedy)
	}
	return b.String()
}

func writeIndented(b *strings.Builder, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		b.WriteString(strings.TrimRight("  "+Escape(strings.ReplaceAll(line, "\t", "    ")), " ") + "\n")
	}
}

func width(s string) int { return uniseg.StringWidth(Escape(s)) }

func pad(s string, to int) string { return Escape(s) + strings.Repeat(" ", max(0, to-width(s))) }

// Escape spells out, as Go would, whatever a terminal might obey or hide:
// control characters, changes of direction and bytes that are not UTF-8.
// Escaping twice changes nothing more.
func Escape(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// Name is [Escape] for an id or other short text. It cuts the middle out of one
// that would swamp a line, since ids tend to differ at their ends.
func Name(s string) string {
	const keep = 80
	if len(s) > 2*keep {
		if runes := []rune(s); len(runes) > 2*keep {
			s = string(runes[:keep]) + "…" + string(runes[len(runes)-keep:])
		}
	}
	return Escape(s)
}
