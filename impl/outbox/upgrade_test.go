package outbox_test

import (
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/internal/sqltest"
)

// version1 returns an outbox on tables of version 1 that hold unsent messages.
func version1(t *testing.T, db *sql.DB, driver string) fixture {
	dump, err := os.ReadFile("testdata/version1-" + driver + ".sql")
	must(t, err)
	sqltest.Exec(t, db, string(dump))
	f := fixture{outbox.New(db, dialects[driver], outbox.Options{Lease: time.Hour, Logger: slog.New(slog.DiscardHandler)}), t, db}
	f.retryNow()
	return f
}

func TestUpgrade(t *testing.T) {
	for name, upgrade := range map[string]func(fixture, outbox.Dialect){
		"by several starts at once": func(f fixture, _ outbox.Dialect) {
			var starts errgroup.Group
			for range 4 {
				starts.Go(func() error { return f.Migrate(f.t.Context()) })
			}
			must(f.t, starts.Wait())
		},
		"by a migration tool": func(f fixture, d outbox.Dialect) {
			sqltest.Exec(f.t, f.db, d.Upgrade())
			must(f.t, f.Migrate(f.t.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			sqltest.Each(t, func(t *testing.T, db *sql.DB, driver string) {
				f := version1(t, db, driver)
				f.failed("b1")
				upgrade(f, dialects[driver])
				f.failed("b1")

				// This is the claim of a relay that knows only version 1.
				_, err := db.Exec(`UPDATE ackward_outbox_turn SET since = $1 WHERE since NOT BETWEEN $2 AND $3`, 20, 10, 30)
				if !strings.Contains(fmt.Sprint(err), "relay_knows_version_2") {
					t.Errorf("a relay that would drop headers got %v", err)
				}

				must(t, f.begin(traced("b4")...).Commit())
				var r recorder
				f.flush(&r, "b1 b2 a2 b3 c1 b4")
				if string(r.got[1].Payload) != "\x00\xffb2" || r.got[1].Headers != nil || r.got[5].Headers["trace"] != "b4" {
					t.Errorf("published %q", r.got)
				}
			})
		})
	}
}

func TestVersion1WorksWithoutAnUpgrade(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sql.DB, driver string) {
		f := version1(t, db, driver)
		var r recorder
		f.commit("b4")
		f.flush(&r, "b1 b2 a2 b3 c1 b4")

		sqltest.Exec(t, db, dialects[driver].Schema()) // as a program does that runs it at every start
		f.commit("a3")
		f.flush(&r, "b1 b2 a2 b3 c1 b4 a3")

		for delay, msgs := range map[time.Duration]string{0: "a4", time.Hour: ""} {
			tx := f.begin()
			err := f.AddAfter(t.Context(), tx, delay, append(named("d1"), traced(msgs)...)...)
			if must(t, tx.Rollback()); !strings.Contains(fmt.Sprint(err), "Dialect.Upgrade") {
				t.Errorf("got %v, want the step to take", err)
			}
		}

		// The relay is not restarted, and its connections have the old statements.
		sqltest.Exec(t, db, dialects[driver].Upgrade())
		must(t, f.begin(traced("a4")...).Commit())
		f.flush(&r, "b1 b2 a2 b3 c1 b4 a3 a4")
		if last := r.got[len(r.got)-1]; last.Headers["trace"] != "a4" {
			t.Errorf("published %q", last)
		}
	})
}

func TestMigrateWithoutTheRightToUpgrade(t *testing.T) {
	db := sqltest.Open(t, "pgx")
	db.SetMaxOpenConns(1) // so that the role stays
	f := version1(t, db, "pgx")
	var schema string
	must(t, db.QueryRow(`SELECT current_schema()`).Scan(&schema))
	sqltest.Exec(t, db, strings.ReplaceAll(`CREATE ROLE app_@; GRANT USAGE ON SCHEMA @ TO app_@;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA @ TO app_@; SET ROLE app_@`, "@", schema))
	must(t, f.Migrate(t.Context()))
	f.flush(&recorder{}, "b1 b2 a2 b3 c1")
	if v := sqltest.Count(t, db, `SELECT version FROM ackward_versions`); v != 1 {
		t.Errorf("the tables claim version %d", v)
	}
}
