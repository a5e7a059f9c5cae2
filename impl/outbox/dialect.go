package outbox

import (
	"fmt"
	"strconv"

	"github.com/ackward-dev/ackward/impl/internal/schema"
)

// A Dialect is a kind of database.
type Dialect uint8

// The databases that the outbox works on.
const (
	SQLite Dialect = iota + 1
	Postgres
)

// Schema returns the script with which [Outbox.Migrate] creates the tables, for
// a migration tool. It does not upgrade tables that exist.
func (d Dialect) Schema() string { return d.sql().schema.String() }

// Upgrade returns the script with which [Outbox.Migrate] takes tables of version
// 1 to version 2, for a migration tool. Until it has run, the outbox refuses
// headers and delays and does all the rest.
func (d Dialect) Upgrade() string { return d.sql().schema.UpgradeScript() }

// dialectSQL is all that differs between the databases.
type dialectSQL struct {
	schema schema.Schema
	// fresh and due are what stands after FROM for freshRows and dueRows.
	fresh, due func(limit string) string
	// remove deletes the rows whose numbers are in the list $1.
	remove string
	// lockLanes locks each lane in the list $1 until the transaction ends. It
	// is empty where writers never overlap.
	lockLanes string
	brackets  string
}

// freshRows are those that have not failed and wait for none that has. There is
// no cursor to skip a late commit: whatever is in the table is unsent.
const freshRows = `SELECT * FROM ackward_outbox o WHERE attempts = 0 AND NOT EXISTS
	(SELECT 1 FROM ackward_outbox f WHERE f.attempts > 0 AND f.lane = o.lane) ORDER BY seq LIMIT `

// dueRows have failed or were added for later, and their time has come by $1. A
// retry after $2 was written by a wrong clock, and counts as past. Each kind has
// its own limit, so that neither holds up the other.
func dueRows(failedLimit, delayedLimit string) string {
	return `SELECT * FROM (SELECT * FROM ackward_outbox WHERE attempts > 0 AND (retry_at <= $1 OR retry_at > $2)
		ORDER BY retry_at LIMIT ` + failedLimit + `) AS failed
	UNION ALL SELECT * FROM (SELECT * FROM ackward_outbox WHERE attempts < 0 AND retry_at <= $1
		ORDER BY retry_at LIMIT ` + delayedLimit + `) AS delayed`
}

func (d Dialect) sql() dialectSQL {
	switch d {
	case SQLite:
		return dialectSQL{
			// Without AUTOINCREMENT a number is used again once its row is gone, and
			// a relay that wakes from a pause deletes a message that it never sent.
			schema: tables("INTEGER PRIMARY KEY AUTOINCREMENT", "BLOB", []string{`DROP TABLE ackward_outbox_turn`}),
			fresh:  func(limit string) string { return "(" + freshRows + limit + ")" },
			due: func(limit string) string {
				// Version 1 has no delayed rows, and no index to tell so.
				return "(" + dueRows(limit, limit+` * EXISTS (SELECT 1 FROM ackward_versions WHERE name = 'outbox' AND version > 1)`) + ")"
			},
			remove:   `DELETE FROM ackward_outbox WHERE seq IN (SELECT value FROM json_each($1))`,
			brackets: "[]",
		}
	case Postgres:
		return dialectSQL{
			schema: tables("BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "BYTEA",
				[]string{ // in place, which keeps the table's grants
					`LOCK TABLE ackward_outbox_turn`,
					`UPDATE ackward_outbox_turn SET since = -abs(since)`,
					`ALTER TABLE ackward_outbox_turn ADD ` + newRelaysOnly,
				},
				indexed("fresh(BIGINT) RETURNS SETOF ackward_outbox", freshRows+"$1"),
				indexed("due(BIGINT, BIGINT, BIGINT) RETURNS SETOF ackward_outbox", dueRows("$3", "$3")),
				indexed("remove(BIGINT[]) RETURNS VOID", `DELETE FROM ackward_outbox WHERE seq = ANY ($1)`)),
			fresh:     func(limit string) string { return "ackward_outbox_fresh(" + limit + ")" },
			due:       func(limit string) string { return "ackward_outbox_due($1, $2, " + limit + ")" },
			remove:    `SELECT ackward_outbox_remove($1::text::bigint[])`,
			lockLanes: `SELECT pg_advisory_xact_lock(lane) FROM unnest($1::text::bigint[]) AS lane`,
			brackets:  "{}",
		}
	}
	panic("outbox: the dialect must be outbox.SQLite or outbox.Postgres")
}

// indexed wraps a statement in a function that keeps PostgreSQL to the indexes.
// The table is nearly always empty, so its statistics and a connection's cached
// plans favour a full scan, which is repeated for each batch once a backlog comes.
func indexed(signature, statement string) string {
	return fmt.Sprintf(`CREATE OR REPLACE FUNCTION ackward_outbox_%s LANGUAGE sql
	SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
	AS $$ %s $$`, signature, statement)
}

// list writes numbers as one text argument, which every driver can pass, and
// which keeps the statement the same whatever their count.
func (d dialectSQL) list(numbers []int64) string {
	text := []byte{d.brackets[0]}
	for i, n := range numbers {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, n, 10)
	}
	return string(append(text, d.brackets[1]))
}

const newRelaysOnly = `CONSTRAINT relay_knows_version_2 CHECK (since <= 0)`

// tables describes the tables. Times are Unix nanoseconds.
//
// A lane is a hash of topic and key, and NULL for a message that has no place in
// an order. A row with attempts above 0 has failed, and the rest of its lane
// waits for it. One with -1 was added for the time in retry_at. Headers are
// written as the query of a URL is, which keeps any bytes.
//
// The one row of ackward_outbox_turn says since when a relay has been at work,
// negated, or 0. A relay that knows only version 1 would drop headers. It writes
// the time as it is, so the constraint keeps it from taking a turn.
func tables(serial, bytes string, upgradeTurn []string, functions ...string) schema.Schema {
	upgrade := append([]string{`ALTER TABLE ackward_outbox ADD COLUMN headers TEXT`}, upgradeTurn...)
	return schema.Schema{Name: "outbox", Version: 2, Upgrade: upgrade, Statements: append([]string{
		`CREATE TABLE IF NOT EXISTS ackward_outbox (
	seq        ` + serial + `,
	id         TEXT NOT NULL,
	topic      TEXT NOT NULL,
	key        TEXT NOT NULL,
	payload    ` + bytes + `,
	lane       BIGINT,
	attempts   INTEGER NOT NULL DEFAULT 0,
	retry_at   BIGINT,
	last_error TEXT,
	headers    TEXT
)`,
		`CREATE INDEX IF NOT EXISTS ackward_outbox_blocked ON ackward_outbox (lane) WHERE attempts > 0`,
		`CREATE INDEX IF NOT EXISTS ackward_outbox_retries ON ackward_outbox (retry_at) WHERE attempts > 0`,
		`CREATE INDEX IF NOT EXISTS ackward_outbox_untried ON ackward_outbox (seq) WHERE attempts = 0`,
		`CREATE INDEX IF NOT EXISTS ackward_outbox_delayed ON ackward_outbox (retry_at) WHERE attempts < 0`,
		`CREATE TABLE IF NOT EXISTS ackward_outbox_turn (one INTEGER PRIMARY KEY, since BIGINT NOT NULL, ` + newRelaysOnly + `)`,
		`INSERT INTO ackward_outbox_turn (one, since) VALUES (1, 0) ON CONFLICT DO NOTHING`,
	}, functions...)}
}

// values returns a VALUES clause for so many arguments, in rows of width.
func values(args, width int) string {
	text := []byte("VALUES (")
	for i := range args {
		switch {
		case i%width > 0:
			text = append(text, ", "...)
		case i > 0:
			text = append(text, "), ("...)
		}
		text = strconv.AppendInt(append(text, '$'), int64(i+1), 10)
	}
	return string(append(text, ')'))
}
