package broker_test

import (
	"testing"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

func TestRevivedMessagesReturnInPublishOrder(t *testing.T) {
	both(t, broker.Options{MaxAttempts: 1, DedupWindow: -1}, func(t *testing.T, b *broker.Broker, _ *handClock) {
		if b.Guarantees().Has(model.Dedup) {
			t.Error("declares dedup without a window")
		}
		c, ids := subscribe(t, b, "s"), []string{"a1", "a2", "a1", "a3", "a4", "a1", "a5"}
		publish(t, b, ids...)
		for _, id := range ids[:6] {
			check(t, c.Nack(ctx, expect(t, c, id)...))
		}
		check(t, b.Revive(ctx, "s", "a3"))
		check(t, b.Revive(ctx, "s", "a4"))
		check(t, b.Revive(ctx, "s", "a1"))
		expectDead(t, b, "a2")
		check(t, b.Revive(ctx, "s", "a2", "a1"))
		for _, id := range ids {
			check(t, c.Ack(ctx, expect(t, c, id)...))
		}
		expect(t, c)
	})
}
