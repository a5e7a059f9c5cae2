package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/ackward-dev/ackward/impl/internal/remote"
)

// lockedWait is the wait for a row that is due but locked by another claim.
const lockedWait = 2 * time.Millisecond

type store struct {
	*driver
	id    int32
	topic string
}

// A row is the primary key of a message.
type row struct{ lane, seq int64 }

func (s *store) Take(ctx context.Context, token uint64, n int) ([]remote.Turn, time.Duration, error) {
	rows, _ := s.pool.Query(ctx, s.sql("SELECT * FROM {schema}.take($1, $2, $3, $4)"), s.id, int64(token), n, s.lease)
	var (
		turns            []remote.Turn
		t                = remote.Turn{Token: token}
		at               row
		id, key, payload []byte
	)
	if _, err := pgx.ForEachRow(rows, []any{&at.lane, &at.seq, &t.Attempts, &t.Failures, &t.Lapsed, &id, &key, &payload}, func() error {
		t.Ref, t.ID, t.Key, t.Payload = at, string(id), string(key), payload
		turns = append(turns, t)
		return nil
	}); err != nil {
		return nil, 0, err
	}
	if len(turns) > 0 {
		return turns, 0, nil
	}
	var wait pgtype.Interval
	if err := s.pool.QueryRow(ctx, s.sql("SELECT {schema}.soonest($1)"), s.id).Scan(&wait); err != nil || !wait.Valid || wait.Days > 0 {
		return nil, remote.Forever, err
	}
	return nil, max(time.Duration(wait.Microseconds)*time.Microsecond, lockedWait), nil
}

func (s *store) Settle(ctx context.Context, verb remote.Verb, changes []remote.Change) (stale []int, err error) {
	n := len(changes)
	lanes, seqs, tokens := make([]int64, n), make([]int64, n), make([]int64, n)
	for i, c := range changes {
		at := c.Ref.(row)
		lanes[i], seqs[i], tokens[i] = at.lane, at.seq, int64(c.Token)
	}
	var result pgx.Row
	if verb == remote.Remove || verb == remote.Bury {
		result = s.pool.QueryRow(ctx, s.sql("SELECT {schema}.remove($1, $2, $3, $4, $5, $6)"),
			s.id, s.topicHash(s.topic), verb == remote.Bury, lanes, seqs, tokens)
	} else {
		delays, failures := make([]time.Duration, n), make([]int, n)
		for i, c := range changes {
			delays[i], failures[i] = c.Delay, c.Failed
		}
		result = s.pool.QueryRow(ctx, s.sql("SELECT {schema}.reschedule($1, $2, $3, $4, $5, $6, $7)"),
			s.id, verb == remote.Renew, lanes, seqs, tokens, delays, failures)
	}
	var positions []int32
	if err := result.Scan(&positions); err != nil {
		return nil, outcome(err)
	}
	done := make([]bool, n)
	for _, position := range positions {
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
	_, err := s.pool.Exec(ctx, s.sql("SELECT {schema}.recall($1, $2)"), s.id, int64(token))
	return err
}
