package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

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

	janitor     sync.WaitGroup
	settlements atomic.Uint64
	littered    remote.Bell
}

// sql puts the schema into a statement. A [remote.Name] needs no escaping.
func (d *driver) sql(statement string) string {
	return strings.ReplaceAll(statement, "{schema}", `"`+d.schema+`"`)
}

// hash is part of the stored format. Two keys that collide merely share an order.
func hash(s string) int64 {
	sum := sha256.Sum256([]byte(s))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

func (d *driver) topicHash(topic string) int64 { return hash(d.schema + "." + topic) }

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
	lock := d.topicHash(topic)
	p := pack(lock, msgs)
	_, err := d.pool.Exec(ctx, d.sql("CALL {schema}.publish($1, $2, $3, $4, $5, $6, $7, $8)"),
		[]byte(topic), lock, p.ids, p.lanes, p.ends, p.firsts, p.lasts, p.pages)
	return outcome(err)
}

func (d *driver) Subscribe(ctx context.Context, topic, name string, _ func()) (remote.Store, error) {
	s, err := d.find(ctx, name)
	if errors.Is(err, remote.ErrNoSubscription) {
		if _, err := d.pool.Exec(ctx, d.sql("INSERT INTO {schema}.subscriptions (name, topic) VALUES ($1, $2) ON CONFLICT DO NOTHING"),
			[]byte(name), []byte(topic)); err != nil {
			return nil, outcome(err)
		}
		s, err = d.find(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	return s, remote.SameTopic(s.topic, topic)
}

func (d *driver) find(ctx context.Context, name string) (*store, error) {
	s := &store{driver: d, lock: hash(d.schema + "/" + name)}
	var topic []byte
	err := d.pool.QueryRow(ctx, d.sql("SELECT sub, topic FROM {schema}.subscriptions WHERE name = $1"), []byte(name)).Scan(&s.id, &topic)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, remote.ErrNoSubscription
	}
	s.topic = string(topic)
	return s, err
}

func (d *driver) DeadLetters(ctx context.Context, name string, limit int) ([]model.Message, error) {
	s, err := d.find(ctx, name)
	if err != nil {
		return nil, err
	}
	rows, _ := d.pool.Query(ctx, d.sql("SELECT data FROM {schema}.dead WHERE sub = $1 ORDER BY n LIMIT $2"), s.id, limit)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (letter model.Message, err error) {
		var page []byte
		if err = row.Scan(&page); err == nil {
			err = unpack(page, 1, func(_ int, m model.Message) { letter = m })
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
	var wanted [][]byte
	for id := range ids {
		wanted = append(wanted, []byte(id))
	}
	_, err = d.pool.Exec(ctx, d.sql("CALL {schema}.revive($1, $2, $3)"), s.id, d.topicHash(s.topic), wanted)
	return outcome(err)
}

// Announce has a transaction of its own. One that notifies holds a lock on the
// whole server until it has synced, so publishes could not share their syncs.
func (d *driver) Announce(ctx context.Context, topic string) error {
	_, err := d.pool.Exec(ctx, "SELECT pg_notify($1, $2)", d.schema, topic)
	return err
}

func (d *driver) Listen(ctx context.Context, heard func(topic string)) error {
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
	}
}

// Drop can deadlock with a statement that a closed broker left running, which
// goes on when this one gives way.
func (d *driver) Drop(ctx context.Context) error {
	const deadlock = "40P01"
	for {
		_, err := d.pool.Exec(ctx, d.sql("DROP SCHEMA IF EXISTS {schema} CASCADE"))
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
