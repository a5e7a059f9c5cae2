package sqlseam_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
	"github.com/ackward-dev/ackward/internal/sqltest"
)

func TestEverySpellingReadsTheRunsClock(t *testing.T) {
	const now, today = "2024-01-10 05:06:07", "2024-01-10"
	spellings := map[string]map[string]string{
		"sqlite": {
			"CURRENT_TIMESTAMP, current_date, current_time":                     now + "," + today + ",05:06:07",
			"datetime(), date( ), TIME(), unixepoch()":                          now + "," + today + ",05:06:07,1704863167",
			"datetime ( 'NOW', '+5 seconds')":                                   "2024-01-10 05:06:12",
			"time('subsec'), time('subsecond'), julianday() = julianday('now')": "05:06:07.000,05:06:07.000,1",
			"strftime('%Y'), strftime('%' || lower('D'),\n'now')":               "2024,10",
			"timediff('2024-01-11 05:06:07', 'now'), timediff('now', date())":   "+0000-00-01 00:00:00.000,+0000-00-00 05:06:07.000",
			"date(coalesce(NULL, 'now')), date(datetime('now'), '+1 day')":      today + ",2024-01-11",
			"date(CASE 'now' WHEN 'now' THEN '2020-02-02' END), date(NULL)":     "2020-02-02,<nil>",
			"'now', 'current_date', /* date() */ strftime('now', 0)":            "now,current_date,now",
			`t.current_time, "current_time" FROM (SELECT 1 AS current_time) t`:  "1,1",
		},
		"pgx": {
			"NOW(), pg_catalog.now(), clock_timestamp(), statement_timestamp()": strings.Repeat(now+",", 3) + now,
			"current_timestamp(3), localtimestamp, current_date::text":          now + "," + now + "," + today,
			"current_time::text, localtime(0)::text, timeofday()":               "05:06:07+00,05:06:07,Wed Jan 10 05:06:07.000000 2024 UTC",
			"'now()', -- don't\n 'current_date'":                                "now(),current_date",
			`t.current_time, "current_time" FROM (SELECT 1 AS current_time) t`:  "1,1",
		},
	}
	each(t, "", func(_ *testing.T, f *fixture, driver string) {
		for list, want := range spellings[driver] {
			f.holds("SELECT "+list, want)
		}
	})
}

var stamped = map[string]string{
	"sqlite": `
		CREATE TABLE jobs (id int PRIMARY KEY, made text DEFAULT CURRENT_TIMESTAMP, touched text);
		CREATE TABLE audit (id int, day text DEFAULT (date('now')));
		CREATE TRIGGER touch AFTER UPDATE OF id ON jobs BEGIN
			UPDATE jobs SET touched = CASE WHEN 1 THEN datetime() END WHERE id = new.id;
			INSERT INTO audit (id) VALUES (new.id);
		END;
		CREATE VIEW today AS SELECT date() AS day;
		INSERT INTO jobs (id) VALUES (1)`,
	"pgx": `
		CREATE TABLE jobs (id int PRIMARY KEY, made timestamp DEFAULT localtimestamp, touched timestamptz);
		CREATE TABLE audit (id int, day text DEFAULT current_date);
		CREATE OR REPLACE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			new.touched = now();
			INSERT INTO audit (id) VALUES (new.id);
			RETURN new;
		END $$;
		CREATE TRIGGER touch BEFORE UPDATE OF id ON jobs FOR EACH ROW EXECUTE FUNCTION touch();
		CREATE OR REPLACE VIEW today AS SELECT current_date::text AS day;
		INSERT INTO jobs (id) VALUES (1)`,
}

func TestTheSchemaReadsTheRunsClock(t *testing.T) {
	for driver, schema := range stamped {
		for name, when := range map[string][2]string{"given": {schema, "SELECT 1"}, "created at the start": {"", schema}} {
			t.Run(driver+" "+name, func(t *testing.T) {
				f := open(t, driver, when[0])
				for _, began := range []time.Time{start, start, start.AddDate(3, 0, 0)} {
					at := func(days int, layout string) string { return began.AddDate(0, 0, days).Format(layout) }
					f.begin(began)
					f.exec(when[1])
					f.run.Time = began.AddDate(0, 0, 1)
					sqltest.Must(t, f.transaction(`INSERT INTO jobs (id) VALUES (9)`).Rollback())
					f.exec(`INSERT INTO jobs (id) VALUES (2)`)
					f.run.Time = began.AddDate(0, 0, 2)
					f.exec(`UPDATE jobs SET id = 3 WHERE id = 2`)
					f.run.Time = began.AddDate(0, 0, 3)
					f.holds("jobs", "1,"+at(0, time.DateTime)+",<nil>", "3,"+at(1, time.DateTime)+","+at(2, time.DateTime))
					f.holds("audit", "3,"+at(2, time.DateOnly))
					f.holds("today", at(3, time.DateOnly))
				}
			})
		}
	}
}

// Each INSERT is rewritten, so each form must do what it does on a plain database.
func TestEveryInsertGetsItsDefaults(t *testing.T) {
	const schema = `CREATE TABLE "T" (id INTEGER PRIMARY KEY, v UNIQUE, "Made at" text DEFAULT (strftime('%Y')))`
	f := open(t, "sqlite", schema)
	plain := sqltest.Open(t, "sqlite")
	sqltest.Exec(t, plain, strings.Replace(schema, "'%Y'", "'%Y', '2024-01-10'", 1))
	const all = `SELECT group_concat(id || quote(v) || quote("made at")) FROM t`
	for statement, args := range map[string][]any{
		`INSERT INTO t DEFAULT VALUES`:                                                                 nil,
		`insert into main."t"(v)values(?),(?)-- two`:                                                   {1, "02"},
		`INSERT INTO t (v, [made AT]) VALUES (3, 'given'), (4, NULL)`:                                  nil,
		`INSERT INTO t VALUES (NULL, 5, 'given')`:                                                      nil,
		`INSERT OR IGNORE INTO t (id, v) VALUES ($2, $1) RETURNING id;`:                                {"x", 50},
		`REPLACE INTO t (v) VALUES (0)`:                                                                nil,
		`INSERT INTO t AS x (v) VALUES (0), (6) ON CONFLICT (v) DO UPDATE SET v = excluded."made at"`:  nil,
		`WITH n (i) AS (VALUES (7), (8)) INSERT INTO t (v) SELECT a.i FROM n a JOIN n b ON a.i = b.i`:  nil,
		`INSERT INTO t (v) WITH n (i) AS (VALUES (9), (10)) SELECT i FROM n ORDER BY i DESC`:           nil,
		`INSERT INTO t (v) VALUES (:v); INSERT INTO t (v) SELECT ');' WHERE 1 ON CONFLICT DO NOTHING;`: {sql.Named("v", 11)},
	} {
		var outcomes [2]string
		for i, db := range []*sql.DB{plain, f.db} {
			sqltest.Exec(t, db, `DELETE FROM t; INSERT INTO t VALUES (1, 0, 'first')`)
			res, err := db.Exec(statement, args...)
			if err != nil {
				t.Fatalf("%s: %v", statement, err)
			}
			id, _ := res.LastInsertId()
			count, _ := res.RowsAffected()
			sqltest.Must(t, db.QueryRow(all).Scan(&outcomes[i]))
			outcomes[i] += fmt.Sprint(" ", id, count)
		}
		if outcomes[0] != outcomes[1] {
			t.Errorf("%s gives %s, not %s", statement, outcomes[1], outcomes[0])
		}
	}
}

func TestAMigrationsDefaultsReadTheRunsClock(t *testing.T) {
	r, err := sqlseam.Open(sqlseam.Config{Migrate: func(db *sql.DB) error {
		_, err := db.Exec(`CREATE TABLE t (id, day text DEFAULT current_date)`)
		return err
	}})
	sqltest.Must(t, err)
	defer r.Close()
	f := &fixture{Resource: r, t: t}
	f.begin(start)
	f.exec(`INSERT INTO t (id) VALUES (1)`)
	f.holds("t", "1,2024-01-10")
}

func BenchmarkRun(b *testing.B) {
	for name, value := range map[string]string{"plain": "'2024'", "stamped": "CURRENT_TIMESTAMP"} {
		b.Run(name, func(b *testing.B) {
			r, err := sqlseam.Open(sqlseam.Config{Schema: `CREATE TABLE t (id INTEGER PRIMARY KEY, v, made text DEFAULT ` + value + `)`})
			sqltest.Must(b, err)
			defer r.Close()
			for f := (&fixture{Resource: r, t: b}); b.Loop(); f.db.Close() {
				f.begin(start)
				for range 4 {
					f.run.Time = f.run.Time.Add(time.Second)
					f.exec(`INSERT INTO t (v) VALUES (1)`, `UPDATE t SET v = 2`)
				}
			}
		})
	}
}
