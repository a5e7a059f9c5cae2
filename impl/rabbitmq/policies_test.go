package rabbitmq_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/internal/adaptertest"
	"github.com/ackward-dev/ackward/impl/rabbitmq"
	"github.com/ackward-dev/ackward/model"
)

func trySubscribe(r *rig, b adapter.Broker) error {
	_, err := b.Subscribe(r.Ctx, "t", "s")
	return err
}

// earlyPolicies are refused whatever their numbers, and do not prevent a Drop.
func earlyPolicies(r *rig) {
	for i, c := range []struct {
		kind, pattern, cause string
		policy               policy
	}{
		{"policies", "", "delivery-limit", policy{"delivery-limit": 5}},
		{"policies", `dead\.`, "delivery-limit", policy{"delivery-limit": 1_000_000}},
		{"operator-policies", `sub\.`, "delivery-limit", policy{"delivery-limit": 20}},
		{"policies", "", "overflow", policy{"overflow": "drop-head", "max-length": 1_000_000}},
		{"policies", "", "overflow", policy{"overflow": "reject-publish-dlx", "max-length-bytes": 1 << 30}},
		{"policies", "index", "message-ttl", policy{"message-ttl": 1000}},
	} {
		r.prefix = fmt.Sprint("early-", i)
		r.apply(c.kind, c.pattern, c.policy)
		b := r.open()
		r.Refused(trySubscribe(r, b), c.cause)
		r.OK(b.Drop(r.Ctx))
	}
}

func lateDeliveryLimit(r *rig) {
	b, msgs := r.open(), adaptertest.Numbered(20)
	c := r.Subscribe(b)
	r.OK(b.Publish(r.Ctx, msgs...))
	r.OK(c.Nack(r.Ctx, r.Expect(c, "0")))
	r.OK(c.Close())

	remove := r.apply("policies", "", policy{"delivery-limit": 2})
	r.Until("the policy is in force", func() bool { _, err := b.DeadLetters(r.Ctx, "s", 1); return err != nil })
	for range 4 {
		_, err := b.DeadLetters(r.Ctx, "s", 10)
		r.Refused(err, "delivery-limit")
		r.Refused(trySubscribe(r, r.open()), "delivery-limit")
		// This broker knows the subscription already, and must not read it either.
		c := r.Subscribe(b)
		ctx, cancel := context.WithTimeout(r.Ctx, 300*time.Millisecond)
		if _, err := c.Receive(ctx, make([]model.Delivery, 1)); err == nil {
			r.Error("a message was delivered")
		}
		cancel()
		r.OK(c.Close())
	}
	remove()

	c = r.Subscribe(b)
	for _, m := range msgs[1:] {
		r.OK(c.Ack(r.Ctx, r.Expect(c, m.ID)))
	}
	if dead := r.Dead(b); len(dead) != 1 {
		r.Errorf("the dead letters are %q", dead)
	}
}

func lateOverflow(r *rig) {
	b, m := r.open(), adaptertest.Numbered(1)[0]
	c := r.Subscribe(b)
	r.OK(b.Publish(r.Ctx, m))
	r.apply("policies", "", policy{"overflow": "drop-head", "max-length": 1_000_000})
	r.Until("a publish fails", func() bool { return b.Publish(r.Ctx, m) != nil })
	r.Refused(b.Publish(r.Ctx, m), "overflow")
	r.Refused(r.open().Publish(r.Ctx, m), "overflow")
	// The queue can still be drained, but a dead letter could push another out.
	r.OK(c.Ack(r.Ctx, r.Expect(c, "0")))
	r.send(amqp.Publishing{MessageId: "0"})
	if err := c.Nack(r.Ctx, r.Expect(c, "0")); !strings.Contains(fmt.Sprint(err), "overflow") {
		r.Errorf("a last nack returned %v", err)
	}
}

func harmlessLimit(r *rig) {
	r.apply("policies", "", policy{"max-length": 10})
	b := r.open()
	r.OK(r.Subscribe(b).Close())
	msgs, confirmed := adaptertest.Numbered(100), 0
	for confirmed < len(msgs) && b.Publish(r.Ctx, msgs[confirmed]) == nil {
		confirmed++
	}
	if confirmed < 10 || confirmed == len(msgs) {
		r.Fatalf("%d messages were confirmed", confirmed)
	}
	c := r.Subscribe(b)
	for _, m := range msgs[:confirmed] {
		r.OK(c.Ack(r.Ctx, r.Expect(c, m.ID)))
	}
}

// narrowPolicy matches no probe. What it removes becomes dead letters.
func narrowPolicy(r *rig) {
	b, msgs := r.open(), adaptertest.Numbered(20)
	r.OK(r.Subscribe(b).Close())
	remove := r.apply("policies", `sub\.s$`, policy{"overflow": "drop-head", "max-length": 5})
	r.OK(b.Publish(r.Ctx, msgs...))
	r.Until("the oldest are dead", func() bool { return len(r.Dead(b)) == 15 })
	remove()

	r.apply("policies", `sub\.s$`, policy{"delivery-limit": 1})
	r.Until("the rest are dead", func() bool {
		c := r.Subscribe(b)
		defer c.Close()
		return len(r.Dead(b)) == len(msgs)
	})
}

// lateTimeToLive moves messages to the dead letters, and from there to a queue
// that an operator makes only afterwards.
func lateTimeToLive(r *rig) {
	b := r.open()
	r.OK(r.Subscribe(b).Close())
	r.apply("policies", `(sub|dead)\.s$`, policy{"message-ttl": 1000})
	r.OK(b.Publish(r.Ctx, adaptertest.Numbered(3)...))
	r.Until("they have left the subscription", func() bool { return r.count("sub.s") == 0 })
	time.Sleep(2 * time.Second) // as a rule they expire again meanwhile, with nowhere to go
	r.Must(r.Must(r.conn.Channel()).QueueDeclare(r.queue("expired.s"), true, false, false, false, nil))
	r.Until("they are handed over", func() bool { return r.count("expired.s") >= 3 })
	if d := r.peek("expired.s"); d.MessageId == "" {
		r.Errorf("got %v", d)
	}
}

// lateExpiry deletes every queue, the index too, and must not pass for a new prefix.
func lateExpiry(r *rig) {
	b, m := r.open(), adaptertest.Numbered(1)[0]
	r.OK(r.Subscribe(b).Close())
	remove := r.apply("policies", "", policy{"expires": 1000})
	r.Until("a publish is refused", func() bool { return strings.Contains(fmt.Sprint(b.Publish(r.Ctx, m)), "expires") })
	r.Refused(b.Publish(r.Ctx, m), "expires")
	remove()
	b = r.open()
	r.Refused(trySubscribe(r, b), "expires")
	r.OK(b.Drop(r.Ctx))
	r.Subscribe(r.open())
}

// deletedQueue does what a policy with expires does to single queues.
func deletedQueue(r *rig) {
	r.OK(r.Subscribe(r.open()).Close())
	for _, queue := range []string{"sub.s", "index"} {
		r.Must(r.Must(r.conn.Channel()).QueueDelete(r.queue(queue), false, false, false))
		b := r.open()
		if err := trySubscribe(r, b); !strings.Contains(fmt.Sprint(err), r.queue(queue)+" has been deleted") {
			r.Errorf("got %v", err)
		}
		c := r.Subscribe(b)
		r.OK(b.Publish(r.Ctx, model.Message{ID: queue, Topic: "t"}))
		r.OK(c.Ack(r.Ctx, r.Expect(c, queue)))
		r.OK(b.Close())
	}
}

// managedPolicy shows what no probe can. An empty key stands for a harmless policy.
func managedPolicy(kind, key string) func(*rig) {
	return func(r *rig) {
		b := r.Opened(rabbitmq.Config{Management: r.management}.Open(r.Ctx, r.url, r.options()))
		if key == "" {
			r.apply(kind, "", policy{"max-length": 100, "overflow": "reject-publish"})
			c := r.Subscribe(b)
			r.OK(b.Publish(r.Ctx, adaptertest.Numbered(1)...))
			r.Expect(c, "0")
			return
		}
		r.apply(kind, `dead\.s$`, policy{key: 24 * 3600 * 1000})
		r.Refused(trySubscribe(r, b), key)
		_, err := b.DeadLetters(r.Ctx, "s", 1)
		if key != "delivery-limit" {
			err = b.Publish(r.Ctx, adaptertest.Numbered(1)...)
		}
		r.Refused(err, key)
	}
}

func managementLogin(r *rig) {
	for cause, address := range map[string]string{
		"401":            strings.Replace(r.management, "//", "//guest:hunter2@", 1),
		"must look like": strings.Replace(r.management, "//", "//127.0.0.1:1/hunter2@", 1),
	} {
		_, err := rabbitmq.Config{Management: address}.Open(r.Ctx, r.url, r.options())
		if text := fmt.Sprint(err); !strings.Contains(text, cause) || strings.Contains(text, "hunter2") {
			r.Errorf("got %v, want %q", err, cause)
		}
	}
}
