package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// hangPatiences is how many times [Load.Patience] a call may take that nothing
// else watches. A server may need long to make or remove its queues.
const hangPatiences = 12

// unlessHung returns what call does. A broker in a deadlock heeds no context, so
// in the end it leaves the call behind, notes that, and returns the zero value.
func unlessHung[T any](c *conductor, name string, call func() T) (result T) {
	done := make(chan T, 1)
	go func() { done <- call() }()
	// Ticks are counted, not time, so that a suspended process is not taken for a stuck one.
	ticker := time.NewTicker(max(c.load.Patience, time.Second))
	defer ticker.Stop()
	ticks := hangPatiences
	if c.hung != "" {
		ticks = 1
	}
	for range ticks {
		select {
		case result = <-done:
			return result
		case <-ticker.C:
		}
	}
	c.hung = cmp.Or(c.hung, name)
	c.broken.Store(true)
	return result
}

// abandon gives the verdict on a round whose workers may still be in the broker.
func (c *conductor) abandon() outcome {
	if c.journal != nil {
		go func() {
			c.workers.Wait()
			c.journal.close(false)
		}()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.violations) > 0 {
		return outcome{Verdict: model.Violated, Violations: slices.Clone(c.violations)}
	}
	return outcome{Reason: fmt.Sprintf("the broker hangs in %s, and its goroutines were left behind", c.hung)}
}

// close lets the workers leave, then closes the broker. One whose calls ignore
// their context gets a second before Close has to end them.
func (c *conductor) close(ctx context.Context, drained bool) error {
	closeBroker := sync.OnceValue(func() error {
		if c.target.Close != nil {
			return c.target.Close(c.broker())
		}
		return c.broker().Close()
	})
	force := time.AfterFunc(time.Second, func() { _ = closeBroker() })
	defer force.Stop()
	c.workers.Wait()
	if drained && c.load.Check == CheckFull && c.target.Guarantees.Has(model.AcksStick) && force.Stop() {
		var looks sync.WaitGroup
		for _, s := range c.subs {
			looks.Go(func() { s.lookAgain(ctx) })
		}
		looks.Wait()
	}
	return closeBroker()
}

// lookAgain joins once all consumers have left. A round is often shorter than
// a lease, so only their leaving brings back what a broker failed to remove.
func (s *subscription) lookAgain(ctx context.Context) {
	c, err := s.r.broker().Subscribe(ctx, s.r.topic, s.name)
	if err != nil {
		return
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, slowTick)
	defer cancel()
	into := make([]model.Delivery, 1)
	if n, _ := c.Receive(ctx, into); n > 0 {
		if m := s.r.tag.parse(into[0].ID); m.publisher < uint64(len(s.ledgers)) && s.ledgers[m.publisher].has(m.seq) {
			s.repeated(m, into[0].ID)
		}
	}
}
