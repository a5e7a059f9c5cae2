package bare

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Postgres is a table of messages, one of ids, and a row with the cursor and the
// lease, whose token an ack must match. Like [Redis] it gets order the cheap way,
// with one batch out at a time, so one stuck message would hold up every key.
func Postgres(ctx context.Context, url, name string) (Queue, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = 16
	config.ConnConfig.RuntimeParams["search_path"] = name
	config.ConnConfig.RuntimeParams["plan_cache_mode"] = "force_generic_plan"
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
		CREATE TABLE messages (seq bigint PRIMARY KEY, id text, key text, payload bytea);
		CREATE SEQUENCE seq INCREMENT 1024;
		CREATE TABLE turn AS SELECT 0::bigint AS acked, 0::bigint AS token, now() AS due, 0 AS attempts`, name)); err != nil {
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
	// The lock makes rows visible in the order of seq. A repeated id fails the
	// call, which this load never has.
	var batch pgx.Batch
	batch.Queue("SELECT pg_advisory_xact_lock('messages'::regclass::bigint)")
	batch.Queue("INSERT INTO seen SELECT unnest($1::text[])", ids)
	batch.Queue(`
		INSERT INTO messages SELECT (SELECT nextval('seq')) + n, id, key, payload
		FROM (SELECT generate_series(1, cardinality($1::text[])) n, unnest($1::text[]) id, unnest($2::text[]) key, unnest($3::bytea[]) payload) m`,
		ids, keys, pgtype.FlatArray[[]byte](payloads))
	return t.pool.SendBatch(ctx, &batch).Close()
}

func (t *table) consume(ctx context.Context, acked func(int)) error {
	var (
		last    int64
		id, key string
		payload []byte
	)
	for token := int64(1); ; token++ {
		rows, _ := t.pool.Query(ctx, `
			WITH leased AS (
				UPDATE turn SET token = $1, due = clock_timestamp() + '30 s', attempts = attempts + 1
				WHERE due <= clock_timestamp() AND (SELECT max(seq) FROM messages) > acked RETURNING acked)
			SELECT * FROM messages WHERE seq > (SELECT acked FROM leased) ORDER BY seq LIMIT $2`, token, receiveSize)
		taken, err := pgx.ForEachRow(rows, []any{&last, &id, &key, &payload}, func() error { return nil })
		n := int(taken.RowsAffected())
		if err != nil {
			return err
		}
		if n == 0 {
			t.more.wait(ctx)
			continue
		}
		deleted, err := t.pool.Exec(ctx, `
			WITH ended AS (UPDATE turn SET acked = $2, due = now(), attempts = 0 WHERE token = $1 RETURNING 1)
			DELETE FROM messages WHERE seq > (SELECT acked FROM turn) AND seq <= $2 AND EXISTS (SELECT FROM ended)`, token, last)
		if err != nil {
			return err
		}
		if deleted.RowsAffected() > 0 {
			acked(n)
		}
	}
}

func (t *table) drop(ctx context.Context) error {
	defer t.pool.Close()
	_, err := t.pool.Exec(ctx, "DROP SCHEMA "+t.name+" CASCADE")
	return err
}
