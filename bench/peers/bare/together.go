package bare

import (
	"context"
	"runtime"
	"sync"
)

// Together makes a queue send the single messages that arrive during one call
// as the next, so that they share a request and a sync.
func Together(open Open) Open {
	return func(ctx context.Context, url, name string) (Queue, error) {
		q, err := open(ctx, url, name)
		return &together{Queue: q}, err
	}
}

type together struct {
	Queue
	mu      sync.Mutex
	next    *company
	sending bool
}

type company struct {
	msgs []message
	done chan struct{}
	err  error
}

func (t *together) send(ctx context.Context, msgs []message) error {
	if len(msgs) > 1 {
		return t.Queue.send(ctx, msgs)
	}
	t.mu.Lock()
	if t.next == nil {
		t.next = &company{msgs: make([]message, 0, 64), done: make(chan struct{})}
	}
	c := t.next
	c.msgs = append(c.msgs, msgs...)
	if !t.sending {
		t.sending = true
		go t.dispatch(ctx)
	}
	t.mu.Unlock()
	<-c.done
	return c.err
}

func (t *together) dispatch(ctx context.Context) {
	for expected := 0; ; {
		// The publishers that the last call woke get the time to come back.
		for seen, idle := 0, 0; seen < expected && idle < 4; idle++ {
			runtime.Gosched()
			if now := t.gathered(); now > seen {
				seen, idle = now, 0
			}
		}
		t.mu.Lock()
		c := t.next
		t.next, t.sending = nil, c != nil
		t.mu.Unlock()
		if c == nil {
			return
		}
		c.err = t.Queue.send(ctx, c.msgs)
		expected = len(c.msgs) + t.gathered()
		close(c.done)
	}
}

func (t *together) gathered() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.next == nil {
		return 0
	}
	return len(t.next.msgs)
}
