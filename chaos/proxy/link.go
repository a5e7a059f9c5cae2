package proxy

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/chaos"
)

// maxDelay bounds the wait of each chunk while the proxy delays.
const maxDelay = 60 * time.Millisecond

// A link is one client's connection and its twin to the target.
type link struct {
	ctx   context.Context
	drop  context.CancelFunc
	holed bool // a reply was discarded; guarded by Proxy.mu
}

// serve relays until both directions have ended, and closes both connections.
func (p *Proxy) serve(client, server net.Conn) {
	l := &link{}
	l.ctx, l.drop = context.WithCancel(p.ctx)

	p.mu.Lock()
	p.links[l] = struct{}{}
	if p.fault == chaos.NetCut {
		l.drop()
	}
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		delete(p.links, l)
		p.mu.Unlock()
	}()

	var closer sync.WaitGroup
	closer.Go(func() {
		<-l.ctx.Done()
		client.Close()
		server.Close()
	})
	var requests sync.WaitGroup
	requests.Go(func() { p.relay(l, server, client, false) })
	p.relay(l, client, server, true)
	requests.Wait()
	l.drop()
	closer.Wait()
}

// relay copies one direction of l until it ends.
func (p *Proxy) relay(l *link, to, from net.Conn, replies bool) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		// The end of a stream is held up by a fault like its bytes.
		if p.admit(l, replies) && n > 0 {
			if _, err := to.Write(buf[:n]); err != nil {
				l.drop()
				return
			}
		}
		if half, ok := to.(interface{ CloseWrite() error }); ok && errors.Is(err, io.EOF) && half.CloseWrite() == nil {
			return
		}
		if err != nil {
			l.drop()
			return
		}
	}
}

// admit holds a chunk for as long as the fault says, and reports whether to
// pass it on.
func (p *Proxy) admit(l *link, reply bool) bool {
	for l.ctx.Err() == nil {
		p.mu.Lock()
		f, changed := p.fault, p.changed
		l.holed = l.holed || reply && f == chaos.RepliesLost
		lost := reply && l.holed
		p.mu.Unlock()

		switch {
		case lost:
			return false
		case f == chaos.NetDelay:
			return sleep(l.ctx, rand.N(maxDelay))
		case f != chaos.NetStall:
			return true
		}
		select {
		case <-changed:
		case <-l.ctx.Done():
		}
	}
	return false
}
