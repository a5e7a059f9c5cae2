package contract

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ackward-dev/ackward/impl/kafka"
	"github.com/ackward-dev/ackward/model"
)

func foreignRecords(k *kafkaRig) {
	k.setup.MaxAttempts = 1
	b := k.broker()
	c, next := k.subscribe(b, "t", "s"), k.subscribe(b, "next", "next")
	h := func(name, value string) kgo.RecordHeader { return kgo.RecordHeader{Key: name, Value: []byte(value)} }
	var many []kgo.RecordHeader
	for i := range 200 {
		many = append(many, h(fmt.Sprint(i), "v"))
	}
	records := []*kgo.Record{
		{Key: []byte("k"), Value: []byte("v"), Headers: []kgo.RecordHeader{
			h("hop", "1"), {Key: "null"}, h("hop", "2"), h("empty", ""), h("", "no name"), h("Ackward-Other", "reserved"),
			h(strings.Repeat("n", 300), "long name"), h("large", "earlier"), h("large", strings.Repeat("v", 40_000)),
		}},
		{Key: []byte("k")},
		{Key: []byte{}, Value: []byte{}},
		{Value: []byte("no key"), Headers: many},
	}
	for i, r := range records {
		r.Topic = k.topic("t")
		k.produce(k.raw, r)
		d := k.receive(c)
		if want := map[string]string{"hop": "2", "null": "", "empty": ""}; i == 0 && !maps.Equal(d.Headers, want) {
			k.Errorf("a handler sees the headers %.200q, want %q", d.Headers, want)
		}
		for range 2 { // so that stamps have the chance to pile up
			k.ok(c.Nack(k.ctx, d))
			dead, err := b.DeadLetters(k.ctx, "s", 10)
			if k.ok(err); len(dead) != 1 || !same(dead[0], d.Message) {
				k.Fatalf("record %d has the dead letters %.200q", i, dead)
			}
			k.ok(b.Revive(k.ctx, "s", d.ID))
			d = k.expectWhole(c, d.Message)
		}
		k.ok(c.Ack(k.ctx, d))
		d.Topic = "next"
		k.ok(b.Publish(k.ctx, d.Message))
		k.ok(next.Ack(k.ctx, k.expectWhole(next, d.Message)))
	}

	stored := k.stored(k.topic("t"))
	for i := range records {
		sent, revived := stored[3*i], stored[3*i+2]
		stamps := len(revived.Headers) - len(sent.Headers)
		if stamps != 3 || !reflect.DeepEqual([][]byte{revived.Key, revived.Value}, [][]byte{sent.Key, sent.Value}) ||
			!slices.EqualFunc(revived.Headers[stamps:], sent.Headers, func(a, b kgo.RecordHeader) bool { return reflect.DeepEqual(a, b) }) {
			k.Errorf("record %d came back with the key %#v, the value %#v and the headers %.100q", i, revived.Key, revived.Value, revived.Headers)
		}
	}
	// Other consumers find our headers as headers.
	if got := k.stored(k.topic("next"))[0].Headers; len(got) != 4 || !slices.ContainsFunc(got, func(got kgo.RecordHeader) bool { return reflect.DeepEqual(got, h("hop", "2")) }) {
		k.Errorf("a published record has the headers %q", got)
	}
	// A program that passes a revived record on to another topic copies its stamps too.
	k.produce(k.raw, &kgo.Record{Topic: k.topic("next"), Value: []byte("copied"), Headers: stored[1].Headers})
	if d := k.receive(next); string(d.Payload) != "copied" {
		k.Errorf("received %q", d.Payload)
	}
}

func foreignIDs(k *kafkaRig) {
	k.setup.MaxAttempts = 1
	b := k.broker()
	c, other := k.subscribe(b, "t", "s"), k.subscribe(b, "other", "other")
	for _, topic := range []string{"t", "t", "other"} {
		k.produce(k.raw, &kgo.Record{Topic: k.topic(topic), Value: []byte("alike")})
	}
	ids := []string{k.receive(c).ID, k.receive(c).ID, k.receive(other).ID}
	if len(slices.Compact(slices.Sorted(slices.Values(ids)))) != 3 {
		k.Fatalf("three records have the ids %q", ids)
	}
	k.ok(b.Close())
	b = k.broker()
	c = k.subscribe(b, "t", "s")
	k.ok(c.Nack(k.ctx, k.expect(c, ids[0]), k.expect(c, ids[1])))
	k.ok(b.Revive(k.ctx, "s", ids[1]))
	k.finish(c, ids[1])
	if dead, err := b.DeadLetters(k.ctx, "s", 10); err != nil || len(dead) != 1 || dead[0].ID != ids[0] {
		k.Errorf("the dead letters are %q, with %v", dead, err)
	}

	// A program that copies headers can give two different records one id.
	for _, value := range []string{"1", "2"} {
		k.produce(k.raw, &kgo.Record{Topic: k.topic("t"), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "ackward-id", Value: []byte("twin")}}})
		k.ok(c.Nack(k.ctx, k.expect(c, "twin")))
	}
	k.ok(b.Revive(k.ctx, "s", "twin"))
	if got := string(k.expect(c, "twin").Payload) + string(k.expect(c, "twin").Payload); got != "12" {
		k.Errorf("the revived twins hold %q", got)
	}
}

// largeForeignRecord fits its topic only because it is compressed.
func largeForeignRecord(k *kafkaRig) {
	k.setup.MaxAttempts = 1
	b := k.broker()
	c := k.subscribe(b, "t", "s")
	k.produce(k.client(kgo.ProducerBatchMaxBytes(8<<20)), &kgo.Record{Topic: k.topic("t"), Value: make([]byte, 5<<20)})
	d := k.receive(c)
	k.ok(c.Nack(k.ctx, d))
	k.refused(b.Revive(k.ctx, "s", d.ID), "max.message.bytes")
	if dead, err := b.DeadLetters(k.ctx, "s", 10); err != nil || len(dead) != 1 || !same(dead[0], d.Message) {
		k.Errorf("there are %d dead letters, with %v", len(dead), err)
	}
}

// A replyLoser breaks connections once the server has answered: for the first
// request of each kind, and for every third produce.
type replyLoser struct {
	armed atomic.Bool
	mu    sync.Mutex
	sent  map[kmsg.Key]int
}

type losingConn struct {
	net.Conn
	*replyLoser
	doomed atomic.Bool
}

func (l *replyLoser) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	return &losingConn{Conn: conn, replyLoser: l}, err
}

// Write relies on the client writing one whole request at a time.
func (c *losingConn) Write(request []byte) (int, error) {
	if key := kmsg.Key(binary.BigEndian.Uint16(request[4:])); c.armed.Load() && key != kmsg.ApiVersions {
		c.mu.Lock()
		if c.sent[key]++; c.sent[key] == 1 || key == kmsg.Produce && c.sent[key]%3 == 1 {
			c.doomed.Store(true)
		}
		c.mu.Unlock()
	}
	return c.Conn.Write(request)
}

func (c *losingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.doomed.Load() {
		c.Close()
		return 0, io.ErrUnexpectedEOF
	}
	return n, err
}

func lostKafkaReplies(k *kafkaRig) {
	k.setup.MaxAttempts, k.setup.Lease = 1, 3*time.Second
	loser := &replyLoser{sent: map[kmsg.Key]int{}}
	b := k.with(kafka.Config{}, func(o *kafka.Options) { o.Dial = loser.dial })
	loser.armed.Store(true)
	c := k.subscribe(b, "t", "s")
	ids := []string{"a", "b", "c", "d"}
	for _, id := range ids {
		k.publish(b, "k", id)
	}
	// settle passes over repeats, which a lost commit or heartbeat may bring.
	settle := func(id string, how func(context.Context, ...model.Delivery) error) {
		for {
			if d := k.receive(c); d.ID != id {
				_ = c.Ack(k.ctx, d)
			} else if how(k.ctx, d) == nil {
				return
			}
		}
	}
	for _, id := range ids {
		settle(id, c.Nack)
	}
	k.ok(c.Close())
	for _, id := range ids[:3] {
		k.ok(b.Revive(k.ctx, "s", id))
	}
	if dead, err := b.DeadLetters(k.ctx, "s", 10); err != nil || len(dead) != 1 || dead[0].ID != "d" {
		k.Errorf("the dead letters are %q, with %v", dead, err)
	}
	var stored string
	for _, r := range k.stored(k.topic("t")) {
		stored += string(r.Headers[0].Value)
	}
	if stored != "abcdabc" {
		k.Errorf("the topic holds %q", stored)
	}
	k.ok(b.Drop(k.ctx))
	for _, key := range []kmsg.Key{kmsg.CreateTopics, kmsg.Produce, kmsg.Fetch, kmsg.JoinGroup, kmsg.OffsetCommit, kmsg.DeleteTopics} {
		if loser.sent[key] < 2 {
			k.Errorf("no %s was sent again", key.Name())
		}
	}
}
