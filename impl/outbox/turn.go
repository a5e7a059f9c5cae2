package outbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/model"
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
	limit int // rows per read
	since time.Time

	sent    int
	failure error // the last publish that failed
}

// A row is a stored message.
type row struct {
	model.Message
	seq      int64
	attempts int
}

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 30 * time.Second
	// batchBytes ends a read early, so that large payloads do not fill memory.
	batchBytes = 8 << 20
)

const (
	selectRows = `SELECT seq, attempts, id, topic, key, payload FROM `
	// The claim is free if it is older than the lease, or as far in the future.
	claim    = `UPDATE ackward_outbox_turn SET since = $1 WHERE since NOT BETWEEN $2 AND $3`
	release  = `UPDATE ackward_outbox_turn SET since = 0 WHERE since = $1`
	postpone = `UPDATE ackward_outbox SET attempts = attempts + 1, retry_at = $1, last_error = $2 WHERE seq = $3`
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
	claimed, err := t.change(ctx, claim, mine, mine-int64(lease), mine+int64(lease))
	if err == nil && claimed == 0 {
		return nil
	}
	// A claim that failed may have been made all the same.
	defer func() { err = errors.Join(err, t.settle(ctx, "end the turn", release, mine)) }()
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
	rows, err := t.read(ctx, query, args...)
	if err != nil {
		return fmt.Errorf("read messages: %w", err)
	}
	confirmed, failed := t.send(ctx, rows)
	if len(confirmed) > 0 {
		if err := t.settle(ctx, "delete published messages", t.sql.remove, t.sql.list(confirmed)); err != nil {
			return err
		}
		t.sent += len(confirmed)
	}
	for _, f := range failed {
		retryAt := time.Now().Add(f.wait())
		reason := strings.ToValidUTF8(strings.ReplaceAll(fmt.Sprintf("%.1000v", f.err), "\x00", ""), "?")
		if err := t.settle(ctx, "postpone a message", postpone, retryAt.UnixNano(), reason, f.seq); err != nil {
			return err
		}
	}
	return nil
}

func (t *turn) read(ctx context.Context, query string, args ...any) ([]row, error) {
	found, err := t.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	var rows []row
	var r row
	size := 0
	for size < batchBytes && found.Next() {
		if err := found.Scan(&r.seq, &r.attempts, &r.ID, &r.Topic, &r.Key, &r.Payload); err != nil {
			return nil, err
		}
		rows, size = append(rows, r), size+len(r.Payload)
	}
	// A driver fetches the rows that we leave, so ask for about as many as fit.
	if size >= batchBytes {
		t.limit = len(rows)
	} else {
		t.limit = min(2*t.limit, t.options.Batch)
	}
	return rows, found.Err()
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
