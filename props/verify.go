package props

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// VerifyBroker is [CheckBroker] outside a test, on all cores; the error is for
// a mistake in b. Without a Server it only simulates, and the broker must then
// start no goroutine, and tell the time and block only in its Clock. The report
// is inconclusive if it is seen to start one, or if ctx ends first. It saves
// nothing: see [Report.Save].
func VerifyBroker(ctx context.Context, b Broker) (Report, error) {
	if b.Server != nil || b.Open == nil {
		return b.verify(ctx, nil)
	}
	// Nothing can unblock a coroutine, so a search that stands still is left behind.
	var moved atomic.Bool
	open := b.Open
	b.Open = func(ctx context.Context, s Setup) (model.Broker, error) {
		if !moved.Load() { // or the workers would fight over its cache line
			moved.Store(true)
		}
		return open(ctx, s)
	}
	var report Report
	var found atomic.Pointer[Report]
	done := make(chan error, 1)
	go func() {
		var err error
		report, err = b.verify(ctx, func(r Report) { found.Store(&r) })
		done <- err
	}()
	// Ticks are counted, not time, so that a suspended process is not taken for a stuck one.
	ticker := time.NewTicker(verifyTick)
	defer ticker.Stop()
	for idle := 0; idle < verifyPatience; idle++ {
		select {
		case err := <-done:
			return report, err
		case <-ticker.C:
		}
		if moved.Swap(false) {
			idle = 0
		}
	}
	if r := found.Load(); r != nil { // it was a schedule of the shrinking that blocked
		return *r, nil
	}
	return Report{}, errors.New("the broker blocks outside Setup.Clock.Wait, or holds a lock across Setup.Yield; CheckBroker can simulate that, and VerifyBroker cannot")
}

const verifyTick, verifyPatience = 100 * time.Millisecond, 200

func (b Broker) verify(ctx context.Context, found func(Report)) (Report, error) {
	c, err := b.check(ctx, engine.NewCoroutines)
	if err != nil {
		return Report{}, err
	}
	if b.Search.Script != "" {
		schedule, err := parseScript(b.Search.Script)
		if err != nil {
			return Report{}, err
		}
		return c.replay(ctx, schedule)
	}
	cfg, err := b.Search.config(b.budget())
	if err != nil {
		return Report{}, err
	}
	cfg.Workers, c.found = runtime.GOMAXPROCS(0), found
	return c.search(ctx, cfg), nil
}
