package kafka

import (
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

const (
	idHeader  = "ackward-id"
	keyHeader = "ackward-key" // on a dead letter, whose record has a key of its own
	forHeader = "ackward-for" // on a revived letter: the one subscription that is owed it
)

type driver struct {
	client  *kgo.Client
	admin   *kadm.Client
	options []kgo.Opt
	making  sync.Mutex // a new client writes to the list of codecs in options
	buffer  *semaphore.Weighted
	life    context.Context
	sever   context.CancelFunc

	config       remote.Config
	root         string
	prefetch     int
	partitions   int32
	replicas     int16
	topicConfig  map[string]string
	commitOnPoll bool

	created sync.Map // the Kafka topics known to exist
}

func (d *driver) topicName(topic string) string { return d.root + "topic." + remote.Name(topic) }

// subName names both a subscription's group and its ledger.
func (d *driver) subName(name string) string { return d.root + "sub." + remote.Name(name) }

// encode makes records for topic, with extra as a further header of each.
func encode(topic string, msgs []model.Message, extra ...kgo.RecordHeader) []*kgo.Record {
	size := 0
	for i := range msgs {
		size += len(msgs[i].ID) + len(msgs[i].Key)
	}
	text := make([]byte, 0, size)
	keep := func(s string) []byte {
		text = append(text, s...)
		return text[len(text)-len(s):]
	}
	headers := make([]kgo.RecordHeader, 0, len(msgs)*(1+len(extra)))
	slab, records := make([]kgo.Record, len(msgs)), make([]*kgo.Record, len(msgs))
	for i, m := range msgs {
		r, from := &slab[i], len(headers)
		headers = append(append(headers, kgo.RecordHeader{Key: idHeader, Value: keep(m.ID)}), extra...)
		r.Topic, r.Value, r.Headers = topic, m.Payload, slices.Clip(headers[from:])
		if m.Key != "" {
			r.Key = keep(m.Key)
		}
		if r.Value == nil {
			r.Value = []byte{} // no value would be a tombstone
		}
		records[i] = r
	}
	return records
}

func header(r *kgo.Record, name string) string {
	for _, h := range r.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

// produce returns once the records are stored, however long that takes. Were a
// record given up, the client would fail all that it holds for the partition,
// and might go on with the later records of another call.
func (d *driver) produce(ctx context.Context, records ...*kgo.Record) error {
	var size int64
	for _, r := range records {
		size += int64(len(r.Value)) + recordCost
	}
	size = min(size, maxBuffered)
	if err := d.buffer.Acquire(ctx, size); err != nil {
		return err
	}
	defer d.buffer.Release(size)
	err := d.client.ProduceSync(d.life, records...).FirstErr()
	if gone(err) {
		// Someone has deleted it, so the next call starts afresh.
		d.created.Delete(records[0].Topic)
		d.client.PurgeTopicsFromProducing(records[0].Topic)
	}
	return err
}

func (d *driver) Publish(ctx context.Context, topic string, msgs []model.Message) error {
	name := d.topicName(topic)
	if err := d.create(ctx, name, d.partitions, "delete"); err != nil {
		return remote.Refuse("%w", err)
	}
	return d.produce(ctx, encode(name, msgs)...)
}

func (d *driver) Close() error {
	if d.client == nil {
		d.sever()
		return nil
	}
	d.config.CloseWithin(d.client.Close, d.sever)
	return nil
}
