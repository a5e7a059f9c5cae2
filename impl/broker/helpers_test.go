package broker_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos/disk"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

var ctx = context.Background()

// A handClock serves tests of one goroutine. It moves only when told to, and
// fails a wait that nothing could end.
type handClock struct{ now time.Time }

var errWouldBlock = errors.New("would block")

func (c *handClock) Now() time.Time { return c.now }

func (c *handClock) Wait(_ context.Context, wake <-chan struct{}, _ time.Time) error {
	select {
	case <-wake:
		return nil
	default:
		return errWouldBlock
	}
}

func (c *handClock) advance(d time.Duration) { c.now = c.now.Add(d) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got error %v, want %v", err, target)
		}
	}
}

func openDisk(t testing.TB, d model.Disk, opts broker.Options) *broker.Broker {
	t.Helper()
	b, err := broker.OpenDisk(d, opts)
	check(t, err)
	return b
}

// both runs test on a broker in memory and on one with a log.
func both(t *testing.T, opts broker.Options, test func(*testing.T, *broker.Broker, *handClock)) {
	t.Run("memory", func(t *testing.T) {
		clock := new(handClock)
		opts.Clock = clock
		test(t, broker.New(opts), clock)
	})
	t.Run("disk", func(t *testing.T) {
		clock := new(handClock)
		opts.Clock, opts.SegmentSize = clock, 256
		test(t, openDisk(t, disk.New(), opts), clock)
	})
}

func subscribe(t testing.TB, b *broker.Broker, name string) model.Consumer {
	t.Helper()
	c, err := b.Subscribe(ctx, "t", name)
	check(t, err)
	return c
}

// messages makes one for each id. The key is the id without its digits.
// Those of the key "headed" have headers.
func messages(ids ...string) []model.Message {
	msgs := make([]model.Message, len(ids))
	for i, id := range ids {
		msgs[i] = model.Message{ID: id, Topic: "t", Key: strings.TrimRight(id, "0123456789"), Payload: []byte("<" + id + ">")}
		if msgs[i].Key == "headed" {
			msgs[i].Headers = map[string]string{"id": id, "empty": "", "\x00\xff": "\r\n"}
		}
	}
	return msgs
}

func publish(t testing.TB, b *broker.Broker, ids ...string) {
	t.Helper()
	check(t, b.Publish(ctx, messages(ids...)...))
}

// poll returns all that c can have without waiting.
func poll(c model.Consumer) ([]model.Delivery, error) {
	into := make([]model.Delivery, 64)
	n, err := c.Receive(ctx, into)
	if errors.Is(err, errWouldBlock) {
		err = nil
	}
	return into[:n], err
}

// expect polls c, and wants just these ids in this order.
func expect(t testing.TB, c model.Consumer, ids ...string) []model.Delivery {
	t.Helper()
	ds, err := poll(c)
	check(t, err)
	var got []model.Message
	for _, d := range ds {
		got = append(got, d.Message)
	}
	sameMessages(t, got, ids...)
	return ds
}

func sameMessages(t testing.TB, got []model.Message, ids ...string) {
	t.Helper()
	if !slices.EqualFunc(got, messages(ids...), equalMessages) {
		t.Fatalf("got %s, want %v", got, ids)
	}
}

func equalMessages(a, b model.Message) bool {
	return a.ID == b.ID && a.Topic == b.Topic && a.Key == b.Key && string(a.Payload) == string(b.Payload) && maps.Equal(a.Headers, b.Headers)
}

func expectDead(t testing.TB, b *broker.Broker, ids ...string) {
	t.Helper()
	got, err := b.DeadLetters(ctx, "s", 100)
	check(t, err)
	sameMessages(t, got, ids...)
}
