package outbox_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
)

func TestMain(m *testing.M) { sqltest.Main(m) }

var (
	must     = sqltest.Must
	dialects = map[string]outbox.Dialect{"sqlite": outbox.SQLite, "pgx": outbox.Postgres}
	errLarge = fmt.Errorf("%w: too large", model.ErrRefused)
)

type fixture struct {
	*outbox.Outbox
	t  testing.TB
	db *sql.DB
}

func setUp(t testing.TB, db *sql.DB, driver string, options outbox.Options) fixture {
	options.Logger = slog.New(slog.DiscardHandler)
	options.Lease = cmp.Or(options.Lease, time.Hour) // a slow machine must not end a turn
	box := outbox.New(db, dialects[driver], options)
	must(t, box.Migrate(t.Context()))
	return fixture{box, t, db}
}

func each(t *testing.T, test func(*testing.T, fixture)) {
	sqltest.Each(t, func(t *testing.T, db *sql.DB, driver string) { test(t, setUp(t, db, driver, outbox.Options{})) })
}

// named makes messages whose key is the first letter of their id.
func named(ids string) (msgs []model.Message) {
	for id := range strings.FieldsSeq(ids) {
		msgs = append(msgs, model.Message{ID: id, Topic: "t", Key: id[:1]})
	}
	return msgs
}

// traced is like named, with each id in a header too.
func traced(ids string) []model.Message {
	msgs := named(ids)
	for i, m := range msgs {
		msgs[i].Headers = map[string]string{"trace": m.ID}
	}
	return msgs
}

// failing answers err to every call that has a bad message.
func failing(err error, bad func(model.Message) bool) func([]model.Message) error {
	return func(msgs []model.Message) error {
		if slices.ContainsFunc(msgs, bad) {
			return err
		}
		return nil
	}
}

func (f fixture) failed(want string) {
	f.t.Helper()
	failures, err := f.Failures(f.t.Context(), 10)
	var ids []string
	for _, failure := range failures {
		ids = append(ids, failure.ID)
	}
	if got := strings.Join(ids, " "); got != want || err != nil {
		f.t.Fatalf("the failures are %q, want %q (error: %v)", got, want, err)
	}
}

func (f fixture) begin(msgs ...model.Message) *sql.Tx {
	f.t.Helper()
	tx, err := f.db.BeginTx(f.t.Context(), nil)
	must(f.t, err)
	must(f.t, f.Add(f.t.Context(), tx, msgs...))
	return tx
}

func (f fixture) commit(ids string) { f.t.Helper(); must(f.t, f.begin(named(ids)...).Commit()) }

// flush flushes into a recorder, which must then hold want.
func (f fixture) flush(r *recorder, want string) {
	f.t.Helper()
	if _, err := f.Flush(f.t.Context(), r); r.String() != want {
		f.t.Fatalf("published %q, want %q (error: %v)", r, want, err)
	}
}

func (f fixture) pending(want int) {
	f.t.Helper()
	if n, err := f.Pending(f.t.Context()); n != want || err != nil {
		f.t.Fatalf("%d pending (error: %v), want %d", n, err, want)
	}
}

func (f fixture) retryNow() {
	sqltest.Exec(f.t, f.db, `UPDATE ackward_outbox SET retry_at = 1 WHERE attempts > 0`)
}

// A recorder keeps the messages that answer does not fail.
type recorder struct {
	answer func([]model.Message) error

	mu    sync.Mutex
	calls int
	got   []model.Message
}

func (r *recorder) Publish(_ context.Context, msgs ...model.Message) (err error) {
	if r.answer != nil {
		err = r.answer(msgs)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls++
	for i, m := range msgs {
		if model.ErrorOf(err, i) == nil {
			r.got = append(r.got, m)
		}
	}
	return err
}

func (r *recorder) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var ids []string
	for _, m := range r.got {
		ids = append(ids, m.ID)
	}
	return strings.Join(ids, " ")
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the condition never held")
		}
	}
}
