package rabbitmq

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/window"
)

// A namer gives ids to the messages of producers that send none. An id must be
// the same at each delivery, in any process, so the message is stored again with
// it before a handler sees it. That moves it to the back of the queue.
type namer struct {
	*feed
	restUntil time.Time // after a failure
}

// gather returns first and the deliveries that closely follow it, so that they
// share one wait for the server's disk.
func gather(first amqp.Delivery, deliveries <-chan amqp.Delivery) []amqp.Delivery {
	batch := []amqp.Delivery{first}
	for enough := time.After(5 * time.Millisecond); len(batch) < remote.MaxBatch; {
		select {
		case d, ok := <-deliveries:
			if !ok {
				return batch
			}
			batch = append(batch, d)
		case <-enough:
			return batch
		}
	}
	return batch
}

// entries returns the entries of batch. Those of messages that it has stored again
// have no id, which acks them. A message with a key must keep its place, and a
// full server must still be drained, so those get an id that lasts for the session.
func (n *namer) entries(ctx context.Context, batch []amqp.Delivery) []window.Entry {
	entries := make([]window.Entry, len(batch))
	var copies []amqp.Publishing
	var copied []int
	for i := range batch {
		d := &batch[i]
		if m := decode(d); m.ID == "" {
			if rename(d); m.Key == "" {
				copies, copied = append(copies, n.copyOf(d)), append(copied, i)
			}
		}
		entries[i] = entryOf(d)
	}
	if len(copies) > 0 && n.requeue(ctx, copies) {
		for _, i := range copied {
			entries[i].ID = ""
		}
	}
	return entries
}

// requeue reports whether the server has confirmed all of copies. Any that it
// stores in spite of a failure are repeats, with the same ids.
func (n *namer) requeue(ctx context.Context, copies []amqp.Publishing) bool {
	if time.Now().Before(n.restUntil) {
		return false
	}
	// A Close waits for this. Otherwise the originals would come again, as new messages.
	ctx, cancel := n.config.Goodbye(ctx)
	defer cancel()
	// A server that is short of memory or disk blocks the call beyond its context.
	done := make(chan error, 1)
	go func() { done <- n.store(ctx, n.queue(n.name), copies) }()
	select {
	case err := <-done:
		if err == nil {
			return true
		}
	case <-ctx.Done():
	}
	n.restUntil = time.Now().Add(time.Minute)
	return false
}
