package brokercheck

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// A guard notices a broker that starts goroutines under an engine that cannot
// run them. They would race on state that has no locks, and wait on real time.
// Looking at a stack costs as much as many steps, so it watches few runs.
type guard struct {
	runs   int
	breach atomic.Pointer[error]
}

const guardedFirst, guardedEvery = 8, 4096

// watch is told of each run as it begins.
func (g *guard) watch(w *world) {
	if g.runs++; g.runs <= guardedFirst || g.runs%guardedEvery == 0 {
		w.guard, w.env.Clock = g, guardedClock{w.env.Clock, g}
	}
}

func (g *guard) report(what string) {
	err := fmt.Errorf("the broker starts a goroutine %s; CheckBroker can simulate that, and VerifyBroker cannot", what)
	g.breach.CompareAndSwap(nil, &err)
}

// stops reports whether the caller, which does what, is such a goroutine. A nil
// guard stops none.
func (g *guard) stops(what string) bool { return g != nil && g.stopsStranger(what) }

var ownPackage = reflect.TypeFor[guard]().PkgPath()

func (g *guard) stopsStranger(what string) bool {
	var pcs [128]uintptr
	n := runtime.Callers(4, pcs[:]) // Callers, stopsStranger, stops, the hook
	if n == len(pcs) {
		return false
	}
	// Every proper call into the broker comes from this package.
	for i := n - 1; i >= 0; i-- {
		name := runtime.FuncForPC(pcs[i] - 1).Name()
		if strings.HasPrefix(name, ownPackage+".") && !strings.HasSuffix(name, "-fm") {
			return false
		}
	}
	g.report("that " + what)
	return true
}

// count looks, in the first run, for a goroutine that the caller has started and
// that still runs. One that works by a ticker may never call a hook.
func (g *guard) count(where string) {
	if g == nil || g.runs > 1 {
		return
	}
	creators, err := engine.Spawned()
	if err != nil {
		g.breach.CompareAndSwap(nil, &err)
	}
	for _, creator := range creators {
		g.report(fmt.Sprintf("%s, from %s", where, creator))
	}
}

type guardedClock struct {
	model.Clock
	guard *guard
}

func (c guardedClock) Wait(ctx context.Context, wake <-chan struct{}, deadline time.Time) error {
	if c.guard.stops("waits in Setup.Clock") {
		return context.Canceled
	}
	return c.Clock.Wait(ctx, wake, deadline)
}
