package engine

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A runtimeProbe reads the runtime, once it has seen that it can. A dump may keep
// its form and change its meaning, so the probe puts goroutines into known states
// and looks whether it finds them so. It is safe for concurrent use.
type runtimeProbe struct {
	dump    func() string
	lookout *lookout
	// patience is how often it looks for a goroutine to have reached its state.
	patience int

	mu      sync.Mutex
	checked bool
	err     error
}

var thisRuntime = &runtimeProbe{dump: stackDump, lookout: &watch, patience: 10_000}

// checkIDs is all that an engine without bubbles relies on.
var checkIDs = sync.OnceValue(func() error {
	_, err := goroutines()
	return err
})

func (p *runtimeProbe) census(member int64) census {
	return takeCensus(p.dump(), member, GoroutineID())
}

// check returns why bubbles cannot be watched, or nil. It is called outside any.
func (p *runtimeProbe) check(t *testing.T) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.checked {
		p.checked, p.err = true, errors.Join(p.lookout.check(), p.checkCensus(t))
	}
	return p.err
}

// checkCensus has a goroutine wait for something outside its bubble and then for
// a mutex, beside one that is at rest.
func (p *runtimeProbe) checkCensus(t *testing.T) error {
	var held sync.Mutex
	var root atomic.Int64
	entered, outside := make(chan struct{}), make(chan struct{})
	held.Lock()
	ended := startBubble(t, root.Store, func() {
		finished := make(chan struct{})
		go func() {
			defer close(finished)
			close(entered)
			<-outside
			held.Lock()
			defer held.Unlock()
		}()
		<-finished
	})
	select {
	case end := <-ended:
		return end.err
	case <-entered:
	}
	err := p.await(root.Load(), "waits outside its bubble", func(c census) bool { return c.onMutex == "" && strings.Contains(c.busy, " at ") })
	close(outside)
	if err == nil {
		err = p.await(root.Load(), "waits for a mutex", func(c census) bool { return c.onMutex != "" && c.busy == "" })
	}
	held.Unlock()
	<-ended
	return err
}

func (p *runtimeProbe) await(member int64, state string, shows func(census) bool) error {
	for range p.patience {
		if c := p.census(member); c.err != nil || shows(c) {
			return c.err
		}
		time.Sleep(time.Millisecond)
	}
	return fmt.Errorf("%w: a stack dump does not show a goroutine that %s, and the others at rest", ErrRuntime, state)
}
