package sqlseam

import (
	"testing"
	"time"
)

func TestStatementsAreTold(t *testing.T) {
	for sql, want := range map[string]kind{
		"select * from t for update skip locked":                 reads,
		"SELECT 'update; delete'":                                reads,
		"WITH x AS (SELECT 1 FOR NO KEY UPDATE) SELECT 1":        reads,
		"ROLLBACK TO SAVEPOINT sp1":                              reads,
		"-- name: Pay :exec\n-- don't\nUPDATE t SET s = 'x';":    writes,
		"/* it's */ with d as (delete from t) select 1":          writes,
		"BEGIN; UPDATE t SET n = 1; COMMIT":                      writes,
		"begin isolation level serializable":                     begins,
		"COMMIT;":                                                commits,
		"rollback":                                               rollsBack,
		"CREATE TRIGGER x AFTER INSERT ON t BEGIN SELECT 1; END": alters,
	} {
		if got := parse(sql).kind; got != want {
			t.Errorf("%q is of kind %d, not %d", sql, got, want)
		}
	}
}

func TestSQLiteReadsTheRunsClock(t *testing.T) {
	const now = "'2027-03-04 05:06:07.000'"
	for sql, want := range map[string]string{
		"SELECT CURRENT_TIMESTAMP, unixepoch()":    "SELECT (datetime(" + now + ")), unixepoch(" + now + ")",
		"SELECT datetime('now', '+5 seconds')":     "SELECT datetime(" + now + ", '+5 seconds')",
		"SELECT strftime('%Y', 'NOW')":             "SELECT strftime('%Y', " + now + ")",
		"SELECT unixepoch('subsec')":               "SELECT unixepoch(" + now + ", 'subsec')",
		"SELECT 'now', 'current_date', date(made)": "SELECT 'now', 'current_date', date(made)",
	} {
		var e sqlite
		s := parse(sql)
		if err := e.adapt(s); err != nil {
			t.Fatal(err)
		}
		if got, _ := e.prepare(s, time.Date(2027, 3, 4, 5, 6, 7, 0, time.UTC)); got != want {
			t.Errorf("%s became %s", sql, got)
		}
	}
}

func TestPostgresReadsTheRunsClock(t *testing.T) {
	got := followClock("-- don't\nSELECT NOW(), current_timestamp(3), 'now()', know()")
	if want := "-- don't\nSELECT ackward.now(), ackward.now(), 'now()', know()"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestOnlyTheDatabaseOfAURLChanges(t *testing.T) {
	got, _, err := relocate("postgres://ada:pw@db:5432/shop?dbname=shop&options=-c%20x%3D1", "ackward_1")
	if want := "postgres://ada:pw@db:5432/ackward_1?options=-c%20x%3D1"; got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}
