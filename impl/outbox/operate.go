package outbox

import (
	"context"
	"fmt"
	"math"
	"time"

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

// Pending counts the messages that are committed and not yet published, without
// those whose delay has not passed.
func (o *Outbox) Pending(ctx context.Context) (int, error) {
	var n int
	const count = `SELECT count(*) FROM ackward_outbox WHERE attempts >= 0 OR retry_at <= $1`
	if err := o.db.QueryRowContext(ctx, count, time.Now().UnixNano()).Scan(&n); err != nil {
		return 0, fmt.Errorf("outbox: count messages: %w", err)
	}
	return n, nil
}

// Failures returns up to limit failures, oldest first.
func (o *Outbox) Failures(ctx context.Context, limit int) ([]Failure, error) {
	rows, _, err := o.read(ctx, math.MaxInt, `SELECT * FROM ackward_outbox WHERE attempts > 0 ORDER BY seq LIMIT $1`, max(limit, 0))
	if err != nil {
		return nil, fmt.Errorf("outbox: list failures: %w", err)
	}
	var failures []Failure
	for _, r := range rows {
		failures = append(failures, Failure{r.Message, r.attempts, r.lastError.String})
	}
	return failures, nil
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
