package sqlseam

import (
	"fmt"
	"slices"
	"strings"
)

// A seed is the content of a PostgreSQL database, kept in a schema beside it.
// Copying rows back is a hundred times faster than copying a database.
type seed struct {
	tables []string
	// restore is the script that puts rows and sequences back.
	restore string
	// stamped says that it gives the run's time to what read the clock as the schema ran.
	stamped bool
}

const ownRelations = `FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE n.nspname NOT IN ('ackward', 'information_schema') AND n.nspname NOT LIKE 'pg\_%'`

func listTables(w *wire) ([]string, error) {
	return w.strings("SELECT c.oid::regclass::text " + ownRelations + " AND c.relkind = 'r' ORDER BY 1")
}

// saveSeed saves what has been made since began, by the server's clock.
func saveSeed(w *wire, began string) (s seed, err error) {
	if s.tables, err = listTables(w); err != nil {
		return s, err
	}
	var deletes, inserts []string
	for i, table := range s.tables {
		deletes = append(deletes, fmt.Sprintf("t%d AS (DELETE FROM ONLY %s)", i, table))
		columns, err := w.strings("SELECT quote_ident(attname) FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum", table)
		if err != nil {
			return s, err
		}
		list := strings.Join(columns, ", ")
		saved, err := w.exec(fmt.Sprintf("CREATE TABLE ackward.seed%d AS SELECT %s FROM ONLY %s", i, list, table))
		if err != nil {
			return s, err
		}
		if n, err := saved.RowsAffected(); n > 0 || err != nil {
			values, err := s.restamp(w, fmt.Sprint("ackward.seed", i), began)
			if err != nil {
				return s, err
			}
			inserts = append(inserts, fmt.Sprintf("t%d AS (INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM ackward.seed%[1]d)", i, table, list, values))
		}
	}
	triggers, err := w.strings("SELECT DISTINCT tgrelid::regclass::text FROM pg_trigger WHERE NOT tgisinternal AND tgenabled = 'O'")
	if err != nil {
		return s, err
	}
	// Foreign keys are checked when a statement ends, so within one the order is free.
	for _, parts := range [][]string{deletes, inserts} {
		if len(parts) > 0 {
			s.restore += "WITH " + strings.Join(parts, ", ") + " SELECT; "
		}
	}
	for _, table := range triggers {
		s.restore = fmt.Sprintf("ALTER TABLE %s DISABLE TRIGGER USER; %s SET CONSTRAINTS ALL IMMEDIATE; ALTER TABLE %[1]s ENABLE TRIGGER USER; ", table, s.restore)
	}
	sequences, err := w.strings(`SELECT format('SELECT setval(%L, %s, %L); ', format('%I.%I', schemaname, sequencename), coalesce(last_value, start_value), last_value IS NOT NULL)
		FROM pg_sequences WHERE schemaname <> 'ackward'`)
	s.restore += strings.Join(sequences, "") + "SELECT"
	return s, err
}

// restamp returns the columns of a saved table, with the run's time in place of
// those between began and now. Real times would differ from one database to the next.
func (s *seed) restamp(w *wire, table, began string) (string, error) {
	columns, err := w.strings(`SELECT CASE WHEN atttypid IN ('timestamp'::regtype, 'timestamptz'::regtype)
		THEN format('CASE WHEN %I BETWEEN %L::timestamptz::%s AND %4$L::timestamptz::%3$s THEN ackward.now()::%3$s ELSE %1$I END', attname, $2::text, format_type(atttypid, atttypmod), now())
		ELSE quote_ident(attname) END FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 ORDER BY attnum`, table, began)
	list := strings.Join(columns, ", ")
	s.stamped = s.stamped || strings.Contains(list, "ackward.now()")
	return list, err
}

// dropNewTables removes what a service that migrates as it starts has created.
func (s seed) dropNewTables(w *wire) error {
	tables, err := listTables(w)
	tables = slices.DeleteFunc(tables, func(table string) bool { return slices.Contains(s.tables, table) })
	if err != nil || len(tables) == 0 {
		return err
	}
	return w.run("DROP TABLE " + strings.Join(tables, ", ") + " CASCADE")
}

// vacuum clears away the rows of past runs, which slow every scan.
func (s seed) vacuum(w *wire) error {
	if len(s.tables) == 0 {
		return nil
	}
	return w.run("VACUUM " + strings.Join(s.tables, ", "))
}
