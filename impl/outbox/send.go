package outbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A run of publishes that fail without a verdict ends a turn, since the broker
// may be down. But the messages may be at fault all the same, so unless the
// network is, the next run may be twice as long.
const leastPatience, mostPatience = 32, 1024

// isVerdict reports whether err is a broker's answer that it will not take a
// message. A publish that could not connect is refused too, but not answered.
func isVerdict(err error) bool { return errors.Is(err, model.ErrRefused) && !isNetwork(err) }

func isNetwork(err error) bool {
	_, ok := errors.AsType[net.Error](err)
	return ok
}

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
	for misses := int64(0); len(rows) > 0 && ctx.Err() == nil; {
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
			t.patience.Store(leastPatience)
			t.window.Store(int64(min(2*window, t.options.Batch)))
		case ctx.Err() != nil || errors.Is(t.failure, model.ErrClosed):
			return confirmed, failed
		case len(batch) > 1:
			t.window.Store(1)
			rows = append(again, rows...)
		default:
			bad := again[0]
			failed = append(failed, failedRow{bad, model.ErrorOf(err, 0), time.Since(start)})
			if bad.lane.Valid {
				rows = slices.DeleteFunc(rows, func(r row) bool { return r.lane == bad.lane })
			}
			if !isVerdict(t.failure) {
				misses++
			}
		}
		if patience := t.patience.Load(); misses >= patience {
			if t.outage = true; !isNetwork(t.failure) {
				t.patience.Store(min(2*patience, mostPatience))
			}
			break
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
