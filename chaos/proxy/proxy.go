package proxy

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"
)

// A mode is what the proxy does to the bytes that pass it.
type mode uint8

const (
	healthy mode = iota
	cut
	stalled
	delayed
	deaf // requests arrive and replies do not
)

const dialTimeout = 5 * time.Second

// A Proxy relays TCP connections to one address. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	target   string
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu      sync.Mutex
	mode    mode
	changed chan struct{} // closed and replaced when mode changes
	links   map[*link]struct{}
}

// Start listens on a free loopback port and relays to target, a host and port.
func Start(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("proxy for %s: %w", target, err)
	}
	p := &Proxy{listener: listener, target: target, changed: make(chan struct{}), links: map[*link]struct{}{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p, nil
}

// Addr is the host and port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close drops every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() error {
	p.cancel()
	_ = p.listener.Close() // fails only if it is closed already
	p.running.Wait()
	return nil
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err == nil {
			p.running.Go(func() { p.serve(client.(*net.TCPConn)) })
		} else if !sleep(p.ctx, 10*time.Millisecond) { // out of descriptors, unless closed
			return
		}
	}
}

// set changes the mode, and drops the connections that cannot go on in it.
func (p *Proxy) set(m mode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mode = m
	close(p.changed)
	p.changed = make(chan struct{})
	for l := range p.links {
		// TCP never delivers a stream with a hole in it.
		if m == cut || l.holed {
			l.drop()
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
