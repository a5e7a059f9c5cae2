package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A turn is one relay's go at the table: claim it, read, publish, delete, and
// give it back. No transaction is open meanwhile, so a slow broker or a frozen
// relay blocks no writer.
//
// Order does not rest on the claim, or on any clock. Every relay sends a key's
// rows from the oldest that is left, and deletes only what was confirmed, so no
// message goes out before the one ahead of it. Relays that overlap merely
// repeat messages; the claim is there to make that rare.
type turn struct {
	*Outbox
	to    Publisher
	limit int       // rows per read
	began time.Time // the Flush that this turn is part of
	since time.Time

	sent    int
	failure error // the last publish that failed
	// sifted says that a message was put off which could go when the Flush began,
	// so another turn will reach further. outage says that the broker seems down.
	sifted, outage bool
}

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 30 * time.Second
	// batchBytes ends a read early, so that large payloads do not fill memory.
	batchBytes = 8 << 20
)

const (
	selectRows = `SELECT * FROM `
	// The claim is free if it is older than the lease, or as far in the future.
	claim   = `UPDATE ackward_outbox_turn SET since = $1 WHERE abs(since) NOT BETWEEN $2 AND $3`
	release = `UPDATE ackward_outbox_turn SET since = 0 WHERE since = $1`
	// postpone takes a VALUES clause of seq, retry_at and last_error, all as text.
	postpone = `UPDATE ackward_outbox SET attempts = CASE WHEN attempts < 0 THEN 1 ELSE attempts + 1 END,
		retry_at = CAST(failed.column2 AS BIGINT), last_error = failed.column3
		FROM (%s) AS failed WHERE seq = CAST(failed.column1 AS BIGINT)`
)

func (t *turn) take(ctx context.Context) (err error) {
	lease := t.options.Lease
	now, farAhead := time.Now().UnixNano(), time.Now().Add(2*lastRetry).UnixNano()
	peek := `SELECT EXISTS (SELECT 1 FROM ` + t.sql.fresh("1") + `), EXISTS (SELECT 1 FROM ` + t.sql.due("1") + `)`
	var anyFresh, anyDue bool
	if err := t.db.QueryRowContext(ctx, peek, now, farAhead).Scan(&anyFresh, &anyDue); err != nil {
		return fmt.Errorf("look for messages: %w", err)
	}
	if !anyFresh && !anyDue {
		return nil
	}

	t.since = time.Now()
	mine := t.since.UnixNano()
	claimed, err := t.change(ctx, claim, -mine, mine-int64(lease), mine+int64(lease))
	if err == nil && claimed == 0 {
		return nil
	}
	// A claim that failed may have been made all the same.
	defer func() { err = errors.Join(err, t.settle(ctx, "end the turn", release, -mine)) }()
	if err != nil {
		return fmt.Errorf("claim the turn: %w", err)
	}
	if anyDue {
		err = t.relay(ctx, selectRows+t.sql.due("$3"), now, farAhead, t.limit)
	}
	if anyFresh && err == nil {
		err = t.relay(ctx, selectRows+t.sql.fresh("$1"), t.limit)
	}
	return err
}

// relay publishes the rows that query finds, and stores what became of them.
func (t *turn) relay(ctx context.Context, query string, args ...any) error {
	rows, full, err := t.read(ctx, batchBytes, query, args...)
	if err != nil {
		return fmt.Errorf("read messages: %w", err)
	}
	// A driver fetches the rows that we leave, so ask for about as many as fit.
	if t.limit = min(2*t.limit, t.options.Batch); full {
		t.limit = len(rows)
	}
	confirmed, failed := t.send(ctx, rows)
	if len(confirmed) > 0 {
		if err := t.settle(ctx, "delete published messages", t.sql.remove, t.sql.list(confirmed)); err != nil {
			return err
		}
		t.sent += len(confirmed)
	}
	const rowsPerUpdate = 250
	for failed := range slices.Chunk(failed, rowsPerUpdate) {
		var args []any
		for _, f := range failed {
			retryAt := time.Now().Add(f.wait())
			reason := strings.ToValidUTF8(strings.ReplaceAll(fmt.Sprintf("%.1000v", f.err), "\x00", ""), "?")
			args = append(args, fmt.Sprint(f.seq), fmt.Sprint(retryAt.UnixNano()), reason)
			t.sifted = t.sifted || f.retryAt.Int64 <= t.began.UnixNano()
		}
		if err := t.settle(ctx, "postpone messages", fmt.Sprintf(postpone, values(len(args), 3)), args...); err != nil {
			return err
		}
	}
	return nil
}

// settle runs a statement even while the relay is stopping, which spares the
// next relay a wait and the consumers a repeat.
func (t *turn) settle(ctx context.Context, what, statement string, args ...any) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.options.Lease)
	defer cancel()
	if _, err := t.db.ExecContext(ctx, statement, args...); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// change runs a statement and returns how many rows it changed.
func (o *Outbox) change(ctx context.Context, statement string, args ...any) (int64, error) {
	result, err := o.db.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
