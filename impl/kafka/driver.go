package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

type driver struct {
	client  *kgo.Client
	admin   *kadm.Client
	options []kgo.Opt
	making  sync.Mutex // a new client writes to the list of codecs in options
	life    context.Context
	sever   context.CancelFunc

	buffer    *semaphore.Weighted
	producing sync.Mutex
	producer  *producer // nil until one is needed

	config       remote.Config
	guarantees   model.Guarantees
	root         string
	prefetch     int
	partitions   int32
	replicas     int16
	topicConfig  map[string]string
	commitOnPoll bool

	known sync.Map // a *topicState for each Kafka topic that has been used
}

func (d *driver) topicName(topic string) string { return d.root + "topic." + remote.Name(topic) }

// subName names both a subscription's group and its ledger.
func (d *driver) subName(name string) string { return d.root + "sub." + remote.Name(name) }

func (d *driver) Publish(ctx context.Context, topic string, msgs []model.Message) error {
	name := d.topicName(topic)
	return d.store(ctx, name, encode(name, msgs...), stampRoom)
}

// store produces records to a topic of messages, if each leaves room bytes of its limit.
func (d *driver) store(ctx context.Context, topic string, records []*kgo.Record, room int) error {
	t, err := d.ensure(ctx, topic, d.partitions, "delete")
	if errors.Is(err, model.ErrRefused) {
		return err
	} else if err != nil {
		return remote.Refuse("%w", err)
	}
	// The client would fail one record, and store the later ones of its key.
	for _, r := range records {
		id, _ := header(r, idHeader)
		if size := wireSize(r) + room; size > t.limit {
			return remote.Refuse("message %.64q needs %d bytes, and the max.message.bytes of topic %s leaves %d", id, size, topic, t.limit)
		}
		if t.recompresses && slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return !utf8.ValidString(h.Key) }) {
			return remote.Refuse("message %.64q has a header whose name is not UTF-8, which the compression.type of topic %s would change", id, topic)
		}
	}
	return d.produce(ctx, records...)
}

func (d *driver) Close() error {
	if d.client == nil {
		d.sever()
		return nil
	}
	d.config.CloseWithin(d.client.Close, d.sever)
	return nil
}
