package outbox

import (
	"context"
	"fmt"

	"github.com/ackward-dev/ackward/model"
)

// A Failure is a message that the broker has not taken. The relay keeps trying
// it, at least every 30 s, and the later messages of its key wait.
type Failure struct {
	model.Message
	Attempts int
	// Reason is the error of the last attempt.
	Reason string
}

// Pending counts the messages that are committed and not yet published.
func (o *Outbox) Pending(ctx context.Context) (int, error) {
	var n int
	if err := o.db.QueryRowContext(ctx, `SELECT count(*) FROM ackward_outbox`).Scan(&n); err != nil {
		return 0, fmt.Errorf("outbox: count messages: %w", err)
	}
	return n, nil
}

// Failures returns up to limit failures, oldest first.
func (o *Outbox) Failures(ctx context.Context, limit int) ([]Failure, error) {
	rows, err := o.db.QueryContext(ctx, `SELECT id, topic, key, payload, attempts, last_error
		FROM ackward_outbox WHERE attempts > 0 ORDER BY seq LIMIT $1`, max(limit, 0))
	if err != nil {
		return nil, fmt.Errorf("outbox: list failures: %w", err)
	}
	defer rows.Close()
	var failures []Failure
	for rows.Next() {
		var f Failure
		if err := rows.Scan(&f.ID, &f.Topic, &f.Key, &f.Payload, &f.Attempts, &f.Reason); err != nil {
			return nil, fmt.Errorf("outbox: list failures: %w", err)
		}
		failures = append(failures, f)
	}
	return failures, rows.Err()
}

// Discard gives up on the [Failure] with this id for good, so that its key goes
// on, and reports whether there was one. An attempt that is under way, or whose
// outcome was unknown, may still arrive.
func (o *Outbox) Discard(ctx context.Context, id string) (bool, error) {
	n, err := o.change(ctx, `DELETE FROM ackward_outbox WHERE attempts > 0 AND id = $1`, id)
	if err != nil {
		return false, fmt.Errorf("outbox: discard %q: %w", id, err)
	}
	return n > 0, nil
}
