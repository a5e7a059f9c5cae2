package contract

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ackward-dev/ackward/impl/kafka"
	"github.com/ackward-dev/ackward/model"
)

func transactions(k *kafkaRig) {
	b := k.broker()
	k.publish(b, "k", "before")
	producer := k.client(kgo.TransactionalID(k.group("producer")), kgo.TransactionTimeout(2*patience))
	begin := func(id string) {
		k.ok(producer.BeginTransaction())
		k.produce(producer, &kgo.Record{Topic: k.topic("t"), Key: []byte("k"), Headers: []kgo.RecordHeader{{Key: "ackward-id", Value: []byte(id)}}})
	}
	begin("open at the subscribe")
	c := k.subscribe(b, "t", "s")
	k.ok(producer.EndTransaction(k.ctx, kgo.TryCommit))
	k.finish(c, "open at the subscribe")
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		begin(fmt.Sprint("committed: ", end))
		k.ok(producer.EndTransaction(k.ctx, end))
	}
	k.publish(b, "k", "last")
	k.finish(c, "committed: true", "last")
}

func expiredOffsets(k *kafkaRig) {
	b := k.broker()
	c := k.subscribe(b, "t", "s")
	k.publish(b, "k", "a", "b", "c")
	k.finish(c, "a", "b")
	k.ok(b.Close())
	// This is what the server does to a group that has been empty for a week.
	k.until(func() error {
		_, err := k.admin.DeleteGroup(k.ctx, k.group("s"))
		return err
	})
	b = k.broker()
	k.finish(k.subscribe(b, "t", "s"), "c")
	k.ok(b.Close())

	// An operator who asks for a replay still gets one.
	k.commit(k.group("s"), kadm.Offset{Topic: k.topic("t"), At: 1, LeaderEpoch: -1})
	k.finish(k.subscribe(k.broker(), "t", "s"), "b", "c")
}

// deleteBefore does what retention would.
func (k *kafkaRig) deleteBefore(offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(k.topic("t"), 0, offset, -1)
	replies, err := k.admin.DeleteRecords(k.ctx, offsets)
	k.ok(errors.Join(err, replies.Error()))
}

func deletedRecords(k *kafkaRig) {
	b := k.with(kafka.Config{Prefetch: 1})
	k.ok(k.subscribe(b, "t", "s").Close())
	k.publish(b, "k", "a", "b", "c")
	k.deleteBefore(2)
	c := k.subscribe(b, "t", "s")
	k.expectLoss(c, "offsets 0 to 1 were deleted")
	k.finish(c, "c")

	// A fetch holds only one of these, so the client cannot have run far ahead.
	for _, id := range []string{"d", "e", "f", "g"} {
		k.ok(b.Publish(k.ctx, model.Message{ID: id, Topic: "t", Key: "k", Payload: make([]byte, 900_000)}))
	}
	d := k.expect(c, "d")
	k.deleteBefore(6)
	k.ok(c.Ack(k.ctx, d))
	into := make([]model.Delivery, 1)
	_, err := c.Receive(k.ctx, into)
	if err == nil && into[0].ID == "e" {
		k.ok(c.Ack(k.ctx, into[0]))
		_, err = c.Receive(k.ctx, into)
	}
	if !errors.Is(err, kafka.ErrLost) {
		k.Fatalf("received %q and %v, want a loss", into[0].ID, err)
	}
	k.finish(c, "g")

	// It is told once, also if nothing is left to ack.
	k.ok(c.Close())
	k.publish(b, "k", "h")
	k.deleteBefore(8)
	c = k.subscribe(b, "t", "s")
	k.expectLoss(c, "offsets 7 to 7")
	k.until(func() error {
		offsets, err := k.admin.FetchOffsets(k.ctx, k.group("s"))
		if at, _ := offsets.Lookup(k.topic("t"), 0); err == nil && at.At != 8 {
			err = fmt.Errorf("the group is at offset %d", at.At)
		}
		return err
	})
}

func offsetPastTheEnd(k *kafkaRig) {
	b := k.broker()
	k.ok(k.subscribe(b, "t", "s").Close())
	k.publish(b, "k", "a", "b")
	k.commit(k.group("s"), kadm.Offset{Topic: k.topic("t"), At: 10, LeaderEpoch: -1})
	c := k.subscribe(b, "t", "s")
	k.expectLoss(c, "ends at offset 2")
	k.finish(c, "a", "b")
}

// logCutShort has a group read further than a restarted server has kept, as after
// a power cut without syncs. New messages then take the offsets that it has passed.
func logCutShort(k *kafkaRig) (afterRestart func(*testing.T)) {
	b := k.broker()
	c := k.subscribe(b, "t", "s")
	k.publish(b, "k", "a", "b")
	k.finish(c, "a", "b")
	k.ok(b.Close())
	offsets, err := k.admin.FetchOffsets(k.ctx, k.group("s"))
	k.ok(err)
	at, _ := offsets.Lookup(k.topic("t"), 0)
	at.At += 2
	k.commit(k.group("s"), at.Offset)
	return func(t *testing.T) {
		later := newKafkaRig(t, k.target)
		later.setup.Prefix = k.setup.Prefix
		b := later.broker()
		later.publish(b, "k", "c", "d", "e")
		c := later.subscribe(b, "t", "s")
		later.expectLoss(c, "cut back to offset 2")
		later.finish(c, "c", "d", "e")
	}
}

func topicMadeAgain(k *kafkaRig) {
	b := k.broker()
	k.publish(b, "k", "before")
	idle, running := k.subscribe(b, "t", "idle"), k.subscribe(b, "t", "running")
	k.ok(idle.Close())
	k.publish(b, "k", "a")
	k.finish(running, "a")
	_, err := k.admin.DeleteTopic(k.ctx, k.topic("t"))
	k.ok(err)
	k.await(k.topic("t"), "retention.ms", "")
	k.until(func() error { return b.Publish(k.ctx, model.Message{ID: "b", Topic: "t", Key: "k"}) })
	k.publish(b, "k", "c", "d")
	for _, c := range []model.Consumer{k.subscribe(b, "t", "idle"), running} {
		k.expectLoss(c, "made again")
		k.finish(c, "b", "c", "d")
	}
}

// movedPartition is why the adapter does not declare that nacks stick.
func movedPartition(k *kafkaRig) {
	const keys = 16 // which reach both partitions
	k.setup.MaxAttempts, k.setup.Lease = 2, 3*time.Second
	first := k.with(kafka.Config{Partitions: 2}, func(o *kafka.Options) { o.Backoff = time.Hour })
	if first.Guarantees().Has(model.NacksStick) {
		k.Error("it declares that nacks stick")
	}
	c := k.subscribe(first, "t", "s")
	for i := range keys {
		k.publish(first, fmt.Sprint(i), fmt.Sprint(i))
	}
	for range keys {
		_ = c.Nack(k.ctx, k.receive(c)) // stale only on a slow machine
	}
	if d := k.receive(k.subscribe(k.broker(), "t", "s")); d.Attempt != 1 {
		k.Errorf("%s came to the second process as attempt %d", d.ID, d.Attempt)
	}
}
