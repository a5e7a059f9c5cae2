package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ackward-dev/ackward/chaos"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// connect returns both ends of a connection through a new proxy.
func connect(t *testing.T, listen bool) (p *Proxy, client, server net.Conn) {
	p = New()
	target := must(net.Listen("tcp", "127.0.0.1:0"))
	defer target.Close()
	if listen {
		client = must(net.Dial("tcp", must(p.Listen(target.Addr().String()))))
	} else {
		client = must(p.Dial(t.Context(), "tcp", target.Addr().String()))
	}
	server = must(target.Accept())
	t.Cleanup(func() {
		p.Close()
		client.Close()
		server.Close()
	})
	passes(t, client, server)
	passes(t, server, client)
	return p, client, server
}

// hold injects f until heal is called.
func hold(t *testing.T, p *Proxy, f chaos.Fault) (heal func()) {
	ctx, cancel := context.WithCancel(t.Context())
	p.mu.Lock()
	begun := p.changed
	p.mu.Unlock()
	var injecting sync.WaitGroup
	injecting.Go(func() { _ = p.Inject(ctx, f, time.Hour) })
	<-begun
	return func() {
		cancel()
		injecting.Wait()
	}
}

func read(conn net.Conn, patience time.Duration) error {
	if err := conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func passes(t *testing.T, from, to net.Conn) {
	t.Helper()
	must(from.Write([]byte{1}))
	if err := read(to, time.Minute); err != nil {
		t.Fatalf("a byte did not pass: %v", err)
	}
}

func waits(t *testing.T, from, to net.Conn) {
	t.Helper()
	must(from.Write([]byte{1}))
	if err := read(to, 30*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a byte was not held back: %v", err)
	}
}

func ends(t *testing.T, conn net.Conn) {
	t.Helper()
	if err := read(conn, time.Minute); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the connection did not end: %v", err)
	}
}

func TestFaults(t *testing.T) {
	for way, listen := range map[string]bool{"listen": true, "dial": false} {
		t.Run(way+"/cut", func(t *testing.T) {
			p, client, server := connect(t, listen)
			defer hold(t, p, chaos.NetCut)()
			ends(t, client)
			ends(t, server)
		})
		t.Run(way+"/stall", func(t *testing.T) {
			p, client, server := connect(t, listen)
			heal := hold(t, p, chaos.NetStall)
			waits(t, client, server)
			waits(t, server, client)
			heal()
			if err := errors.Join(read(client, time.Minute), read(server, time.Minute)); err != nil {
				t.Fatalf("the stall lost a byte: %v", err)
			}
		})
		t.Run(way+"/delay", func(t *testing.T) {
			p, client, server := connect(t, listen)
			defer hold(t, p, chaos.NetDelay)()
			passes(t, client, server)
			passes(t, server, client)
		})
		t.Run(way+"/replies lost", func(t *testing.T) {
			p, client, server := connect(t, listen)
			heal := hold(t, p, chaos.RepliesLost)
			passes(t, client, server)
			for waits(t, server, client); !p.holed(); {
				time.Sleep(time.Millisecond)
			}
			heal()
			ends(t, client)
		})
	}
}

func (p *Proxy) holed() (holed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		holed = holed || l.holed
	}
	return holed
}

func TestHalfClose(t *testing.T) {
	_, client, server := connect(t, true)
	if err := client.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if err := read(server, time.Minute); !errors.Is(err, io.EOF) {
		t.Fatalf("the server read %v", err)
	}
	passes(t, server, client)
}

func TestRefusals(t *testing.T) {
	p := New()
	if err := p.Inject(t.Context(), chaos.BrokerCrash, 0); err == nil {
		t.Error("a proxy claimed to kill a server")
	}
	p.Close()
	if _, err := p.Listen("127.0.0.1:0"); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Listen after Close returned %v", err)
	}
}
