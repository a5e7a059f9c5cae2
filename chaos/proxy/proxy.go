package proxy

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/chaos"
)

const dialTimeout = 5 * time.Second

// A Proxy relays connections, and is a [chaos.Server] that disturbs them. It
// is safe for concurrent use.
type Proxy struct {
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup
	turn    chan struct{} // held while a fault is

	mu      sync.Mutex
	fault   chaos.Fault
	changed chan struct{} // closed and replaced when fault changes
	links   map[*link]struct{}
}

// New returns a proxy with no connections. Close it after use.
func New() *Proxy {
	p := &Proxy{turn: make(chan struct{}, 1), changed: make(chan struct{}), links: map[*link]struct{}{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Listen relays the connections to a free loopback port to target, a host and
// port. It returns the address that clients connect to.
func (p *Proxy) Listen(target string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("proxy for %s: %w", target, err)
	}
	accept := func() {
		defer listener.Close()
		defer context.AfterFunc(p.ctx, func() { listener.Close() })()
		for {
			client, err := listener.Accept()
			if err == nil {
				p.running.Go(func() { p.forward(client, target) })
			} else if !sleep(p.ctx, 10*time.Millisecond) { // out of descriptors, unless closed
				return
			}
		}
	}
	if !p.start(accept) {
		listener.Close()
		return "", net.ErrClosed
	}
	return listener.Addr().String(), nil
}

func (p *Proxy) forward(client net.Conn, target string) {
	server, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(p.ctx, "tcp", target)
	if err != nil {
		client.Close()
		return
	}
	p.serve(client, server)
}

// Dial connects to addr through the proxy. Given to a client as its dial
// function, it keeps every node of a cluster behind the proxy, whatever
// addresses they advertise, and TLS still checks their real names.
func (p *Proxy) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	server, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	near, far, err := socketPair()
	if err == nil && !p.start(func() { p.serve(far, server) }) {
		near.Close()
		far.Close()
		err = net.ErrClosed
	}
	if err != nil {
		server.Close()
		return nil, fmt.Errorf("proxy for %s: %w", addr, err)
	}
	return remoteAt{near, server.RemoteAddr()}, nil
}

// remoteAt shows a client the server's address, which some dial again.
type remoteAt struct {
	*net.TCPConn
	addr net.Addr
}

func (c remoteAt) RemoteAddr() net.Addr { return c.addr }

// socketPair is like [net.Pipe], but with the buffers that clients count on.
func socketPair() (near, far *net.TCPConn, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		return nil, nil, err
	}
	for {
		if far, err = listener.AcceptTCP(); err != nil {
			near.Close()
			return nil, nil, err
		}
		if far.RemoteAddr().String() == near.LocalAddr().String() {
			return near, far, nil
		}
		far.Close() // a stranger came first
	}
}

// start runs f in a goroutine that Close waits for, unless the proxy is closed.
func (p *Proxy) start(f func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.running.Go(f)
	return true
}

// Close drops every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() error {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.running.Wait()
	return nil
}

// Faults implements [chaos.Server].
func (p *Proxy) Faults() chaos.Faults {
	return chaos.SetOf(chaos.NetCut, chaos.NetStall, chaos.NetDelay, chaos.RepliesLost)
}

// Inject implements [chaos.Server]. For d, or until ctx ends:
//
//   - [chaos.NetCut] closes every connection, old or new.
//   - [chaos.NetStall] holds all bytes back, and then lets them go on.
//   - [chaos.NetDelay] holds each chunk back for up to 60 ms.
//   - [chaos.RepliesLost] passes requests on and discards replies. Afterwards it
//     closes the connections that lost any, since TCP never skips bytes.
//
// Concurrent calls take turns.
func (p *Proxy) Inject(ctx context.Context, f chaos.Fault, d time.Duration) error {
	if !p.Faults().Has(f) {
		return fmt.Errorf("a proxy cannot inject %s", f)
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	p.set(f)
	defer p.set(chaos.None)
	sleep(ctx, d)
	return ctx.Err()
}

// Log implements [chaos.Server]. A proxy does not know the server's log.
func (p *Proxy) Log() []byte { return nil }

// set changes the fault, and drops the connections that cannot go on.
func (p *Proxy) set(f chaos.Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = f
	close(p.changed)
	p.changed = make(chan struct{})
	for l := range p.links {
		if f == chaos.NetCut || l.holed {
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
