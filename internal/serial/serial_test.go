package serial_test

import (
	"context"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/ackward-dev/ackward/internal/serial"
)

func TestMutexExcludesUnlessOff(t *testing.T) {
	var m serial.Mutex
	var group sync.WaitGroup
	count := 0
	for range 4 {
		group.Go(func() {
			for range 1000 {
				m.Lock()
				count++
				m.Unlock()
			}
		})
	}
	if group.Wait(); count != 4000 {
		t.Errorf("counted %d of 4000", count)
	}
}

func ended(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return true
	default:
		return false
	}
}

// Each context has a twin from package context, and is asked in any order,
// since asking for Done changes how a lazy one works.
func TestContextAgreesWithPackageContext(t *testing.T) {
	type pair struct {
		ours, theirs context.Context
		cancel       [2]context.CancelFunc
	}
	rapid.Check(t, func(t *rapid.T) {
		root := serial.Root()
		if rapid.Bool().Draw(t, "eager") {
			root = serial.WithCancel(context.Background())
		}
		twin, cancel := context.WithCancel(context.Background())
		all := []pair{{root, twin, [2]context.CancelFunc{root.Cancel, cancel}}}
		for range 30 {
			p := all[rapid.IntRange(0, len(all)-1).Draw(t, "context")]
			switch action := rapid.SampledFrom([]string{"child", "child", "plain child", "cancel", "err", "err", "done"}).Draw(t, "action"); action {
			case "child", "plain child":
				var child pair
				if child.theirs, child.cancel[1] = context.WithCancel(p.theirs); action == "child" {
					c := serial.WithCancel(p.ours)
					child.ours, child.cancel[0] = c, c.Cancel
				} else {
					child.ours, child.cancel[0] = context.WithCancel(p.ours)
				}
				all = append(all, child)
			case "cancel":
				p.cancel[0]()
				p.cancel[1]()
			case "err":
				if got, want := p.ours.Err(), p.theirs.Err(); got != want { //nolint:errorlint // a context does not wrap
					t.Fatalf("Err is %v, not %v", got, want)
				}
			default:
				if ended(p.ours) != ended(p.theirs) || context.Cause(p.ours) != context.Cause(p.theirs) { //nolint:errorlint // nor its cause
					t.Fatalf("done: %v, with cause %v; want %v", ended(p.ours), context.Cause(p.ours), ended(p.theirs))
				}
			}
		}
	})
}
