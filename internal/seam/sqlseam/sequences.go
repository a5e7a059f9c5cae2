package sqlseam

import (
	"fmt"
	"math"
	"slices"
)

// sequenceGap is the size of the range that a shifted sequence gets.
const sequenceGap = 1_000_000

// A sequence is a counter of the database's.
type sequence struct {
	name string
	// used is a query for the numbers that it has given and that its column holds.
	used string
	most int64
}

// farStarts returns, by name, where each sequence is to go on: above its own
// numbers, in a range that holds none of any other. One without room is left out.
func farStarts(w *wire, all []sequence) (map[string]int64, error) {
	taken, tops := map[int64]bool{}, make([]int64, len(all))
	for i, s := range all {
		ranges, err := w.query(fmt.Sprintf("WITH used (n) AS (%s) SELECT DISTINCT CAST(n / %d AS bigint) FROM used WHERE n > 0", s.used, sequenceGap))
		if err != nil {
			return nil, err
		}
		for _, row := range ranges.Values {
			n, _ := row[0].(int64)
			taken[n], tops[i] = true, max(tops[i], n)
		}
	}
	starts := map[string]int64{}
	for i, s := range all {
		n := tops[i] + 1
		for taken[n] {
			n++
		}
		if n < s.most/sequenceGap {
			taken[n], starts[s.name] = true, n*sequenceGap
		}
	}
	return starts, nil
}

// shift makes every INTEGER PRIMARY KEY an AUTOINCREMENT until the next reset,
// since a plain one follows the largest row and cannot be moved.
func (e *sqlite) shift() error {
	// A key that has an index is not the rowid.
	keys, err := e.wire.query(`SELECT m.name, c.name, m.sql FROM sqlite_master m, pragma_table_info(m.name) c
		WHERE m.type = 'table' AND m.rootpage > 0 AND c.pk > 0 AND NOT EXISTS (SELECT 1 FROM pragma_index_list(m.name) WHERE origin = 'pk')
		AND m.name IN (SELECT name FROM pragma_table_list WHERE type = 'table') ORDER BY m.name`)
	if err != nil || len(keys.Values) == 0 {
		return err
	}
	var all []sequence
	var edits string
	for _, key := range keys.Values {
		table, definition := textOf(key[0]), tokenize(textOf(key[2]))
		used := fmt.Sprintf("SELECT %s FROM %s UNION ALL SELECT seq FROM sqlite_sequence WHERE name = %s", quote(textOf(key[1])), quote(table), literal(table))
		if all = append(all, sequence{table, used, math.MaxInt64}); definition.addAutoincrement() {
			edits += editOf("table", table, definition)
		}
	}
	// This has SQLite create sqlite_sequence.
	if err := e.wire.run("CREATE TABLE ackward_shift (id INTEGER PRIMARY KEY AUTOINCREMENT); DROP TABLE ackward_shift"); err != nil {
		return err
	}
	starts, err := farStarts(e.wire, all)
	for table, start := range starts {
		edits += fmt.Sprintf("DELETE FROM sqlite_sequence WHERE name = %s; INSERT INTO sqlite_sequence VALUES (%[1]s, %d);", literal(table), start)
	}
	if err != nil {
		return err
	}
	return e.edit(edits)
}

// addAutoincrement adds the word to the definition of a table, unless it is there.
func (ts tokens) addAutoincrement() bool {
	at := slices.IndexFunc(ts, func(t token) bool { return t.word == "primary" })
	if at < 0 || slices.ContainsFunc(ts, func(t token) bool { return t.word == "autoincrement" }) {
		return false
	}
	if at += 2; ts.are(at, "(") { // PRIMARY KEY (id)
		_, at = ts.list(at)
	} else {
		if ts.are(at, "asc") {
			at++
		}
		if ts.are(at, "on", "conflict") {
			at += 3
		}
	}
	ts[at-1].text += " AUTOINCREMENT "
	return true
}

func (e *postgres) shift() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	// The column of a sequence is any whole number whose default or identity draws on it.
	found, err := e.admin.query(`SELECT s.seqrelid::regclass::text, s.seqmax, format('SELECT last_value FROM %s', s.seqrelid::regclass) || coalesce((
			SELECT string_agg(format(' UNION ALL SELECT %I FROM %s', attname, attrelid::regclass), '') FROM pg_attribute
			WHERE atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) AND (attrelid, attnum) IN (
				SELECT refobjid, refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = s.seqrelid AND deptype = 'i'
				UNION SELECT adrelid, adnum FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid AND refobjid = s.seqrelid)), '')
		FROM pg_sequence s WHERE s.seqrelid <> 'ackward.clock'::regclass
		AND (SELECT relpersistence FROM pg_class WHERE oid = s.seqrelid) <> 't' ORDER BY 1`)
	if err != nil {
		return err
	}
	var all []sequence
	for _, row := range found.Values {
		most, _ := row[1].(int64)
		all = append(all, sequence{textOf(row[0]), textOf(row[2]), most})
	}
	starts, err := farStarts(e.admin, all)
	if err != nil {
		return err
	}
	for name, start := range starts {
		if _, err := e.admin.exec("SELECT setval($1::text::regclass, $2)", name, start); err != nil {
			return err
		}
	}
	return nil
}
