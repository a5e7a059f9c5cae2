package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ackward-dev/ackward/impl/internal/remote"
)

type store struct {
	*driver
	id    int32
	lock  int64
	topic string
}

func (s *store) Take(ctx context.Context, token uint64, n int) (turns []remote.Turn, wait time.Duration, err error) {
	var batch pgx.Batch
	batch.Queue(s.sql("CALL {schema}.take($1, $2, $3, $4, $5, NULL)"), s.id, s.lock, int64(token), n, s.config.Lease).QueryRow(func(row pgx.Row) error {
		var seconds *float64
		err := row.Scan(&seconds)
		if seconds != nil {
			if wait = remote.Forever; *seconds >= 0 {
				wait = time.Duration(*seconds * float64(time.Second))
			}
		}
		return err
	})
	batch.Queue(s.sql("SELECT * FROM {schema}.taken($1)"), int64(token)).Query(func(rows pgx.Rows) error {
		var (
			t                = remote.Turn{Token: token}
			seq              int64
			id, key, payload []byte
		)
		_, err := pgx.ForEachRow(rows, []any{&seq, &t.Attempts, &t.Failures, &t.Lapsed, &id, &key, &payload}, func() error {
			t.Ref, t.ID, t.Key, t.Payload = seq, string(id), string(key), payload
			turns = append(turns, t)
			return nil
		})
		return err
	})
	if err := s.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, 0, err
	}
	return turns, wait, nil
}

func (s *store) Settle(ctx context.Context, verb remote.Verb, changes []remote.Change) (stale []int, err error) {
	var (
		seqs, tokens       = make([]int64, len(changes)), make([]int64, len(changes))
		delays             []time.Duration
		attempts, failures []int
		stood              []int64
	)
	for i, c := range changes {
		seqs[i], tokens[i] = c.Ref.(int64), int64(c.Token)
		if verb == remote.Return || verb == remote.Renew {
			delays, attempts, failures = append(delays, c.Delay), append(attempts, c.Attempts), append(failures, c.Failed)
		}
	}
	s.settled()
	if err := s.pool.QueryRow(ctx, s.sql("CALL {schema}.settle($1, $2, $3, $4, $5, $6, $7, $8, NULL)"),
		s.id, s.lock, string(verb), seqs, tokens, delays, attempts, failures).Scan(&stood); err != nil {
		return nil, outcome(err)
	}
	done := make([]bool, len(changes))
	for _, position := range stood {
		done[position-1] = true
	}
	for i := range done {
		if !done[i] {
			stale = append(stale, i)
		}
	}
	return stale, nil
}

func (s *store) Recall(ctx context.Context, token uint64) error {
	_, err := s.pool.Exec(ctx, s.sql("SELECT {schema}.recall($1, $2)"), s.lock, int64(token))
	return err
}
