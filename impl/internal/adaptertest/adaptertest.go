// Package adaptertest has the steps that the tests of single adapters share.
package adaptertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/model"
)

// Patience bounds a wait for something that must happen.
const Patience = 90 * time.Second

// A Rig ends its test at the first error. It uses topic "t" and subscription "s".
type Rig struct {
	*testing.T
	Ctx context.Context
}

// New returns a Rig whose context lasts for [Patience].
func New(t *testing.T) Rig {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return Rig{t, ctx}
}

// OK ends the test if err is not nil.
func (r Rig) OK(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// Must returns value, or ends the test.
func (r Rig) Must[T any](value T, err error) T {
	r.Helper()
	r.OK(err)
	return value
}

// Opened is Must for a broker, which it closes when the test ends.
func (r Rig) Opened(b adapter.Broker, err error) adapter.Broker {
	r.Helper()
	r.OK(err)
	r.Cleanup(func() { b.Close() })
	return b
}

// Subscribe joins the subscription.
func (r Rig) Subscribe(b model.Broker) model.Consumer {
	r.Helper()
	return r.Must(b.Subscribe(r.Ctx, "t", "s"))
}

// Receive waits for one message.
func (r Rig) Receive(c model.Consumer) model.Delivery {
	r.Helper()
	into := make([]model.Delivery, 1)
	r.Must(c.Receive(r.Ctx, into))
	return into[0]
}

// Expect receives one message, which must have id.
func (r Rig) Expect(c model.Consumer, id string) model.Delivery {
	r.Helper()
	d := r.Receive(c)
	if d.ID != id {
		r.Fatalf("received %.64q, want %.64q", d.ID, id)
	}
	return d
}

// Dead returns the subscription's dead letters.
func (r Rig) Dead(b adapter.Broker) []model.Message {
	r.Helper()
	return r.Must(b.DeadLetters(r.Ctx, "s", 1000))
}

// Refused checks that err is a refusal that names its cause.
func (r Rig) Refused(err error, cause string) {
	r.Helper()
	if !errors.Is(err, model.ErrRefused) || !strings.Contains(err.Error(), cause) {
		r.Errorf("got %v, want a refusal with %q", err, cause)
	}
}

// Until repeats done until it returns true.
func (r Rig) Until(what string, done func() bool) {
	r.Helper()
	for !done() {
		if r.Ctx.Err() != nil {
			r.Fatal("gave up waiting until " + what)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Numbered returns n messages of one key, whose ids count from 0.
func Numbered(n int) []model.Message {
	msgs := make([]model.Message, n)
	for i := range msgs {
		msgs[i] = model.Message{ID: fmt.Sprint(i), Topic: "t", Key: "k"}
	}
	return msgs
}

// Twins checks that two equal messages without ids, which send publishes, stay
// two through a redelivery to another process, the dead letters and a revival.
// Brokers from open must give a message one attempt.
func (r Rig) Twins(open func() adapter.Broker, send func()) {
	b := open()
	c := r.Subscribe(b)
	send()
	send()
	first, second := r.Receive(c), r.Receive(c)
	if first.ID == second.ID {
		r.Fatalf("both have the id %q", first.ID)
	}
	r.OK(b.Close())
	b = open()
	c = r.Subscribe(b)
	r.OK(c.Nack(r.Ctx, r.Expect(c, first.ID), r.Expect(c, second.ID)))
	r.OK(b.Revive(r.Ctx, "s", first.ID))
	r.OK(c.Ack(r.Ctx, r.Expect(c, first.ID)))
	if dead := r.Dead(b); len(dead) != 1 || dead[0].ID != second.ID {
		r.Errorf("the dead letters are %q, want only %q", dead, second.ID)
	}
}

// FirstRelease checks what the first release left under the prefix "first": it
// acked one message, buried one of its own and two equal ones without ids, closed
// while it held a fifth, and published a sixth.
func (r Rig) FirstRelease(b adapter.Broker) {
	dead := r.Dead(b)
	if len(dead) != 3 || dead[1].ID == dead[2].ID {
		r.Fatalf("the dead letters are %q", dead)
	}
	want := []model.Message{
		{ID: "held", Key: "a key", Payload: []byte("1")},
		{ID: strings.Repeat("long ", 60), Key: "a key", Payload: []byte("2")},
		{ID: "dead", Key: "k", Payload: []byte("\x00\xff")},
		{ID: dead[1].ID, Payload: []byte("alike")},
		{ID: dead[2].ID, Payload: []byte("alike")},
	}
	c := r.Subscribe(b)
	for _, m := range want {
		if slices.ContainsFunc(dead, func(letter model.Message) bool { return letter.ID == m.ID }) {
			r.OK(b.Revive(r.Ctx, "s", m.ID))
		}
		d := r.Receive(c)
		if m.Topic = "t"; fmt.Sprintf("%q", d.Message) != fmt.Sprintf("%q", m) {
			r.Errorf("received %q, want %q", d.Message, m)
		}
		r.OK(c.Ack(r.Ctx, d))
	}
	if dead := r.Dead(b); len(dead) > 0 {
		r.Errorf("%q are still dead", dead)
	}
}

// LostReplies checks that no message vanishes if lose cuts off the server's
// replies while messages are buried and revived. The broker must give a message
// one attempt.
func (r Rig) LostReplies(b adapter.Broker, lose func() error) {
	c := r.Subscribe(b)
	msgs := Numbered(20)
	r.OK(b.Publish(r.Ctx, msgs...))
	var ids []string
	for _, m := range msgs {
		ids = append(ids, m.ID)
	}
	// A message has been through both calls if it comes after a nack that stood.
	buried, back := map[string]bool{}, map[string]bool{}
	var faults sync.WaitGroup
	defer faults.Wait()
	for i := 0; len(back) < len(msgs); i++ {
		d := r.Receive(c)
		if i == 5 || i == 10 {
			faults.Go(func() {
				if err := lose(); err != nil {
					r.Error(err)
				}
			})
		}
		if buried[d.ID] {
			back[d.ID] = true
			_ = c.Ack(r.Ctx, d)
			continue
		}
		buried[d.ID] = c.Nack(r.Ctx, d) == nil
		r.Until("a revival is confirmed", func() bool { return b.Revive(r.Ctx, "s", ids...) == nil })
	}
}
