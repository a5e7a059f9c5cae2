package sqlseam

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

const (
	// sqliteNow stands for the run's time until a statement is run.
	sqliteNow    = "\x00now\x00"
	sqliteLayout = "'2006-01-02 15:04:05.000'"
	// pinMark goes before a time in the schema that was a reading of the clock.
	pinMark = "/*now*/"
)

var (
	sqliteClock = strings.NewReplacer(
		"current_timestamp", "(datetime("+sqliteNow+"))", "current_date", "(date("+sqliteNow+"))",
		"()", "("+sqliteNow+")", "'subsec'", sqliteNow+", 'subsec'")
	sqliteClockReads = regexp.MustCompile(quotedPattern + `|(?i)\bcurrent_(timestamp|date)\b|\b(unixepoch|datetime|date|julianday)\(('now'|'subsec'|\))|\bstrftime\('[^']*', ?'now'`)
	pinnedTime       = regexp.MustCompile(regexp.QuoteMeta(pinMark) + `'[^']*'`)
	started          = time.Now()
)

// withSQLiteNow puts sqliteNow wherever text reads the clock.
func withSQLiteNow(text string) string {
	return sqliteClockReads.ReplaceAllStringFunc(text, func(read string) string {
		if isQuoted(read) {
			return read
		}
		if strings.HasSuffix(strings.ToLower(read), "'now'") { // a format of strftime's keeps its case
			return read[:len(read)-len("'now'")] + sqliteNow
		}
		return sqliteClock.Replace(strings.ToLower(read))
	})
}

func (e *sqlite) prepare(s *Statement, now time.Time) (text string, err error) {
	if e.wallClock && s.kind == writes && started.Sub(now) > time.Hour {
		err = e.pinSchema(now)
	}
	if !s.clock {
		return s.SQL, err
	}
	return strings.ReplaceAll(s.SQL, sqliteNow, now.UTC().Format(sqliteLayout)), err
}

// pinSchema writes now into the defaults and triggers that read the clock. It is
// too slow for every run, and is kept for those that are set in the past.
func (e *sqlite) pinSchema(now time.Time) error {
	objects, err := e.wire.query("SELECT rowid, sql FROM sqlite_master WHERE sql NOT NULL")
	if err != nil {
		return err
	}
	var script string
	for _, object := range objects.Values {
		old := fmt.Sprintf("%s", object[1])
		text := pinnedTime.ReplaceAllLiteralString(withSQLiteNow(old), sqliteNow)
		if text = strings.ReplaceAll(text, sqliteNow, pinMark+now.UTC().Format(sqliteLayout)); text != old {
			script += fmt.Sprintf("UPDATE sqlite_master SET sql = %s WHERE rowid = %d;", literal(text), object[0])
		}
	}
	if script == "" {
		return nil
	}
	e.pinned = true
	if err := e.wire.run("PRAGMA writable_schema = ON;" + script); err != nil {
		return err
	}
	return e.reloadSchema()
}

func (e *sqlite) reloadSchema() error {
	e.wire.forget()
	return e.wire.run("PRAGMA writable_schema = RESET")
}
