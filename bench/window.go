package bench

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A window holds publishers back while too much is unacked. Without it the
// rate would be that of a growing backlog, which no broker sustains.
type window struct {
	acked func() int64 // messages that every subscription has acked

	// wakeAt is the count of acks from which sleepers may go on, or 0 if there
	// are none. Consumers read it after each ack, and take no lock.
	wakeAt atomic.Int64

	mu     sync.Mutex
	size   int64
	issued int64
	opened chan struct{} // what sleepers wait on; nil if there are none
	since  time.Time     // when the first of them came
	shut   time.Duration // how long anyone has had to wait, in all
}

// take waits for room and returns a number of whole batches to publish, or 0
// if ctx ended. It hands out several at once so that publishers seldom meet here.
func (w *window) take(ctx context.Context, batch, publishers int) int {
	for {
		w.mu.Lock()
		batches := max(1, min(w.size/int64(8*publishers), 512)/int64(batch))
		want := batches * int64(batch)
		if w.issued+want-w.acked() <= w.size {
			w.issued += want
			w.mu.Unlock()
			return int(batches)
		}
		if w.opened == nil {
			w.opened, w.since = make(chan struct{}), time.Now()
			// Sleep until a quarter is free: waking for each ack would cost more than the ack.
			w.wakeAt.Store(w.issued - w.size + max(want, w.size/4))
		}
		opened := w.opened
		w.mu.Unlock()
		w.noteAcks(w.acked()) // the last ack may have come before wakeAt was set
		select {
		case <-opened:
		case <-ctx.Done():
			return 0
		}
	}
}

// noteAcks is told one subscription's count of acks, and wakes the sleepers if
// the others have come as far.
func (w *window) noteAcks(count int64) {
	if at := w.wakeAt.Load(); at != 0 && count >= at && w.acked() >= at {
		w.widen(0)
	}
}

// widen grows the window to at least size, and has the sleepers look again.
func (w *window) widen(size int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.size = max(w.size, size)
	if w.opened != nil {
		w.wakeAt.Store(0)
		close(w.opened)
		w.opened = nil
		w.shut += time.Since(w.since)
	}
}

func (w *window) shutFor() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.shut
}
