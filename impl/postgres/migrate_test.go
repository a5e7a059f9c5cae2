package postgres_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/model"
)

// format3 loads a dump of what the adapter wrote with format 3, with all leases
// and back-offs still running. Keys are the first bytes of ids, and - is no key.
//
//	mixed    a1 acked, b1 nacked, c1 leased, d1 dead, a2 and -1 resting, b2 and c2 waiting, a3 and b3 unread
//	unread   all that mixed got, where a1 was published twice
//	empty    nothing
//	stretch  a1 acked, b1 and c1 leased in the cursor's row, d1 and b2 unread
//	parked   p1 nacked, L1 and -69 leased, p2 and L2 waiting, all in rows of their own; p3 unread
//	odd\xfe  a dead letter and unread messages, with names that are not text
func format3(t *testing.T) *rig {
	r := newRig(t, "")
	r.options.Prefix, r.options.MaxAttempts, r.config.DedupWindow = "old", 3, 100*365*24*time.Hour
	file, err := os.Open("testdata/format3.sql.gz")
	r.ok(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	r.ok(err)
	dump, err := io.ReadAll(unzipped)
	r.ok(err)
	r.exec("SET check_function_bodies = off")
	r.exec(strings.ReplaceAll(`CREATE ROLE owner_@; GRANT CREATE ON DATABASE @ TO owner_@; SET ROLE owner_@`, "@", r.name))
	r.exec(string(dump))
	r.exec(`RESET ROLE;
		UPDATE ackward_old.turns SET due = CASE WHEN attempts = 0 THEN now() ELSE now() + interval '1 hour' END;
		UPDATE ackward_old.cursors SET due = now() + interval '1 hour'`)
	return r
}

// drain acks rounds of messages, which are separated by commas, and checks that
// they are as they were published.
func (r *rig) drain(c model.Consumer, rounds string) {
	r.Helper()
	for ids := range strings.SplitSeq(rounds, ",") {
		ds := r.expect(c, ids)
		for _, d := range ds {
			payload := "\x00" + d.ID
			if d.ID == "L1" {
				payload = strings.Repeat("L", 4000)
			}
			if string(d.Payload) != payload || d.Key != strings.TrimPrefix(d.ID[:1], "-") || d.Headers != nil {
				r.Errorf("received %.40q", d.Message)
			}
		}
		r.ok(c.Ack(r.ctx, ds...))
	}
}

func TestFormat3Migrates(t *testing.T) {
	r := format3(t)
	r.exec("CREATE PUBLICATION everything FOR ALL TABLES")
	var opens errgroup.Group
	for range 4 {
		opens.Go(func() error { _, err := r.tryOpen(""); return err })
	}
	r.ok(opens.Wait())
	b := r.open("")
	r.declares(b, 0)
	r.want(withoutReplicaIdentity, "[]")

	const odd = "\xff\x00"
	r.ok(b.Publish(r.ctx, append(named("t", "a1 c3"), named(odd, "\xff1 zoë")...)...)) // only c3 is new
	mixed, stretch, parked := r.subscribe(b, "t", "mixed"), r.subscribe(b, "u", "stretch"), r.subscribe(b, "v", "parked")
	r.drain(r.subscribe(b, "t", "unread"), "a1 b1 c1 d1 -1, a2 b2 c2, a3 b3 c3")
	r.drain(mixed, "a2 -1, a3")
	r.drain(stretch, "d1")

	r.exec("UPDATE ackward_old.turns SET due = now()")
	ds := r.expect(mixed, "b1 c1")
	if ds[0].Attempt != 2 || ds[1].Attempt != 2 {
		t.Errorf("they come for attempts %d and %d, want 2", ds[0].Attempt, ds[1].Attempt)
	}
	r.ok(mixed.Ack(r.ctx, ds[1]))
	r.drain(mixed, "c2, c3")
	r.ok(mixed.Nack(r.ctx, ds[0]))
	r.ok(mixed.Nack(r.ctx, r.expect(mixed, "b1")...)) // its third failure
	r.drain(mixed, "b2, b3")
	letters, err := b.DeadLetters(r.ctx, "mixed", 10)
	if r.ok(err); fmt.Sprint(letters) != fmt.Sprint(named("t", "d1 b1")) {
		t.Errorf("the dead letters are %q", letters)
	}
	r.drain(stretch, "b1 c1, b2")
	r.drain(parked, "p1 L1 -69, p2 L2, p3")
	r.ok(b.Revive(r.ctx, "odd\xfe", "\xffdead"))
	r.drain(r.subscribe(b, odd, "odd\xfe"), "\x00nul \xff1 \\x41 zoë, \xff2 \\xff, \xffdead \\x5c786666")
	r.want("SELECT count(*) FROM ackward_old.messages", "0")
	r.want("SELECT sum(queued)::integer FROM ackward_old.cursors", "0")

	_, err = b.Subscribe(r.ctx, "t", "empty")
	r.fails(err, `topic "quiet"`)
	r.options.MaxAttempts = 2
	r.exercise(r.open(""))
}

func TestFormat3CallsFailAfterTheMigration(t *testing.T) {
	r := format3(t)
	calls := []string{
		`CALL ackward_old.publish($1, $2, $3, $4, $5, $6, $7, $8)`,
		`CALL ackward_old.take($1, $2, $3, $4, $5, NULL)`,
		`CALL ackward_old.ack_stretch($1, $2, $3, NULL)`,
		`CALL ackward_old.settle($1, $2, $3, $4, $5, $6, $7, $8, $9, NULL)`,
		`CALL ackward_old.revive($1, $2, $3)`,
		`SELECT ackward_old.recall($1, $2, $3)`,
		`SELECT data FROM ackward_old.dead WHERE sub = $1 ORDER BY n LIMIT $2`,
	}
	for _, call := range calls {
		_, err := r.db.Prepare(r.ctx, "", call)
		r.ok(err)
	}

	// This publish has begun, and waits for its lock while the migration starts.
	r.exec("SELECT pg_advisory_lock(1)")
	var both errgroup.Group
	old := r.connect("")
	both.Go(func() error {
		_, _ = old.Exec(r.ctx, `CALL ackward_old.publish('quiet', 1, '{x}', '{1}', '{14}', '{1}', '{1}', ARRAY['\x0002000100000003783178007831'::bytea])`)
		return nil
	})
	r.await("SELECT count(*) FROM pg_locks WHERE NOT granted", "1")
	both.Go(func() error { _, err := r.tryOpen(""); return err })
	r.await("SELECT count(*) FROM pg_locks WHERE NOT granted", "2")
	r.exec("SELECT pg_advisory_unlock(1)")
	r.ok(both.Wait())
	r.drain(r.subscribe(r.open(""), "quiet", "empty"), "x1")

	for _, call := range calls {
		_, err := r.db.Prepare(r.ctx, "", call)
		r.fails(err, "SQLSTATE 42") // the class of an unknown routine or column
	}
}

func TestMigrationKeepsOwnerAndGrants(t *testing.T) {
	r := format3(t)
	r.exec(strings.ReplaceAll(`CREATE ROLE app_@ LOGIN; GRANT USAGE ON SCHEMA ackward_old TO app_@;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ackward_old TO app_@`, "@", r.name))
	_, err := r.tryOpen("&user=app_" + r.name)
	r.fails(err, "only its owner")
	r.options.MaxAttempts = 2
	r.open("")
	r.want("SELECT string_agg(DISTINCT tableowner, ' ') FROM pg_tables WHERE schemaname = 'ackward_old'", "owner_"+r.name)
	r.exercise(r.open("&user=app_" + r.name))
}

func TestFailedMigrationChangesNothing(t *testing.T) {
	r := format3(t)
	r.exec("CREATE VIEW mine AS TABLE ackward_old.parked") // which the last step trips over
	_, err := r.tryOpen("")
	r.fails(err, "other objects depend")
	r.want("SELECT version FROM ackward_old.format", "3")
	r.exec("DROP VIEW mine")
	r.drain(r.subscribe(r.open(""), "u", "stretch"), "d1")

	r.exec("UPDATE ackward_old.format SET version = 99")
	_, err = r.tryOpen("")
	r.fails(err, "format 99")
}
