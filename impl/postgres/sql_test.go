package postgres_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/model"
)

func TestSQLProducer(t *testing.T) {
	r := newRig(t, "")
	b := r.open("")
	c := r.subscribe(b, "t", "s")
	r.exec(`BEGIN; SELECT ackward_default.publish('t', 'a0', ''); ROLLBACK`)
	r.ok(b.Publish(r.ctx, named("t", "a1")...))
	r.want(`SELECT ackward_default.publish('t', 'a1', '')`, "false")
	r.want(`SELECT ackward_default.publish('nobody', 'a1', '')`, "false")
	r.want(`SELECT ackward_default.publish('t', 'late', '', key => 'a', delay => '1 hour')`, "true")
	r.want(`SELECT ackward_default.publish('t', 'a2', 'two', key => 'a', headers => '{"trace": "zoë"}')`, "true")
	r.want(`SELECT ackward_default.publish('t', '\x6131', '')`, "true") // which must not pass for a1
	r.ok(c.Ack(r.ctx, r.expect(c, `a1 \x6131`)...))
	if got := fmt.Sprintf("%q", r.expect(c, "a2")[0].Message); got != `{"a2" "t" "a" "two" map["trace":"zoë"]}` {
		t.Errorf("received %s", got)
	}

	for arguments, cause := range map[string]string{
		`'', ''`:                                   "id is empty",
		`NULL, ''`:                                 "id is empty",
		`repeat('x', 1025), ''`:                    "1024 bytes",
		`'x', '', delay => '367 days'`:             "delay",
		`'x', '', headers => '[]'`:                 "object",
		`'x', '', headers => '{"n": 1}'`:           "string",
		`'x', '', headers => '{"Ackward-Id": ""}'`: "ackward-",
		`'x', '', headers => jsonb_build_object('n', repeat('x', 32768))`: "32768 bytes",
	} {
		_, err := r.db.Exec(r.ctx, `SELECT ackward_default.publish('t', `+arguments+`)`)
		r.fails(err, cause)
	}
	_, err := r.db.Exec(r.ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT ackward_default.publish('t', 'x', '')`)
	r.fails(err, "read committed")
}

func TestSQLProducerThatCommitsLate(t *testing.T) {
	r := newRig(t, "")
	b := r.open("")
	c := r.subscribe(b, "t", "s")
	r.exec(`BEGIN; SELECT ackward_default.publish('t', 'a1', '', key => 'a')`)
	published := make(chan error)
	go func() { published <- b.Publish(r.ctx, named("t", "a2")...) }()
	r.await(`SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted`, "1")
	r.exec(`COMMIT`)
	r.ok(<-published)
	r.ok(c.Ack(r.ctx, r.expect(c, "a1")...))
	r.expect(c, "a2")
}

func TestSQLConsumer(t *testing.T) {
	r := newRig(t, "")
	b := r.open("")
	r.exec(`INSERT INTO ackward_default.subscriptions (name, topic) VALUES ('s', 't')`)
	r.ok(b.Publish(r.ctx, model.Message{ID: "a1", Topic: "t", Key: "a", Payload: []byte("one"), Headers: map[string]string{"trace": "zoë", "raw": "\xff"}}))
	r.ok(b.Publish(r.ctx, named("t", "a2")...))
	r.ok(b.PublishAfter(r.ctx, time.Hour, named("t", "b1")...))
	r.want(`SELECT string_agg(id, ' ' ORDER BY seq) FROM ackward_default.messages JOIN ackward_default.subscriptions USING (sub) WHERE name = 's'`, "a1 a2 b1")

	r.exec(`CREATE TABLE first AS SELECT * FROM ackward_default.receive('s', 10, '1 microsecond')`)
	r.exec(`CREATE TABLE second AS SELECT * FROM ackward_default.receive('s', 10, '1 hour')`)
	r.want(`SELECT string_agg(concat_ws(' ', id, key, convert_from(payload, 'UTF8'), headers->>'trace', headers->>'raw', attempt), ',') FROM second`, `a1 a one zoë \xff 2`)
	r.want(`SELECT count(*) FROM ackward_default.receive('s')`, "0")
	r.want(`SELECT ackward_default.ack('s', token, seq) FROM first`, "false")
	r.want(`SELECT ackward_default.ack('s', token, seq) FROM second`, "true")
	r.expect(r.subscribe(b, "t", "s"), "a2")

	_, err := r.db.Exec(r.ctx, `SELECT ackward_default.receive('other')`)
	r.fails(err, "no subscription 'other'")
}
