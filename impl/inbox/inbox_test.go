package inbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
)

func TestMain(m *testing.M) { sqltest.Main(m) }

var must = sqltest.Must

const counter = `CREATE TABLE counter (n INTEGER NOT NULL); INSERT INTO counter VALUES (0);`

func setUp(t testing.TB, db *sql.DB, options inbox.Options) *inbox.Inbox {
	in := inbox.New(db, options)
	must(t, in.Migrate(t.Context()))
	sqltest.Exec(t, db, counter)
	return in
}

func count(ctx context.Context, tx *sql.Tx, _ model.Message) error {
	_, err := tx.ExecContext(ctx, `UPDATE counter SET n = n + 1`)
	return err
}

func applied(t testing.TB, db *sql.DB, want int) {
	t.Helper()
	if got := sqltest.Count(t, db, `SELECT n FROM counter`); got != want {
		t.Fatalf("applied %d times, want %d", got, want)
	}
}

func TestOncePerIDAndSubscription(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sql.DB, _ string) {
		in := setUp(t, db, inbox.Options{})
		var long strings.Builder
		for i := range 3000 {
			fmt.Fprint(&long, i*i) // too long for an index, even compressed
		}
		const hashOfNUL = "sha256:6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d"
		ids := []string{"1", "01", "\x00", hashOfNUL, "\xff", "\xfe", long.String(), long.String() + "x"}
		var deliveries errgroup.Group
		for _, subscription := range []string{"a", "b", "a", "b"} {
			deliveries.Go(func() (err error) {
				for _, id := range ids {
					err = errors.Join(err, in.Handler(subscription, count)(t.Context(), model.Message{ID: id}))
				}
				return err
			})
		}
		must(t, deliveries.Wait())
		applied(t, db, 2*len(ids))
		if err := in.Handler("a", count)(t.Context(), model.Message{}); err == nil {
			t.Error("a message without an id was accepted")
		}
	})
}

func TestFailedAttemptLeavesNothing(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sql.DB, _ string) {
		in, m, failure := setUp(t, db, inbox.Options{}), model.Message{ID: "1"}, errors.New("no")
		attempt := func(end func() error) (err error) {
			defer func() {
				if recover() != nil {
					err = failure
				}
			}()
			return in.Handler("a", func(ctx context.Context, tx *sql.Tx, m model.Message) error {
				must(t, count(ctx, tx, m))
				return end()
			})(t.Context(), m)
		}
		for _, end := range []func() error{func() error { return failure }, func() error { panic("no") }} {
			if err := attempt(end); !errors.Is(err, failure) {
				t.Fatalf("got %v", err)
			}
			applied(t, db, 0)
		}
		must(t, attempt(func() error { return nil }))
		applied(t, db, 1)
	})
}

func TestRetention(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sql.DB, _ string) {
		in := setUp(t, db, inbox.Options{Retention: time.Hour})
		sqltest.Exec(t, db, `WITH RECURSIVE old (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM old WHERE n < 2100)
			INSERT INTO ackward_inbox SELECT 'a', CAST(n AS TEXT), n FROM old UNION ALL SELECT 'b', '1', 1`)
		if n, err := inbox.New(db, inbox.Options{}).Prune(t.Context(), "a"); n != 0 || err != nil {
			t.Fatalf("pruned %d with no retention set: %v", n, err)
		}
		handle := in.Handler("a", count)
		must(t, handle(t.Context(), model.Message{ID: "new"}))
		if n, err := in.Prune(t.Context(), "a"); n != 2100-1024 || err != nil {
			t.Fatalf("pruned %d, want what the handler left: %v", n, err)
		}
		must(t, handle(t.Context(), model.Message{ID: "new"}))
		must(t, in.Handler("b", count)(t.Context(), model.Message{ID: "1"}))
		applied(t, db, 1)
	})
}

// BenchmarkHandler applies new messages one at a time, each in a synced commit.
func BenchmarkHandler(b *testing.B) {
	for _, driver := range sqltest.Drivers {
		for _, name := range []string{"inbox", "bare-sql", "effect-alone"} {
			b.Run(driver+"/"+name, func(b *testing.B) {
				db := sqltest.Open(b, driver)
				handle := setUp(b, db, inbox.Options{}).Handler("a", count)
				if name != "inbox" {
					sqltest.Exec(b, db, `CREATE TABLE seen (id TEXT PRIMARY KEY)`)
					handle = func(ctx context.Context, m model.Message) error {
						tx, err := db.BeginTx(ctx, nil)
						must(b, err)
						if name == "bare-sql" {
							_, err = tx.ExecContext(ctx, `INSERT INTO seen VALUES ($1) ON CONFLICT DO NOTHING`, m.ID)
						}
						return errors.Join(err, count(ctx, tx, m), tx.Commit())
					}
				}
				for i := 0; b.Loop(); i++ {
					must(b, handle(b.Context(), model.Message{ID: fmt.Sprint("evt-", i)}))
				}
				applied(b, db, b.N)
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
			})
		}
	}
}
