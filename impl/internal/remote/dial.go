package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"syscall"
	"time"
)

// DialFunc makes a connection.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// Secure returns a dial that speaks TLS over dial, or dial itself if config is
// nil. The server must have the name that was dialled, unless config names one.
func (c Config) Secure(dial DialFunc, config *tls.Config) DialFunc {
	if config == nil {
		return dial
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, c.ConnectTimeout)
		defer cancel()
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		host, _, _ := net.SplitHostPort(addr)
		secure := tls.Client(conn, ForHost(config, host))
		if err := secure.HandshakeContext(ctx); err != nil {
			conn.Close()
			return nil, err
		}
		return secure, nil
	}
}

// ForHost returns a copy of config that expects host, unless it names a server.
func ForHost(config *tls.Config, host string) *tls.Config {
	config = config.Clone()
	config.ServerName = cmp.Or(config.ServerName, host)
	return config
}

// Scoped returns a dial whose connections are closed when scope ends. That
// frees a client that is stuck on a silent server, as its own Close may not.
func Scoped(scope context.Context, dial DialFunc) DialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		if err := scope.Err(); err != nil {
			return nil, err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(scope, cancel)()
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		scoped := &scopedConn{conn, context.AfterFunc(scope, func() { conn.Close() })}
		if socket, ok := conn.(syscall.Conn); ok {
			return &scopedSocket{scoped, socket}, nil
		}
		return scoped, nil
	}
}

type scopedConn struct {
	net.Conn
	release func() bool
}

// A scopedSocket lets a pool see that an idle connection has been closed.
type scopedSocket struct {
	*scopedConn
	syscall.Conn
}

func (c *scopedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// CloseWithin calls goodbye, and sever when that returns or has had its time.
// sever must make goodbye return.
func (c Config) CloseWithin(goodbye, sever func()) {
	defer sever()
	defer time.AfterFunc(c.grace(), sever).Stop()
	goodbye()
}
