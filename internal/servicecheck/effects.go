package servicecheck

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ackward-dev/ackward/internal/seam"
)

// A chore is an effect of the background that nobody observes, such as a
// heartbeat or a note of one more retry. Chores may never end, so of those in a
// row only the first few meet faults, and only some more count as progress.
const choresWithFaults, choresWithProgress = 6, 24

// account notes what a call did, and reports whether that is progress. The caller holds mu.
func (w *world) account(u *unit, guessed bool, res seam.Result) (progress bool) {
	if res.Repeat != nil && w.serial {
		_ = w.outward.call(res.Repeat, u, guessed) // its arguments are text
	}
	if res.Read != "" && w.serial {
		w.read[res.Read] = true
	}
	if len(res.Wrote) == 0 && res.Effect == nil {
		return false
	}
	what, chore := "", u == nil
	for _, write := range res.Wrote {
		statement := write.Statement
		w.wrote[statement]++
		w.writes[statement] += write.Rows
		observed := mentions(w.observed, statement)
		if what, chore = statement, chore && !observed; u != nil {
			u.wrote, u.showed = u.wrote+1, u.showed || observed
		}
	}
	work := !chore || len(res.Wrote) > 0 && len(w.shared) > 0 // a shared value changes unseen
	if res.Effect != nil {
		what, chore = res.Effect.Name, chore && res.Effect.Repeatable
		if err := w.outward.call(res.Effect, u, guessed); err != nil {
			w.refuseLocked(err)
		}
		work = work || !w.heartbeats.has(w.outward.calls[len(w.outward.calls)-1].record)
	}
	chores := w.chores
	if w.touch(u, what, work); chore {
		w.chores = chores + 1
	}
	return w.chores <= choresWithProgress
}

var (
	writeTarget  = regexp.MustCompile(`(?i)\b(?:INTO|UPDATE(?: OR \w+)?|DELETE FROM|TRUNCATE(?: TABLE)?)(?: ONLY)? (?:\S+\.)?["` + "`" + `]?(\w+)`)
	word         = regexp.MustCompile(`\w+`)
	writeTargets sync.Map // by statement
)

// wordsOf returns the words of text in lower case, between spaces.
func wordsOf(text string) string {
	return " " + strings.Join(word.FindAllString(strings.ToLower(text), -1), " ") + " "
}

// mentions reports whether statement writes to a table among words.
func mentions(words, statement string) bool {
	return slices.ContainsFunc(targetsOf(statement), func(table string) bool { return strings.Contains(words, table) })
}

// targetsOf returns the tables that statement writes to, each between spaces.
func targetsOf(statement string) []string {
	targets, ok := writeTargets.Load(statement)
	if !ok {
		var tables []string
		for _, match := range writeTarget.FindAllStringSubmatch(statement, -1) {
			tables = append(tables, wordsOf(match[1]))
		}
		targets, _ = writeTargets.LoadOrStore(statement, tables)
	}
	return targets.([]string)
}
