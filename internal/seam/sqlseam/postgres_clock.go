package sqlseam

import (
	"regexp"
	"strings"
	"time"
)

const postgresClock = `
CREATE SCHEMA ackward;
CREATE SEQUENCE ackward.clock;
CREATE FUNCTION ackward.now() RETURNS timestamptz STABLE LANGUAGE sql
	AS $$ SELECT timestamptz 'epoch' + last_value * interval '1 microsecond' FROM ackward.clock $$`

var (
	// The first group is a function, the second a keyword and the third its precision.
	// What matches without any is a literal, a comment or a name.
	postgresClockReads = regexp.MustCompile(quotedPattern + `|(?i)"[^"]*"|\bAS\s+(?:current_|localtime)\w*|(?:pg_catalog\.)?\b(now|timeofday|(?:clock|statement|transaction)_timestamp)\(\s*\)` +
		`|\.\w+|\b(current_timestamp|current_time|current_date|localtimestamp|localtime)\b(\s*\(\d\))?`)
	keywordTypes = map[string]string{
		"current_timestamp": "timestamptz", "current_time": "timetz", "current_date": "date", "localtimestamp": "timestamp", "localtime": "time",
	}
)

// followClock makes text read the run's clock.
func followClock(text string) string {
	return postgresClockReads.ReplaceAllStringFunc(text, func(read string) string {
		parts := postgresClockReads.FindStringSubmatch(strings.ToLower(read))
		switch function, keyword, precision := parts[1], parts[2], parts[3]; {
		case function == "timeofday":
			return "to_char(ackward.now(), 'Dy Mon DD HH24:MI:SS.US YYYY TZ')"
		case function != "":
			return "ackward.now()"
		case keyword != "":
			return "CAST(ackward.now() AS " + keywordTypes[keyword] + precision + ")"
		}
		return read
	})
}

// followClockInSchema rewrites the defaults, functions and views that read the clock.
func (e *postgres) followClockInSchema() error {
	definitions, err := e.admin.strings(`
		WITH own AS (SELECT oid FROM pg_namespace WHERE nspname NOT IN ('ackward', 'information_schema') AND nspname NOT LIKE 'pg\_%')
		SELECT format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %s', adrelid::regclass, attname, pg_get_expr(adbin, adrelid))
			FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum WHERE attgenerated = ''
		UNION ALL SELECT pg_get_functiondef(p.oid) FROM pg_proc p JOIN pg_language l ON l.oid = prolang
			WHERE pronamespace IN (TABLE own) AND prokind IN ('f', 'p') AND lanname IN ('sql', 'plpgsql')
			AND p.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND deptype = 'e')
		UNION ALL SELECT format('CREATE OR REPLACE VIEW %s %s AS %s', oid::regclass, 'WITH (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(oid))
			FROM pg_class WHERE relnamespace IN (TABLE own) AND relkind = 'v'
			AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')`)
	if err != nil {
		return err
	}
	for _, old := range definitions {
		if text := followClock(old); text != old {
			e.clockInSchema = true
			if err := e.admin.run("SET LOCAL check_function_bodies = off; " + text); err != nil {
				return err
			}
		}
	}
	return nil
}

// setClock sets what ackward.now returns. The caller holds mu.
func (e *postgres) setClock(now time.Time) error {
	if now.Equal(e.clockAt) {
		return nil
	}
	e.clockAt = now
	_, err := e.admin.exec("SELECT setval('ackward.clock', $1)", now.UnixMicro())
	return err
}
