package redis_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/redis"
	"github.com/ackward-dev/ackward/model"
)

// A lossyNet loses the replies to some of the scripts that the server has run.
type lossyNet struct {
	from, to int64 // which, counting from 1
	scripts  atomic.Int64
}

func (l *lossyNet) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	return &lossyConn{Conn: conn, net: l}, err
}

type lossyConn struct {
	net.Conn
	net    *lossyNet
	script atomic.Bool // the next reply is to one
	lost   bool
}

func (c *lossyConn) Write(p []byte) (int, error) {
	c.script.Store(bytes.Contains(p, []byte("\r\neval")))
	return c.Conn.Write(p)
}

func (c *lossyConn) Read(p []byte) (int, error) {
	if c.lost {
		return 0, io.EOF
	}
	n, err := c.Conn.Read(p)
	if n > 0 && c.script.Swap(false) && !bytes.HasPrefix(p, []byte("-NOSCRIPT")) {
		if nth := c.net.scripts.Add(1); c.net.from <= nth && nth <= c.net.to {
			c.lost = true
			return 0, io.EOF
		}
	}
	return n, err
}

func TestLostReplies(t *testing.T) {
	t.Parallel()
	lostReplies(t, start(t, nil))
}

// lostReplies loses the reply to each script of a message's life in turn. Losing
// two in a row also reaches the recall that follows a lost take.
func lostReplies(t *testing.T, n *node) {
	for _, inARow := range []int64{1, 2} {
		for from, more := int64(1), true; more; from++ {
			lossy := &lossyNet{from: from, to: from + inARow - 1}
			name := fmt.Sprint("lose-", lossy.from, "-to-", lossy.to)
			passed := t.Run(name, func(t *testing.T) {
				// The client's choice of retries must make no difference.
				url := "redis://" + n.addr + "?max_retries=3"
				liveThrough(t, open(t, redis.Config{}, url, redis.Options{Prefix: name, MaxAttempts: 2, Dial: lossy.dial}))
			})
			more = passed && from < lossy.scripts.Load()
		}
	}
}

func liveThrough(t *testing.T, b adapter.Broker) {
	ctx := t.Context()
	// persist repeats a call as a user would. Each call here acts, so the first
	// try must not be refused. A later one may find that the turn is over.
	persist := func(call func() error) {
		t.Helper()
		err := call()
		if model.OutcomeOf(err, 0) == model.Refused {
			t.Fatalf("a call that acted was reported as refused: %v", err)
		}
		for tries := 0; err != nil && !errors.Is(model.ErrorOf(err, 0), model.ErrStale); tries++ {
			if err = call(); tries > 2 {
				t.Fatal(err)
			}
		}
	}
	var c model.Consumer
	persist(func() (err error) {
		c, err = b.Subscribe(ctx, "t", "s")
		return err
	})
	persist(func() error { return b.Publish(ctx, messages("", "1", "2", "3", "4", "5", "6")...) })
	var ds []model.Delivery
	for range 3 { // two at a time, so that a repeated take would find others
		ds = append(ds, receive(t, c, 2)...)
	}
	persist(func() error { return c.(model.Extender).Extend(ctx, ds...) })
	for attempt := 1; attempt <= 2; attempt++ {
		if attempt > 1 {
			ds = expect(t, c, "1", "2", "3", "4", "5", "6")
		}
		for _, d := range ds {
			if d.Attempt != attempt {
				t.Fatalf("%s came as attempt %d, want %d", d.ID, d.Attempt, attempt)
			}
		}
		persist(func() error { return c.Nack(ctx, ds...) })
	}
	persist(func() error { return b.Revive(ctx, "s", "1", "2", "3", "4", "5") })
	persist(func() error { return b.PublishAfter(ctx, time.Millisecond, messages("", "later")...) })
	ds = expect(t, c, "1", "2", "3", "4", "5", "later")
	persist(func() error { return c.Ack(ctx, ds...) })

	// Nothing was stored twice, or it would come before this.
	persist(func() error { return b.Publish(ctx, messages("", "end")...) })
	expect(t, c, "end")
	if dead, err := b.DeadLetters(ctx, "s", 10); err != nil || len(dead) != 1 {
		t.Errorf("got the dead letters %v and %v, want only 6", dead, err)
	}
}
