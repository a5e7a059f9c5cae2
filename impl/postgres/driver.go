package postgres

import (
	"context"
	"encoding/json/v2"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

type driver struct {
	pool   *pgxpool.Pool
	schema string
	config remote.Config
	life   context.Context
	end    context.CancelFunc

	charset
	// durability is what has been declared, as the SQL function of that name counts.
	durability int
	// pooled says that a pooler stands between, which may share out sessions.
	pooled bool
	// replicated says that a commit waits for a standby.
	replicated bool

	janitor     sync.WaitGroup
	settlements atomic.Uint64
	littered    remote.Bell
}

// sql puts the schema into a statement. A [remote.Name] needs no escaping.
func (d *driver) sql(statement string) string {
	return strings.ReplaceAll(statement, "{schema}", `"`+d.schema+`"`)
}

// call runs a procedure, whose first argument is always the durability.
func (d *driver) call(ctx context.Context, procedure string, args ...any) error {
	_, err := d.pool.Exec(ctx, d.sql("CALL {schema}."+procedure), append([]any{d.durability}, args...)...)
	return outcome(err)
}

// outcome marks the error of a statement that was never sent. Any other may
// have come after its commit.
func outcome(err error) error {
	if _, unreachable := errors.AsType[*pgconn.ConnectError](err); unreachable {
		return remote.Refuse("%w", err)
	}
	return err
}

// byteas spares pgx the reflection that a [][]byte takes.
type byteas = pgtype.FlatArray[[]byte]

func (d *driver) Publish(ctx context.Context, topic string, msgs []model.Message) error {
	return d.PublishAfter(ctx, topic, 0, msgs)
}

func (d *driver) PublishAfter(ctx context.Context, topic string, delay time.Duration, msgs []model.Message) error {
	ids, keys, payloads := make([]string, len(msgs)), make([]string, len(msgs)), make(byteas, len(msgs))
	var headers byteas
	for i := range msgs {
		m := &msgs[i]
		if ids[i], keys[i], payloads[i] = d.escape(m.ID), d.escape(m.Key), m.Payload; m.Payload == nil {
			payloads[i] = []byte{} // nil would be NULL
		}
		if len(m.Headers) == 0 {
			continue
		}
		if headers == nil {
			headers = make(byteas, len(msgs))
		}
		var err error
		if headers[i], err = json.Marshal(mapHeaders(m.Headers, d.escape)); err != nil {
			return remote.Refuse("the headers of %.64q: %w", m.ID, err)
		}
	}
	// The server counts in microseconds, and a shorter delay is still a delay.
	delay = (delay + time.Microsecond - 1).Truncate(time.Microsecond)
	return d.call(ctx, "do_publish($1, $2, $3, $4, $5, $6, $7)", d.escape(topic), ids, keys, payloads, headers, delay)
}

func (d *driver) Subscribe(ctx context.Context, topic, name string, _ func()) (remote.Store, error) {
	s, err := d.find(ctx, name)
	if errors.Is(err, remote.ErrNoSubscription) {
		if err := d.call(ctx, "do_subscribe($1, $2, $3)", d.escape(name), d.escape(topic)); err != nil {
			return nil, err
		}
		s, err = d.find(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	return s, remote.SameTopic(s.topic, topic)
}

func (d *driver) find(ctx context.Context, name string) (*store, error) {
	s := &store{driver: d}
	err := d.pool.QueryRow(ctx, d.sql("SELECT sub, topic FROM {schema}.subscriptions WHERE name = $1"), d.escape(name)).Scan(&s.id, &s.topic)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, remote.ErrNoSubscription
	}
	s.topic = d.unescape(s.topic)
	return s, err
}

func (d *driver) DeadLetters(ctx context.Context, name string, limit int) ([]model.Message, error) {
	s, err := d.find(ctx, name)
	if err != nil {
		return nil, err
	}
	rows, _ := d.pool.Query(ctx, d.sql("SELECT id, key, payload, headers FROM {schema}.dead WHERE sub = $1 ORDER BY n LIMIT $2"), s.id, limit)
	return pgx.CollectRows(rows, func(found pgx.CollectableRow) (letter model.Message, err error) {
		var r row
		if err = found.Scan(&r.id, &r.key, &r.payload, &r.headers); err == nil {
			letter, err = d.decode(r)
		}
		letter.Topic = s.topic
		return letter, err
	})
}

func (d *driver) Revive(ctx context.Context, name string, ids map[string]bool) error {
	s, err := d.find(ctx, name)
	if err != nil {
		return err
	}
	var wanted []string
	for id := range ids {
		wanted = append(wanted, d.escape(id))
	}
	return d.call(ctx, "do_revive($1, $2, $3, $4)", s.id, d.escape(s.topic), wanted)
}

// Announce has a transaction of its own. One that notifies holds a lock on the
// whole server until it has synced, so publishes could not share their syncs.
func (d *driver) Announce(ctx context.Context, topic string) error {
	_, err := d.pool.Exec(ctx, "SELECT pg_notify($1, $2)", d.schema, topic)
	return err
}

func (d *driver) Listen(ctx context.Context, heard func(topic string)) error {
	if d.pooled {
		// The session would go on listening, and tell the pooler's other clients.
		<-ctx.Done()
		return ctx.Err()
	}
	conn, err := pgx.ConnectConfig(ctx, d.pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(d.life)
	if _, err := conn.Exec(ctx, d.sql("LISTEN {schema}")); err != nil {
		return err
	}
	for {
		news, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		heard(news.Payload)
		if name := remote.Name(d.unescape(news.Payload)); name != news.Payload {
			heard(name) // the SQL function publish sends the topic itself
		}
	}
}

func (d *driver) Drop(ctx context.Context) error {
	return despiteDeadlocks(func() error {
		_, err := d.pool.Exec(ctx, d.sql("DROP SCHEMA IF EXISTS {schema} CASCADE"))
		return err
	})
}

// despiteDeadlocks repeats a change to the whole schema. That can deadlock with
// another process's statement, which goes on when this one gives way.
func despiteDeadlocks(change func() error) error {
	const deadlock = "40P01"
	for {
		err := change()
		if cause, ok := errors.AsType[*pgconn.PgError](err); !ok || cause.Code != deadlock {
			return err
		}
	}
}

func (d *driver) Close() error {
	d.config.CloseWithin(d.pool.Close, d.end)
	d.janitor.Wait()
	return nil
}
