package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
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

func (d *driver) create(ctx context.Context, topic string, partitions int32, policy string) error {
	if _, ok := d.created.Load(topic); ok {
		return nil
	}
	config := map[string]*string{}
	for name, value := range d.topicConfig {
		if value != "" {
			config[name] = &value
		}
	}
	config["cleanup.policy"] = &policy
	if _, err := d.admin.CreateTopic(ctx, partitions, d.replicas, config, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("create topic %s: %w", topic, err)
	}
	// The controller answers before the partitions have leaders.
	if _, err := d.ends(ctx, topic); err != nil {
		return err
	}
	d.created.Store(topic, true)
	return nil
}

// ends returns the offset after the last record of each partition.
func (d *driver) ends(ctx context.Context, topic string) (map[int32]int64, error) {
	return retry(ctx, func() (map[int32]int64, error) {
		listed, err := d.admin.ListEndOffsets(ctx, topic)
		ends := map[int32]int64{}
		listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
		if err == nil && len(ends) == 0 {
			err = kerr.UnknownTopicOrPartition
		}
		return ends, errors.Join(err, listed.Error())
	})
}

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
	if errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID) {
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

// retry repeats f while it fails with an error that passes by itself, such as
// that of a topic whose leader has not been chosen yet.
func retry[T any](ctx context.Context, f func() (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		value, err := f()
		if err != nil && !kerr.IsRetriable(err) && !errors.Is(err, kerr.NonEmptyGroup) {
			err = backoff.Permanent(err)
		}
		return value, err
	}, backoff.WithBackOff(remote.NewBackoff()))
}

func (d *driver) Drop(ctx context.Context) error {
	foreign := func(name string) bool { return !strings.HasPrefix(name, d.root) }
	topics, err := d.admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(topics.Names(), foreign)
	// What this client made may be too new for the listing.
	for name := range d.created.Range {
		if !slices.Contains(names, name.(string)) {
			names = append(names, name.(string))
		}
	}
	deleted, err := d.admin.DeleteTopics(ctx, names...)
	for _, topic := range deleted {
		if !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
			err = errors.Join(err, topic.Err)
		}
	}
	if err != nil {
		return err
	}
	// A member whose goodbye was lost stays in its group until its session ends.
	_, err = retry(ctx, func() (any, error) {
		groups, err := d.admin.ListGroups(ctx)
		if err != nil {
			return nil, err
		}
		deleted, err := d.admin.DeleteGroups(ctx, slices.DeleteFunc(groups.Groups(), foreign)...)
		for _, group := range deleted {
			if !errors.Is(group.Err, kerr.GroupIDNotFound) {
				err = errors.Join(err, group.Err)
			}
		}
		return nil, err
	})
	return err
}

func (d *driver) Close() error {
	if d.client == nil {
		d.sever()
		return nil
	}
	remote.CloseWithin(d.client.Close, d.sever)
	return nil
}
