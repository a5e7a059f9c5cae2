package contract

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/model"
)

func same(a, b model.Message) bool {
	return a.ID == b.ID && a.Topic == b.Topic && a.Key == b.Key && bytes.Equal(a.Payload, b.Payload) && maps.Equal(a.Headers, b.Headers)
}

func anyBytes(r *rig) {
	var all []byte
	for i := range 1024 {
		all = append(all, byte(i))
	}
	odd := string(all)
	r.setup.Prefix += ` "a.b"*{`
	r.setup.MaxAttempts = 1
	b := r.open()
	c := r.subscribe(b, odd, odd)
	msgs := []model.Message{
		{ID: odd, Topic: odd, Key: odd, Payload: all},
		{ID: " a\r\nb ", Topic: odd, Key: odd},
		{ID: "\xff", Topic: odd, Key: odd, Payload: bytes.Repeat([]byte{0}, 1_000_000)},
	}
	// A topic that differs only where servers cannot tell must stay apart.
	r.ok(b.Publish(r.ctx, model.Message{ID: "stray", Topic: odd[:1023] + "?", Key: odd}))
	r.ok(b.Publish(r.ctx, msgs...))
	for _, m := range msgs {
		d := r.expect(c, m.ID)
		if !same(d.Message, m) || d.Attempt != 1 {
			r.Errorf("%.20q arrived changed, or as attempt %d", m.ID, d.Attempt)
		}
		r.ok(c.Nack(r.ctx, d))
	}
	dead, err := b.DeadLetters(r.ctx, odd, 10)
	r.ok(err)
	if !slices.EqualFunc(dead, msgs, same) {
		r.Errorf("the %d dead letters differ from the messages", len(dead))
	}
}

func badInput(r *rig) {
	b := r.open()
	c := r.subscribe(b, "t", "s")
	long := strings.Repeat("x", 1025)
	good := model.Message{ID: "good", Topic: "t", Key: "k"}
	for cause, bad := range map[string]model.Message{
		"id is empty":        {Topic: "t"},
		"topic is empty":     {ID: "a"},
		"id has 1025 bytes":  {ID: long, Topic: "t"},
		"key has 1025 bytes": {ID: "a", Topic: "t", Key: long},
		"payload has":        {ID: "a", Topic: "t", Payload: make([]byte, 64<<20+1)},
	} {
		r.refused(b.Publish(r.ctx, good, bad), cause)
	}
	_, err := b.Subscribe(r.ctx, "t", "")
	r.refused(err, "name is empty")
	_, err = r.open().Subscribe(r.ctx, "other", "s")
	r.refused(err, `belongs to topic "t"`)
	_, err = b.DeadLetters(r.ctx, "nobody", 1)
	r.refused(err, "no such subscription")
	_, err = c.Receive(r.ctx, nil)
	r.refused(err, "empty")
	if err := c.Ack(r.ctx, model.Delivery{Receipt: 1 << 60}); !errors.Is(err, model.ErrStale) {
		r.Errorf("an ack of nothing returned %v", err)
	}

	r.publish(b, "k", "first")
	r.expect(c, "first")
}

// largeBatch publishes more than one request holds, to two topics in turn.
func largeBatch(r *rig) {
	const total, keys = 2400, 200
	b := r.open()
	consumers := []model.Consumer{r.subscribe(b, "t0", "s0"), r.subscribe(b, "t1", "s1")}
	var msgs []model.Message
	for i := range total {
		msgs = append(msgs, model.Message{ID: strconv.Itoa(i), Topic: fmt.Sprint("t", i%2), Key: strconv.Itoa(i % keys)})
	}
	r.ok(b.Publish(r.ctx, msgs...))
	for _, c := range consumers {
		seen, into := map[string]int{}, make([]model.Delivery, 5000)
		for got := 0; got < total/2; {
			n, err := c.Receive(r.ctx, into)
			r.ok(err)
			for _, d := range into[:n] {
				key, _ := strconv.Atoi(d.Key)
				if want := strconv.Itoa(key + keys*seen[d.Key]); d.ID != want {
					r.Fatalf("key %s: received %s, want %s", d.Key, d.ID, want)
				}
				seen[d.Key]++
			}
			r.ok(c.Ack(r.ctx, into[:n]...))
			got += n
		}
	}
}

func subscriptionStart(r *rig) {
	b := r.open()
	r.subscribe(b, "t", "early")
	r.publish(b, "k", "before")
	r.ok(r.subscribe(b, "t", "late").Close())
	r.publish(b, "k", "after")
	r.expect(r.subscribe(r.open(), "t", "late"), "after")
}

func stuckKey(r *rig) {
	b := r.open()
	c := r.subscribe(b, "t", "s")
	var ids []string
	for i := range 300 {
		ids = append(ids, fmt.Sprint("hot-", i))
	}
	r.publish(b, "hot", ids...)
	first := r.expect(c, "hot-0")
	for i := range 8 { // some share its partition
		r.publish(b, fmt.Sprint("cold-", i), fmt.Sprint("cold-", i))
		r.ok(c.Ack(r.ctx, r.expect(c, fmt.Sprint("cold-", i))))
	}
	r.ok(c.Ack(r.ctx, first))
	r.expect(c, "hot-1")
}

func repeatedID(r *rig) {
	b := r.open()
	if !b.Guarantees().Has(model.Dedup) && r.name != "jetstream" {
		return
	}
	c := r.subscribe(b, "t", "s")
	r.publish(b, "k", "a", "a", "b")
	r.publish(r.open(), "k", "b", "c", "a")
	for _, id := range []string{"a", "b", "c"} {
		r.ok(c.Ack(r.ctx, r.expect(c, id)))
	}
	r.publish(b, "k", "a", "d")
	r.expect(c, "d")
}

func drop(r *rig) {
	neighbour := newRig(r.T, r.name, r.target)
	neighbour.setup.Prefix = r.setup.Prefix + "-2"
	kept := neighbour.open()
	r.ok(r.subscribe(kept, "t", "s").Close())
	r.publish(kept, "k", "kept")

	b := r.open()
	r.subscribe(b, "t", "s")
	r.publish(b, "k", "dropped")
	r.ok(b.Close())
	r.ok(r.open().Drop(r.ctx))

	b = r.open()
	c := r.subscribe(b, "other", "s") // the name is free again
	r.ok(b.Publish(r.ctx, model.Message{ID: "new", Topic: "other", Key: "k"}))
	r.expect(c, "new")
	r.expect(r.subscribe(kept, "t", "s"), "kept")
}

// reuse takes names again while the server is busy deleting others, which is
// when Kafka still lists a topic that its controller has called deleted.
func reuse(r *rig) {
	var rounds errgroup.Group
	for range 4 {
		own := newRig(r.T, r.name, r.target)
		before := own.open()
		rounds.Go(func() error {
			if _, err := before.Subscribe(r.ctx, "t", "s"); err != nil {
				return err
			}
			if err := before.Drop(r.ctx); err != nil {
				return err
			}
			after, err := r.target.Open(r.ctx, own.setup)
			if err != nil {
				return err
			}
			_, err = after.Subscribe(r.ctx, "other", "s")
			return errors.Join(err, after.Close())
		})
	}
	r.ok(rounds.Wait())
}

func smallPublishes(r *rig) {
	const publishers, each = 16, 10
	b := r.open()
	c := r.subscribe(b, "t", "s")
	var group errgroup.Group
	for p := range publishers {
		group.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = b.Publish(r.ctx, model.Message{ID: fmt.Sprint(p, "/", i), Topic: "t", Key: fmt.Sprint(p)})
			}
			return err
		})
	}
	r.ok(group.Wait())
	seen := map[string]int{}
	for range publishers * each {
		d := r.receive(c)
		if want := fmt.Sprint(d.Key, "/", seen[d.Key]); d.ID != want {
			r.Fatalf("received %s, want %s", d.ID, want)
		}
		seen[d.Key]++
		r.ok(c.Ack(r.ctx, d))
	}
}
