package postgres_test

import (
	"fmt"
	"strings"
	"testing"
)

// The server counts the rows that it reads, so this needs no clock.
func TestCostDoesNotGrowWithWhatWaits(t *testing.T) {
	r := newRig(t, "")
	r.open("")
	r.exec(`SET search_path = ackward_default; SET synchronous_commit = off`)
	read := func() (n int) {
		r.ok(r.db.QueryRow(r.ctx, `SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'ackward_default'::regnamespace`).Scan(&n))
		return n
	}
	const lookAtAll = `SELECT count(*) FROM generate_series(1, 40) i, receive('@', 250 + 0 * i, '1 hour')`
	for name, c := range map[string]struct{ key, delay, then string }{
		"unread":         {"i::text", "0", ""},
		"behind-one-key": {"'stuck'::text", "0", lookAtAll},
		"leased":         {"i::text", "0", `SELECT count(*) FROM generate_series(1, 1000) i, receive('@', 10 + 0 * i, '1 hour')`},
		"delayed":        {"i::text", "1 hour", lookAtAll},
	} {
		exec := func(statement string) { r.exec(strings.ReplaceAll(statement, "@", name)) }
		const ten = `SELECT publish('@', gen_random_uuid()::text, '', 'key' || i % 5) FROM generate_series(1, 10) i;
			SELECT ack('@', token, seq) FROM receive('@', 10); SELECT ack('@', token, seq) FROM receive('@', 10)`
		exec(`INSERT INTO subscriptions (name, topic) VALUES ('@', '@')`)
		exec(`VACUUM ANALYZE`) // so that plans are made for small tables
		exec(ten)
		exec(fmt.Sprintf(`SELECT store('@', array_agg('m' || i), array_agg(%s), array_agg(''::bytea), NULL, '%s') FROM generate_series(1, 10000) i; %s`, c.key, c.delay, c.then))
		exec(ten) // which steps over dead rows once

		exec("BEGIN")
		before := read()
		exec(ten)
		if n := read() - before; n > 1500 || n == 0 {
			t.Errorf("ten messages took %d reads, with 10,000 %s", n, name)
		}
		exec("COMMIT")
	}
}
