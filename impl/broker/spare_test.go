package broker_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/ackward-dev/ackward/chaos/disk"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

// A closed broker's memory goes to the next one, while its own calls may still
// be under way. Nothing of it may show there, and -race must see no shared write.
func TestBrokerInheritsNothingFromOneThatClosedMidCall(t *testing.T) {
	var all sync.WaitGroup
	defer all.Wait()
	opts := broker.Options{SegmentSize: 256, MaxAttempts: 2, Backoff: -1}
	for life := range 60 {
		d, mine := disk.New(), fmt.Sprintf("k%d", life)
		b := openDisk(t, d, opts)
		subscribe(t, b, "s")
		publish(t, b, "same", mine+"1", mine+"2", mine+"3", mine+"4")
		check(t, b.Close())

		b = openDisk(t, d, opts)
		if stats := b.Stats(); len(stats) != 1 || stats[0].Backlog != 5 || stats[0].Held+stats[0].Dead != 0 {
			t.Fatalf("broker %d opened with %+v", life, stats)
		}
		busy := make(chan struct{}, 64)
		for n := range 3 {
			c := subscribe(t, b, "s")
			all.Go(func() {
				settle, into := c.Nack, make([]model.Delivery, 1)
				if n == 0 {
					settle = c.Ack
				}
				for _, err := c.Receive(ctx, into); err == nil; _, err = c.Receive(ctx, into) {
					if m := into[0].Message; !equalMessages(m, messages(m.ID)[0]) || m.ID != "same" && !strings.HasPrefix(m.ID, mine) {
						t.Errorf("broker %d delivered %q", life, m)
					}
					busy <- struct{}{}
					_ = settle(ctx, into...) // it may be closed by now
				}
			})
		}
		for range 1 + life%5 {
			<-busy
		}
		check(t, b.Close())
	}
}
