package outbox

import (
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

// Schema returns the script that [Outbox.Migrate] runs, for a migration tool.
func (d Dialect) Schema() string { return d.sql().schema().String() }

// dialectSQL is all that differs between the databases.
type dialectSQL struct {
	serial, bytes string
	// inList tests a number for membership of $1, which is written by list.
	inList      string
	open, close byte
	// lockLanes takes a lock on each lane in $1 until the transaction ends. It
	// is empty where writers never overlap.
	lockLanes string
}

func (d Dialect) sql() dialectSQL {
	switch d {
	case SQLite:
		// Without AUTOINCREMENT a number is used again once its row is gone, and
		// a relay that wakes from a pause deletes a message that it never sent.
		return dialectSQL{
			serial: "INTEGER PRIMARY KEY AUTOINCREMENT", bytes: "BLOB",
			inList: "IN (SELECT value FROM json_each($1))", open: '[', close: ']',
		}
	case Postgres:
		return dialectSQL{
			serial: "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", bytes: "BYTEA",
			inList: "= ANY ($1::text::bigint[])", open: '{', close: '}',
			lockLanes: "SELECT pg_advisory_xact_lock(lane) FROM unnest($1::text::bigint[]) AS lane",
		}
	}
	panic("outbox: the dialect must be outbox.SQLite or outbox.Postgres")
}

// list writes numbers as one text argument, which every driver can pass, and
// which keeps the statement the same whatever their count.
func (d dialectSQL) list(numbers []int64) string {
	text := []byte{d.open}
	for i, n := range numbers {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, n, 10)
	}
	return string(append(text, d.close))
}

// schema describes the tables. Times are Unix nanoseconds.
//
// A lane is a hash of topic and key, and NULL without a key. A row with
// attempts has failed, and the rest of its lane waits for it. The one row of
// ackward_outbox_turn says since when a relay has been at work, or 0.
func (d dialectSQL) schema() schema.Schema {
	return schema.Schema{Name: "outbox", Version: 1, Statements: []string{
		`CREATE TABLE IF NOT EXISTS ackward_outbox (
	seq        ` + d.serial + `,
	id         TEXT NOT NULL,
	topic      TEXT NOT NULL,
	key        TEXT NOT NULL,
	payload    ` + d.bytes + `,
	lane       BIGINT,
	attempts   INTEGER NOT NULL DEFAULT 0,
	retry_at   BIGINT,
	last_error TEXT
)`,
		`CREATE INDEX IF NOT EXISTS ackward_outbox_blocked ON ackward_outbox (lane) WHERE attempts > 0`,
		`CREATE INDEX IF NOT EXISTS ackward_outbox_retries ON ackward_outbox (retry_at) WHERE attempts > 0`,
		`CREATE TABLE IF NOT EXISTS ackward_outbox_turn (one INTEGER PRIMARY KEY, since BIGINT NOT NULL)`,
		`INSERT INTO ackward_outbox_turn (one, since) VALUES (1, 0) ON CONFLICT DO NOTHING`,
	}}
}
