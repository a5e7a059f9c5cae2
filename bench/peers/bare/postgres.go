package bare

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Postgres is a table of messages and one of ids, with leases whose token an ack
// must match. Like [Redis] it gets order the cheap way, with one batch out at a
// time, so one stuck message would hold up every key.
func Postgres(ctx context.Context, url, name string) (Queue, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = 16
	config.ConnConfig.RuntimeParams["search_path"] = name
	// The tables are new, so their statistics would mislead the planner.
	config.ConnConfig.RuntimeParams["enable_seqscan"] = "off"
	config.ConnConfig.RuntimeParams["enable_bitmapscan"] = "off"
	config.ConnConfig.RuntimeParams["jit"] = "off"
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if _, err = pool.Exec(ctx, fmt.Sprintf(`
		CREATE SCHEMA %s;
		CREATE TABLE seen (id text COLLATE "C" PRIMARY KEY);
		CREATE TABLE messages (
			seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
			token bigint, due timestamptz, attempts integer NOT NULL DEFAULT 0, id text, key text, payload bytea
		)`, name)); err != nil {
		pool.Close()
	}
	return &table{pool, name, make(bell, 1)}, err
}

type table struct {
	pool *pgxpool.Pool
	name string
	more bell
}

func (t *table) send(ctx context.Context, msgs []message) error {
	ids, keys, payloads := make([]string, len(msgs)), make([]string, len(msgs)), make([][]byte, len(msgs))
	for i, m := range msgs {
		ids[i], keys[i], payloads[i] = m.id, m.key, m.payload
	}
	defer t.more.ring()
	_, err := t.pool.Exec(ctx, `
		WITH new AS (INSERT INTO seen SELECT unnest($1::text[]) ON CONFLICT DO NOTHING RETURNING id)
		INSERT INTO messages (id, key, payload)
		SELECT * FROM unnest($1::text[], $2::text[], $3::bytea[]) m (id, key, payload) WHERE id NOT IN (
			SELECT unnest($1::text[]) EXCEPT SELECT id FROM new)`, ids, keys, payloads)
	return err
}

func (t *table) consume(ctx context.Context, acked func(int)) error {
	var (
		seqs    []int64
		seq     int64
		id, key string
		payload []byte
	)
	for token := int64(1); ; token++ {
		rows, _ := t.pool.Query(ctx, `
			WITH oldest AS (SELECT ctid, due FROM messages ORDER BY seq LIMIT $2 FOR UPDATE)
			UPDATE messages SET token = $1, due = clock_timestamp() + '30 s', attempts = attempts + 1
			WHERE ctid = ANY (ARRAY(SELECT ctid FROM oldest)) AND NOT EXISTS (SELECT FROM oldest WHERE due > clock_timestamp())
			RETURNING seq, id, key, payload`, token, receiveSize)
		seqs = seqs[:0]
		if _, err := pgx.ForEachRow(rows, []any{&seq, &id, &key, &payload}, func() error {
			seqs = append(seqs, seq)
			return nil
		}); err != nil {
			return err
		}
		if len(seqs) == 0 {
			t.more.wait(ctx)
			continue
		}
		deleted, err := t.pool.Exec(ctx, "DELETE FROM messages WHERE seq = ANY ($1) AND token = $2", seqs, token)
		if err != nil {
			return err
		}
		acked(int(deleted.RowsAffected()))
	}
}

func (t *table) drop(ctx context.Context) error {
	defer t.pool.Close()
	_, err := t.pool.Exec(ctx, "DROP SCHEMA "+t.name+" CASCADE")
	return err
}
