package cork

import (
	"net"
	"runtime"
	"sync"
)

// limit is how much may wait before [Conn.Room] does, as a write would for a full socket.
const limit = 256 << 10

// A Conn is a connection whose writes return at once, and leave together with
// those made while the last were being sent. That spares both ends most of
// their system calls. A write that fails closes it, so that a reader notices.
// Close drops what has not left.
type Conn struct {
	net.Conn

	mu             sync.Mutex
	waiting, spare []byte
	room           chan struct{} // nil unless somebody waits for it
	sending        bool
	err            error
}

// New returns a Conn that writes to conn.
func New(conn net.Conn) *Conn { return &Conn{Conn: conn} }

// Write never blocks, so a writer that does not wait for answers must use [Conn.Room].
func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return 0, c.err
	}
	c.waiting = append(c.waiting, p...)
	if !c.sending {
		c.sending = true
		go c.send()
	}
	return len(p), nil
}

// Room returns nil if little waits to be sent. Otherwise it returns a channel
// that is closed when that has begun to leave, or the connection has failed.
// Unlike a write that blocks, a wait for it can be given up.
func (c *Conn) Room() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) >= limit && c.room == nil {
		c.room = make(chan struct{})
	}
	return c.room
}

func (c *Conn) send() {
	for {
		runtime.Gosched() // other writers may be ready to add theirs
		c.mu.Lock()
		out := c.waiting
		if c.sending = len(out) > 0; !c.sending {
			c.mu.Unlock()
			return
		}
		c.empty()
		if cap(out) <= 4*limit { // or one large message would cost its size for ever
			c.spare = out
		}
		c.mu.Unlock()

		if _, err := c.Conn.Write(out); err != nil {
			c.mu.Lock()
			c.err = err
			c.empty()
			c.mu.Unlock()
			c.Close()
		}
	}
}

// empty starts a new buffer. The caller holds c.mu.
func (c *Conn) empty() {
	c.waiting, c.spare = c.spare[:0], nil
	if c.room != nil {
		close(c.room)
		c.room = nil
	}
}
