package outbox_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
)

func TestOnlyCommittedMessagesGoOut(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		must(t, f.begin(named("a0")...).Rollback())
		f.commit("a1 b1 a2")
		f.pending(3)
		var r recorder
		f.flush(&r, "a1 b1 a2")
		f.flush(&r, "a1 b1 a2")
		f.pending(0)
		if r.calls != 1 {
			t.Errorf("%d publishes, want one batch", r.calls)
		}
	})
}

func TestMessagesArriveAsAdded(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		msgs := []model.Message{
			{ID: "'); DROP TABLE x; --", Topic: "zoë", Key: strings.Repeat("k$1", 5000), Payload: []byte{0, 255, '\''}},
			{ID: "007", Topic: "1e3"},
			{ID: "h", Topic: "t", Headers: map[string]string{"a=b&c;": "%zz +", "A": "", "\x00\xff": "zoë\x00\xff"}},
		}
		for i := range 100 {
			msgs = append(msgs, model.Message{ID: fmt.Sprint(i), Topic: "t", Key: fmt.Sprint(i % 7), Payload: []byte{byte(i)}})
		}
		must(t, f.begin(msgs...).Commit())
		var r recorder
		if n, err := f.Flush(t.Context(), &r); n != len(msgs) || err != nil {
			t.Fatalf("sent %d of %d: %v", n, len(msgs), err)
		}
		for i, got := range r.got {
			if want := msgs[i]; got.ID != want.ID || got.Topic != want.Topic || got.Key != want.Key ||
				!bytes.Equal(got.Payload, want.Payload) || !maps.Equal(got.Headers, want.Headers) {
				t.Errorf("message %d is %.40q, want %.40q", i, got, want)
			}
		}
	})
}

func TestLargePayloadsGoInSmallBatches(t *testing.T) {
	f := setUp(t, sqltest.Open(t, "pgx"), "pgx", outbox.Options{})
	msgs := named("a1 a2 a3")
	for i := range msgs {
		msgs[i].Payload = make([]byte, 4<<20)
	}
	must(t, f.begin(msgs...).Commit())
	var r recorder
	if f.flush(&r, "a1 a2 a3"); r.calls != 2 {
		t.Errorf("%d publishes, want 2", r.calls)
	}
}

func TestAddRefusesBadMessages(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		tx := f.begin()
		for want, bad := range map[string]model.Message{
			"id is empty":    {Topic: "t"},
			"topic is empty": {ID: "1"},
			"UTF-8":          {ID: "\xff", Topic: "t"},
			"reserved":       {ID: "1", Topic: "t", Headers: map[string]string{"Ackward-Id": ""}},
			"NUL":            {ID: "1", Topic: "t", Key: "\x00"},
		} {
			if err := f.Add(t.Context(), tx, append(named("a1"), bad)...); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error about %q", err, want)
			}
		}
		must(t, tx.Commit())
		f.pending(0)
	})
}

func TestMigrate(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sql.DB, driver string) {
		box := outbox.New(db, dialects[driver], outbox.Options{})
		var starts errgroup.Group
		for range 4 {
			starts.Go(func() error { return box.Migrate(t.Context()) })
		}
		must(t, starts.Wait())
		sqltest.Exec(t, db, dialects[driver].Schema())
		sqltest.Exec(t, db, `UPDATE ackward_versions SET version = 3`)
		if err := box.Migrate(t.Context()); err == nil || !strings.Contains(err.Error(), "version 3") {
			t.Errorf("got %v, want a refusal of version 3", err)
		}
	})
}

func TestLateCommitIsNotSkipped(t *testing.T) {
	f := setUp(t, sqltest.Open(t, "pgx"), "pgx", outbox.Options{})
	late := f.begin(named("a1")...)
	f.commit("b1")
	// It commits between the relay's read and its delete.
	r := recorder{answer: func([]model.Message) error { _ = late.Commit(); return nil }}
	f.flush(&r, "b1 a1")
}

func TestOverlappingTransactionsOnOneKeyTakeTurns(t *testing.T) {
	f := setUp(t, sqltest.Open(t, "pgx"), "pgx", outbox.Options{})
	first, second := f.begin(named("a1")...), f.begin()
	var g errgroup.Group
	g.Go(func() error { return f.Add(t.Context(), second, named("a3")...) })
	eventually(t, func() bool {
		return sqltest.Count(t, f.db, `SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted`) > 0
	})
	must(t, f.Add(t.Context(), first, named("a2")...))
	must(t, first.Commit())
	must(t, g.Wait())
	must(t, second.Commit())
	f.flush(&recorder{}, "a1 a2 a3")
}

func TestEveryQueryModeOfPgx(t *testing.T) {
	for _, mode := range []string{"cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			var schema string
			must(t, sqltest.Open(t, "pgx").QueryRow(`SELECT current_schema()`).Scan(&schema))
			db, err := sql.Open("pgx", sqltest.PostgresURL(t)+"&search_path="+schema+"&default_query_exec_mode="+mode)
			must(t, err)
			defer db.Close()
			f := setUp(t, db, "pgx", outbox.Options{})
			f.commitAfter(time.Nanosecond, "a1")
			f.commit("b1 c1")
			f.flush(&recorder{answer: failing(errLarge, func(m model.Message) bool { return m.ID == "b1" })}, "a1 c1")
			f.failed("b1")
		})
	}
}
