package cork

import (
	"net"
	"runtime"
	"sync"
)

// limit is how much may wait before a write does, as it would for a full socket.
const limit = 256 << 10

// Conn returns a connection whose writes return at once, and leave together
// with those made while the last were being sent. That spares both ends most of
// their system calls. A write that fails closes conn, so that a reader notices.
// Close drops what has not left.
func Conn(conn net.Conn) net.Conn {
	c := &corked{Conn: conn}
	c.room.L = &c.mu
	return c
}

type corked struct {
	net.Conn

	mu             sync.Mutex
	room           sync.Cond
	waiting, spare []byte
	sending        bool
	err            error
}

func (c *corked) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && len(c.waiting) >= limit {
		c.room.Wait()
	}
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

func (c *corked) send() {
	for {
		runtime.Gosched() // other writers may be ready to add theirs
		c.mu.Lock()
		out := c.waiting
		if c.sending = len(out) > 0 && c.err == nil; !c.sending {
			c.mu.Unlock()
			return
		}
		c.waiting, c.spare = c.spare[:0], out
		c.room.Broadcast()
		c.mu.Unlock()

		if _, err := c.Conn.Write(out); err != nil {
			c.mu.Lock()
			c.err = err
			c.room.Broadcast()
			c.mu.Unlock()
			c.Close()
		}
	}
}
