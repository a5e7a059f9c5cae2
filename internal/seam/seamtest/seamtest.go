// Package seamtest stands in for the service check in the tests of a seam.
package seamtest

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
)

// A Run is a [seam.Run] whose clock stands at Time.
type Run struct{ Time time.Time }

// Context implements [seam.Run].
func (r *Run) Context() context.Context { return context.Background() }

// Now implements [seam.Run].
func (r *Run) Now() time.Time { return r.Time }

// Virtual implements [seam.Run].
func (r *Run) Virtual() bool { return true }

// Outside implements [seam.Run].
func (r *Run) Outside(f func()) { f() }

// OnAbandon implements [seam.Run].
func (r *Run) OnAbandon(func()) {}

// A Gate admits every call of one actor, and notes how it went.
type Gate struct {
	// Waits gets what each wait is for.
	Waits chan string

	t       testing.TB
	actor   string
	crashed atomic.Bool

	mu      sync.Mutex
	next    chaos.Fault
	calls   []*Call
	onCrash []func()
}

// NewGate returns a gate whose run ends with t.
func NewGate(t testing.TB, actor string) *Gate {
	return &Gate{Waits: make(chan string, 100), t: t, actor: actor}
}

// Inject has the next call meet fault, which it must offer.
func (g *Gate) Inject(fault chaos.Fault) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.next = fault
}

// Crash kills the instance.
func (g *Gate) Crash() {
	g.crashed.Store(true)
	for _, f := range g.onCrash {
		f()
	}
}

// Calls returns the calls so far.
func (g *Gate) Calls() []*Call {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.calls
}

// Last returns the last call.
func (g *Gate) Last() *Call {
	calls := g.Calls()
	return calls[len(calls)-1]
}

// OnCrash implements [seam.Gate].
func (g *Gate) OnCrash(f func()) { g.onCrash = append(g.onCrash, f) }

// OnEnd implements [seam.Gate].
func (g *Gate) OnEnd(f func()) { g.t.Cleanup(f) }

// Enter implements [seam.Gate].
func (g *Gate) Enter(_ context.Context, step seam.Step) (seam.Turn, error) {
	if g.crashed.Load() {
		return nil, seam.ErrReset
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	c := &Call{Step: step}
	fault := g.next
	if g.next = chaos.None; fault != chaos.None && fault != step.Down && !step.Offer.Has(fault) {
		g.t.Errorf("%s does not offer %v", step.Text, fault)
	}
	if fault == chaos.HandlerPanic {
		panic(fault)
	}
	g.calls = append(g.calls, c)
	return turn{g, c, fault}, nil
}

// A Call is a step and what came of it.
type Call struct {
	seam.Step
	seam.Result
	Told []string
}

type turn struct {
	gate  *Gate
	call  *Call
	fault chaos.Fault
}

func (t turn) Fault() chaos.Fault    { return t.fault }
func (t turn) Actor() string         { return t.gate.actor }
func (t turn) Handler() string       { return "" }
func (t turn) Leave(res seam.Result) { t.call.Result = res }
func (t turn) Tell(text string)      { t.call.Told = append(t.call.Told, text) }

func (t turn) Wait(what string, wake <-chan struct{}, _ time.Duration) error {
	t.gate.Waits <- what
	<-wake
	return nil
}
