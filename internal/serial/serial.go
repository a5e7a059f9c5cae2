package serial

import (
	"context"
	"sync"
	"time"
)

// A Mutex is a [sync.Mutex] that can be turned off.
type Mutex struct {
	mu sync.Mutex
	// Off promises that its users take turns. Set it before the first use.
	Off bool
}

// Lock locks m unless it is off.
func (m *Mutex) Lock() {
	if !m.Off {
		m.lock()
	}
}

// Unlock unlocks m unless it is off.
func (m *Mutex) Unlock() {
	if !m.Off {
		m.unlock()
	}
}

// These stay out of line so that Lock and Unlock are small enough to be inlined.

//go:noinline
func (m *Mutex) lock() { m.mu.Lock() }

//go:noinline
func (m *Mutex) unlock() { m.mu.Unlock() }

// A Context is what [context.WithCancel] returns. One that descends from
// [Root] is lazy: it makes its channel, and its place among its parent's
// children, only if someone asks for more than Err. Its users take turns.
type Context struct {
	lazy, ended bool
	parent      *Context // of a lazy one
	real        context.Context
	cancel      context.CancelFunc
}

// Root returns a lazy context that has no parent.
func Root() *Context { return &Context{lazy: true} }

// Lazy returns ctx if it is a lazy [Context], and else nil.
func Lazy(ctx context.Context) *Context {
	if c, ok := ctx.(*Context); ok && c.lazy {
		return c
	}
	return nil
}

// WithCancel returns a child of parent. Unless parent is lazy, the child is
// safe for concurrent use.
func WithCancel(parent context.Context) *Context {
	if p := Lazy(parent); p != nil {
		return &Context{lazy: true, parent: p}
	}
	c := &Context{}
	c.real, c.cancel = context.WithCancel(parent)
	return c
}

func (c *Context) made() context.Context {
	if c.real == nil {
		parent := context.Background()
		if c.parent != nil {
			parent = c.parent.made()
		}
		if c.real, c.cancel = context.WithCancel(parent); c.ended {
			c.cancel()
		}
	}
	return c.real
}

// Cancel ends c.
func (c *Context) Cancel() {
	if c.lazy {
		c.ended = true
	}
	if c.cancel != nil {
		c.cancel()
	}
}

// Err implements [context.Context].
func (c *Context) Err() error {
	if !c.lazy {
		return c.real.Err()
	}
	if c.Ended() {
		return context.Canceled
	}
	return nil
}

// Ended reports whether a lazy context has ended. A nil one never does.
func (c *Context) Ended() bool {
	for c != nil && !c.ended {
		c = c.parent
	}
	return c != nil
}

// Done implements [context.Context].
func (c *Context) Done() <-chan struct{} { return c.made().Done() }

// Deadline implements [context.Context].
func (c *Context) Deadline() (time.Time, bool) { return c.made().Deadline() }

// Value implements [context.Context]. Package context finds the cause and
// attaches children through it.
func (c *Context) Value(key any) any { return c.made().Value(key) }
