package props

import (
	"context"
	"testing"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/search"
)

// SearchIn returns a search without end, in bubbles, that a test can interrupt.
func SearchIn(t *testing.T, live bool) func(context.Context, Broker) (Report, error) {
	start := engine.NewBubble
	if live {
		start = engine.NewLive
	}
	return func(ctx context.Context, b Broker) (Report, error) {
		c, err := b.check(ctx, func() engine.Engine { return start(t) })
		return c.search(ctx, search.Config{Live: live}), err
	}
}
