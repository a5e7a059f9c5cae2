package postgres_test

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/postgres"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
)

func TestMain(m *testing.M) { sqltest.Main(m) }

// patience bounds a wait for something that must happen.
const patience = time.Minute

var databases atomic.Int64

// A rig is one test's database on the shared server.
type rig struct {
	*testing.T
	ctx     context.Context
	name    string
	url     string // ends in a query
	db      *pgx.Conn
	config  postgres.Config
	options postgres.Options
}

// newRig creates a database with the clauses given.
func newRig(t *testing.T, clauses string) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, name: fmt.Sprint("rig", databases.Add(1)), url: sqltest.PostgresURL(t)}
	r.options = postgres.Options{Lease: time.Hour, Backoff: time.Microsecond, MaxAttempts: 2, ConnectTimeout: patience}
	r.db = r.connect("")
	r.exec("CREATE DATABASE " + r.name + " " + clauses)
	address, err := url.Parse(r.url)
	r.ok(err)
	address.Path = r.name
	r.url = address.String()
	r.db = r.connect("")
	return r
}

func (r *rig) connect(parameters string) *pgx.Conn {
	conn, err := pgx.Connect(r.ctx, r.url+parameters)
	r.ok(err)
	r.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func (r *rig) ok(err error) {
	r.Helper()
	sqltest.Must(r, err)
}

// fails checks that err names its cause.
func (r *rig) fails(err error, cause string) {
	r.Helper()
	if !strings.Contains(fmt.Sprint(err), cause) {
		r.Errorf("got %v, want an error with %q", err, cause)
	}
}

func (r *rig) exec(statement string) {
	r.Helper()
	_, err := r.db.Exec(r.ctx, statement)
	r.ok(err)
}

// ask returns the one value that query yields, printed.
func (r *rig) ask(query string) string {
	r.Helper()
	var value any
	r.ok(r.db.QueryRow(r.ctx, query).Scan(&value))
	return fmt.Sprint(value)
}

func (r *rig) want(query, want string) {
	r.Helper()
	if got := r.ask(query); got != want {
		r.Errorf("%s: got %s, want %s", query, got, want)
	}
}

func (r *rig) await(query, want string) {
	r.Helper()
	for r.ask(query) != want { // which fails when ctx ends
		time.Sleep(10 * time.Millisecond)
	}
}

func (r *rig) tryOpen(parameters string) (adapter.Broker, error) {
	b, err := r.config.Open(r.ctx, r.url+parameters, r.options)
	if err == nil {
		r.Cleanup(func() { b.Close() })
	}
	return b, err
}

func (r *rig) open(parameters string) adapter.Broker {
	r.Helper()
	b, err := r.tryOpen(parameters)
	r.ok(err)
	return b
}

func (r *rig) subscribe(b model.Broker, topic, name string) model.Consumer {
	r.Helper()
	c, err := b.Subscribe(r.ctx, topic, name)
	r.ok(err)
	return c
}

// named makes messages whose key is the first byte of their id.
func named(topic, ids string) (msgs []model.Message) {
	for id := range strings.FieldsSeq(ids) {
		msgs = append(msgs, model.Message{ID: id, Topic: topic, Key: id[:1], Payload: []byte("\x00" + id)})
	}
	return msgs
}

// expect receives once, and returns the deliveries in the order of ids, which
// must be exactly theirs.
func (r *rig) expect(c model.Consumer, ids string) []model.Delivery {
	r.Helper()
	ds, want := make([]model.Delivery, 100), strings.Fields(ids)
	n, err := c.Receive(r.ctx, ds)
	r.ok(err)
	ds = ds[:n]
	slices.SortFunc(ds, func(a, b model.Delivery) int { return slices.Index(want, a.ID) - slices.Index(want, b.ID) })
	var got []string
	for _, d := range ds {
		got = append(got, d.ID)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("received %q, want %q", got, want)
	}
	return ds
}

// exercise makes every kind of call on a fresh subscription.
func (r *rig) exercise(b adapter.Broker) {
	r.Helper()
	name := fmt.Sprint("zoë€\xff", databases.Add(1))
	c := r.subscribe(b, name, name)
	msgs := named(name, "a€ a2 b1")
	msgs[0].Headers = map[string]string{"€\x00": "\xff", `\x00`: `"€"`}
	r.ok(b.Publish(r.ctx, msgs...))
	r.ok(b.Publish(r.ctx, msgs...))
	ds := r.expect(c, "a€ b1")
	r.ok(c.(model.Extender).Extend(r.ctx, ds...))
	r.ok(c.Ack(r.ctx, ds[1]))
	r.ok(c.Nack(r.ctx, ds[0]))
	r.ok(c.Nack(r.ctx, r.expect(c, "a€")...))
	r.ok(c.Ack(r.ctx, r.expect(c, "a2")...))
	letters, err := b.DeadLetters(r.ctx, name, 10)
	r.ok(err)
	r.ok(b.Revive(r.ctx, name, "a€"))
	ds = r.expect(c, "a€")
	if got, want := fmt.Sprintf("%q", append(letters, ds[0].Message)), fmt.Sprintf("%q", []model.Message{msgs[0], msgs[0]}); got != want {
		r.Errorf("dead and revived, it is %s, want %s", got, want)
	}
	r.ok(b.PublishAfter(r.ctx, time.Nanosecond, named(name, "a3")...))
	r.ok(c.Ack(r.ctx, append(ds, r.expect(c, "a3")...)...))
}
