package postgres

import (
	"cmp"
	"context"
	"math/bits"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

type store struct {
	*driver
	id    int32
	lock  int64
	topic string
}

// A place is a turn's Ref.
type place struct {
	seq int64
	// stretch is the size of the stretch that the message was leased in, or 0.
	stretch int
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
	batch.Queue(s.sql("SELECT * FROM {schema}.taken($1, $2)"), s.id, int64(token)).Query(func(rows pgx.Rows) error {
		var (
			t            = remote.Turn{Token: token}
			places       []place
			stretch      bool
			base, wanted int64
			page         []byte // a new one for each row
		)
		_, err := pgx.ForEachRow(rows, []any{&t.Attempts, &t.Failures, &t.Lapsed, &stretch, &base, &wanted, &page}, func() error {
			if turns == nil && bits.OnesCount64(uint64(wanted)) > 8 {
				turns, places = make([]remote.Turn, 0, n), make([]place, 0, n) // more are likely to follow
			}
			return unpack(page, uint64(wanted), func(i int, m model.Message) {
				t.Message = m
				turns, places = append(turns, t), append(places, place{seq: base + int64(i)})
			})
		})
		for i := range turns {
			if turns[i].Ref = &places[i]; stretch {
				places[i].stretch = len(turns)
			}
		}
		return err
	})
	if err := s.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, 0, err
	}
	return turns, wait, nil
}

func (s *store) Settle(ctx context.Context, verb remote.Verb, changes []remote.Change) (stale []int, err error) {
	s.settled()
	if verb == remote.Remove && isStretch(changes) {
		var ended bool // it has not if another call has unfolded it
		err := s.pool.QueryRow(ctx, s.sql("CALL {schema}.ack_stretch($1, $2, $3, NULL)"), s.id, s.lock, int64(changes[0].Token)).Scan(&ended)
		if ended || err != nil {
			return nil, outcome(err)
		}
	}
	return s.settleEach(ctx, verb, changes)
}

// isStretch reports whether changes name all of one stretch, and nothing else.
func isStretch(changes []remote.Change) bool {
	return len(changes) > 0 && changes[0].Ref.(*place).stretch == len(changes) &&
		!slices.ContainsFunc(changes, func(c remote.Change) bool { return c.Token != changes[0].Token })
}

func (s *store) settleEach(ctx context.Context, verb remote.Verb, changes []remote.Change) (stale []int, err error) {
	type named struct {
		token, seq int64
		index      int
	}
	order := make([]named, len(changes))
	for i, c := range changes {
		order[i] = named{int64(c.Token), c.Ref.(*place).seq, i}
	}
	slices.SortFunc(order, func(a, b named) int { return cmp.Or(cmp.Compare(a.token, b.token), cmp.Compare(a.seq, b.seq)) })
	var (
		seqs, tokens       = make([]int64, len(order)), []int64(nil)
		ends, stood        []int32
		delays             []time.Duration
		attempts, failures []int
	)
	for i, m := range order {
		if seqs[i] = m.seq; i+1 == len(order) || order[i+1].token != m.token {
			tokens, ends = append(tokens, m.token), append(ends, int32(i+1))
		}
		if c := changes[m.index]; verb == remote.Return || verb == remote.Renew {
			delays, attempts, failures = append(delays, c.Delay), append(attempts, c.Attempts), append(failures, c.Failed)
		}
	}
	if err := s.pool.QueryRow(ctx, s.sql("CALL {schema}.settle($1, $2, $3, $4, $5, $6, $7, $8, $9, NULL)"),
		s.id, s.lock, string(verb), seqs, tokens, ends, delays, attempts, failures).Scan(&stood); err != nil {
		return nil, outcome(err)
	}
	if stood == nil {
		return nil, nil
	}
	done := make([]bool, len(changes))
	for _, position := range stood {
		done[order[position-1].index] = true
	}
	for i := range done {
		if !done[i] {
			stale = append(stale, i)
		}
	}
	return stale, nil
}

func (s *store) Recall(ctx context.Context, token uint64) error {
	_, err := s.pool.Exec(ctx, s.sql("SELECT {schema}.recall($1, $2, $3)"), s.id, s.lock, int64(token))
	return err
}
