package engine

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
)

// A bubbleEnd is how a bubble ended.
type bubbleEnd struct {
	// leaked says that goroutines were left in it.
	leaked bool
	err    error
}

// startBubble calls f in a new bubble, from a goroutine of its own, since
// [synctest.Test] calls FailNow after a race. entering is told that goroutine's
// id, which is in the bubble for as long as the bubble lasts.
func startBubble(t *testing.T, entering func(root int64), f func()) <-chan bubbleEnd {
	ended := make(chan bubbleEnd, 1)
	go func() {
		end := bubbleEnd{err: ErrTestFailed}
		defer func() {
			if p := recover(); p != nil {
				end = readPanic(p)
			}
			ended <- end
		}()
		entering(GoroutineID())
		synctest.Test(t, func(*testing.T) { f() })
		end.err = nil
	}()
	return ended
}

// readPanic interprets a panic of [synctest.Test], whose type is not exported.
func readPanic(p any) bubbleEnd {
	if strings.HasPrefix(fmt.Sprint(p), "deadlock:") {
		return bubbleEnd{leaked: true}
	}
	return bubbleEnd{err: fmt.Errorf("%w: synctest panicked with %q", ErrRuntime, fmt.Sprint(p))}
}
