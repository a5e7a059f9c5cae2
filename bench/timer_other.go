//go:build !linux

package bench

import (
	"context"
	"time"
)

type timer struct{ ctx context.Context }

// newTimer returns a timer whose sleeps end early once ctx has ended.
func newTimer(ctx context.Context) (*timer, error) { return &timer{ctx}, nil }

func (t *timer) sleep(d time.Duration) error { return pause(t.ctx, d) }

func (t *timer) close() {}
