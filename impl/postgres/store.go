package postgres

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ackward-dev/ackward/impl/internal/remote"
)

// pooledPoll is how often an idle consumer asks when it cannot listen.
const pooledPoll = 100 * time.Millisecond

// A store is one subscription. The Ref of its turns is the message's seq.
type store struct {
	*driver
	id    int32
	topic string
}

func (s *store) Take(ctx context.Context, token uint64, n int) (turns []remote.Turn, wait time.Duration, err error) {
	var batch pgx.Batch
	batch.Queue(s.sql("CALL {schema}.do_take($1, $2, $3, $4, $5, NULL)"), s.durability, s.id, int64(token), n, s.config.Lease).QueryRow(func(row pgx.Row) error {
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
		var r row
		var seq int64
		t := remote.Turn{Token: token}
		_, err := pgx.ForEachRow(rows, []any{&seq, &r.id, &r.key, &r.payload, &r.headers, &t.Attempts, &t.Failures, &t.Lapsed}, func() (err error) {
			if len(turns) == 8 {
				turns = slices.Grow(turns, max(n-8, 0)) // more are likely to follow
			}
			t.Ref = seq
			t.Message, err = s.decode(r)
			turns = append(turns, t)
			return err
		})
		return err
	})
	if err := s.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, 0, err
	}
	if s.pooled {
		wait = min(wait, pooledPoll)
	}
	return turns, wait, nil
}

func (s *store) Settle(ctx context.Context, verb remote.Verb, changes []remote.Change) (stale []int, err error) {
	s.settled()
	order := make([]int, len(changes))
	for i := range order {
		order[i] = i
	}
	// Of two turns of one message only the later can stand, so it goes last.
	slices.SortFunc(order, func(i, j int) int {
		a, b := changes[i], changes[j]
		return cmp.Or(cmp.Compare(a.Ref.(int64), b.Ref.(int64)), cmp.Compare(a.Attempts, b.Attempts))
	})
	var (
		seqs, tokens    = make([]int64, len(order)), make([]int64, len(order))
		delays          []time.Duration
		failures, stood []int32
	)
	for position, i := range order {
		c := changes[i]
		seqs[position], tokens[position] = c.Ref.(int64), int64(c.Token)
		if verb == remote.Return || verb == remote.Renew {
			delays, failures = append(delays, c.Delay), append(failures, int32(c.Failed))
		}
	}
	err = s.pool.QueryRow(ctx, s.sql("CALL {schema}.do_settle($1, $2, $3, $4, $5, $6, $7, NULL)"),
		s.durability, s.id, string(verb), seqs, tokens, delays, failures).Scan(&stood)
	if err != nil || stood == nil {
		return nil, outcome(err)
	}
	for _, position := range stood {
		order[position-1] = -1
	}
	stale = slices.DeleteFunc(order, func(i int) bool { return i < 0 })
	slices.Sort(stale)
	return stale, nil
}

func (s *store) Recall(ctx context.Context, token uint64) error {
	return s.call(ctx, "do_recall($1, $2, $3)", s.id, int64(token))
}
