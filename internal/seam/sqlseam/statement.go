package sqlseam

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/chaos/seam"
)

type kind uint8

const (
	reads  kind = iota
	writes      // or may write, if it touches any row
	alters      // the schema
	begins
	commits
	rollsBack
)

// A Statement is SQL text and what can be told from it without running it.
type Statement struct {
	// SQL is what to send. On PostgreSQL it reads the run's clock in place of the server's.
	SQL string

	whole string // on one line
	text  string // for stories
	kind  kind
	// targets are the tables that it writes to, in lower case.
	targets []string
	clock   bool // it reads the clock, on PostgreSQL
	// sticky says that it may leave something behind in its connection.
	sticky bool
	takes  lock // on SQLite
}

// quotedPattern matches a literal or a comment. Either may hold what starts the other.
const quotedPattern = `(?s)'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/`

var (
	quoted     = regexp.MustCompile(quotedPattern)
	rowLocks   = regexp.MustCompile(`(?i)\bFOR (NO KEY )?UPDATE\b`)
	changes    = regexp.MustCompile(`(?i)\b(INSERT|UPDATE|DELETE|MERGE)\b`)
	toSave     = regexp.MustCompile(`(?i)^ROLLBACK (\w+ )?TO\b`)
	connection = regexp.MustCompile(`(?i)^SET (SESSION )?\w+ ?(=|TO\b)|advisory_lock|\bTEMP(ORARY)? TABLE\b|set_config`)
	target     = regexp.MustCompile(`(?i)\b(?:INTO|UPDATE(?: OR \w+)?|DELETE FROM|TRUNCATE(?: TABLE)?)(?: ONLY)? (?:[^\s(]+\.)?(?:"([^"]+)"|\x60([^\x60]+)\x60|\[([^]]+)]|([\pL\pN_$]+))`)
	// These say UPDATE and name no table after it.
	noTarget  = regexp.MustCompile(`(?i)\b(DO|THEN|FOR|FOR NO KEY) UPDATE\b`)
	savepoint = regexp.MustCompile(`(?i)(SAVEPOINT) \S+`)
)

func parse(sql string) *Statement {
	whole := strings.Join(strings.Fields(quoted.ReplaceAllStringFunc(sql, tidy)), " ")
	s := &Statement{SQL: sql, whole: whole, sticky: connection.MatchString(whole)}
	s.text = shorten(savepoint.ReplaceAllString(whole, "$1"))
	bare := quoted.ReplaceAllString(whole, "''")
	verb, _, _ := strings.Cut(strings.ToUpper(strings.Trim(bare, "(; ")), " ")
	if strings.Contains(strings.TrimRight(bare, "; "), ";") && verb != "CREATE" {
		verb = "INSERT" // several statements
	}
	switch verb {
	case "BEGIN", "START":
		s.kind = begins
	case "COMMIT", "END":
		s.kind = commits
	case "ROLLBACK", "ABORT":
		if !toSave.MatchString(bare) {
			s.kind = rollsBack
		}
	case "CREATE", "ALTER", "DROP":
		s.kind = alters
	case "INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "TRUNCATE", "COPY", "CALL", "DO":
		s.kind = writes
	case "SELECT", "WITH":
		if changes.MatchString(rowLocks.ReplaceAllString(bare, "")) {
			s.kind = writes
		}
	}
	for _, match := range target.FindAllStringSubmatch(noTarget.ReplaceAllString(bare, ""), -1) {
		if table := strings.ToLower(strings.Join(match[1:], "")); !slices.Contains(s.targets, table) {
			s.targets = append(s.targets, table)
		}
	}
	return s
}

func (s *Statement) write(count int64) seam.Write {
	return seam.Write{Text: s.whole, Names: s.targets, Count: int(count)}
}

// tidy drops a comment, and a literal long enough to be a generated value.
func tidy(quote string) string {
	switch {
	case quote[0] != '\'':
		return " "
	case len(quote) > 18:
		return "'…'"
	}
	return quote
}

func shorten(text string) string {
	const width = 72
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return text
}
