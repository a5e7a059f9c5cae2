package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// patience is how many publishes may fail in a row before the broker, and not
// the messages, is taken to be at fault.
const patience = 32

type failedRow struct {
	row
	err  error
	took time.Duration
}

// wait is the pause before the next attempt. It grows with the time that this
// one took, or a message whose publish hangs would keep the relay to itself.
func (f failedRow) wait() time.Duration {
	n := min(f.attempts, 16)
	return min(firstRetry<<n+time.Duration(n)*f.took, lastRetry)
}

// send publishes rows in order, and returns those that were confirmed and
// those that failed. The rest were not tried, and stay as they are.
//
// A broker may fail a whole call for the sake of one message, so only a message
// that failed alone is blamed. After any failure the next call carries one
// message, and each success doubles that.
func (t *turn) send(ctx context.Context, rows []row) (confirmed []int64, failed []failedRow) {
	for misses := 0; len(rows) > 0 && misses < patience && ctx.Err() == nil; {
		window := int(t.window.Load())
		batch := rows[:min(window, len(rows))]
		start := time.Now()
		err := t.publish(ctx, batch)

		var again []row
		for i, r := range batch {
			if cause := model.ErrorOf(err, i); cause == nil {
				confirmed = append(confirmed, r.seq)
			} else if again = append(again, r); len(again) == 1 {
				t.failure = fmt.Errorf("publish %q: %w", r.ID, cause)
			}
		}
		rows = rows[len(batch):]
		switch {
		case len(again) == 0:
			misses = 0
			t.window.Store(int64(min(2*window, t.options.Batch)))
		case ctx.Err() != nil || errors.Is(t.failure, model.ErrClosed):
			return confirmed, failed
		case len(batch) > 1:
			t.window.Store(1)
			rows = append(again, rows...)
		default:
			misses++
			bad := again[0]
			failed = append(failed, failedRow{bad, model.ErrorOf(err, 0), time.Since(start)})
			rows = slices.DeleteFunc(rows, func(r row) bool {
				return r.Key != "" && r.Key == bad.Key && r.Topic == bad.Topic
			})
		}
		if time.Since(t.since) >= t.options.Lease/2 {
			break // another call might outlast the claim
		}
	}
	return confirmed, failed
}

func (t *turn) publish(ctx context.Context, batch []row) error {
	msgs := make([]model.Message, len(batch))
	for i, r := range batch {
		msgs[i] = r.Message
	}
	ctx, cancel := context.WithTimeout(ctx, t.options.Lease/2)
	defer cancel()
	return t.to.Publish(ctx, msgs...)
}
