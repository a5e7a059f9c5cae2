package chaos

import (
	"context"
	"time"
)

// A Server is a real broker, or the network in front of one, that a live run
// can disturb. Package chaos/server starts one.
type Server interface {
	// Faults returns those that Inject can carry out.
	Faults() Faults
	// Inject holds f for d, heals it, and returns once the server answers again.
	Inject(ctx context.Context, f Fault, d time.Duration) error
	// Log returns what the server has logged, if that is known.
	Log() []byte
}
