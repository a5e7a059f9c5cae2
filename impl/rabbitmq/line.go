package rabbitmq

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/rabbitmq/cork"
)

// A lazy holds a connection or channel, and makes a new one when that has closed.
type lazy[T interface{ IsClosed() bool }] struct {
	open func(context.Context) (T, error)
	turn chan struct{} // a lock whose wait can be cancelled
	held atomic.Pointer[T]
}

func newLazy[T interface{ IsClosed() bool }](open func(context.Context) (T, error)) *lazy[T] {
	return &lazy[T]{open: open, turn: make(chan struct{}, 1)}
}

// ready returns what it holds, if that is open.
func (l *lazy[T]) ready() (value T, ok bool) {
	if held := l.held.Load(); held != nil && !(*held).IsClosed() {
		return *held, true
	}
	return value, false
}

func (l *lazy[T]) get(ctx context.Context) (value T, err error) {
	if held, ok := l.ready(); ok {
		return held, nil
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	if held, ok := l.ready(); ok {
		return held, nil // another caller made it meanwhile
	}
	made, err := l.open(ctx)
	if err == nil {
		l.held.Store(&made)
	}
	return made, err
}

type connection struct {
	*amqp.Connection
	cork *cork.Conn
}

type version struct{ major, minor int }

// version is zero if the server does not tell it.
func (c connection) version() (v version) {
	_, _ = fmt.Sscanf(text(c.Properties["version"]), "%d.%d", &v.major, &v.minor)
	return v
}

// A channel's writes never block. A publisher asks its cork for room first.
type channel struct {
	*amqp.Channel
	cork *cork.Conn
}

// A line is the two connections to the server. When it is short of memory or
// disk, RabbitMQ stops reading from those that publish, and acks must get through.
type line struct {
	publishing, consuming *lazy[connection]
	sever                 context.CancelFunc
}

func newLine(urls []string, c remote.Config) *line {
	life, sever := context.WithCancel(context.Background())
	dial := remote.Scoped(life, c.Dial)
	connect := func(ctx context.Context, heartbeat time.Duration) (conn connection, err error) {
		for _, url := range urls {
			conn.Connection, err = amqp.DialConfig(url, amqp.Config{
				TLSClientConfig: c.TLS.Clone(),
				Heartbeat:       heartbeat,
				Properties:      amqp.Table{"connection_name": "ackward " + c.Prefix},
				Dial: func(network, addr string) (net.Conn, error) {
					socket, err := dial(ctx, network, addr)
					if err != nil {
						return nil, err
					}
					conn.cork = cork.New(socket)
					// The client lifts it after the handshake.
					return conn.cork, socket.SetDeadline(time.Now().Add(c.ConnectTimeout))
				},
			})
			if err == nil {
				break
			}
		}
		return conn, err
	}
	side := func(heartbeat time.Duration) *lazy[connection] {
		return newLazy(func(ctx context.Context) (connection, error) { return connect(ctx, heartbeat) })
	}
	return &line{publishing: side(remote.KeepAlive), consuming: side(c.Takeover()), sever: sever}
}

func openChannel(ctx context.Context, on *lazy[connection]) (channel, error) {
	conn, err := on.get(ctx)
	if err != nil {
		return channel{}, err
	}
	ch, err := conn.Channel()
	return channel{ch, conn.cork}, err
}

func (l *line) close(c remote.Config) {
	c.CloseWithin(func() {
		for _, side := range []*lazy[connection]{l.publishing, l.consuming} {
			side.turn <- struct{}{}
			if held := side.held.Load(); held != nil {
				(*held).Close()
			}
			<-side.turn
		}
	}, l.sever)
}
