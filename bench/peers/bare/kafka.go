package bare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Kafka is a topic that syncs every write, an idempotent producer that sends
// each call whole and at once, and a consumer group that commits in the background.
func Kafka(ctx context.Context, url, name string) (Queue, error) {
	seed := kgo.SeedBrokers(strings.TrimPrefix(url, "kafka://"))
	// ProduceSync ends the default linger. With none, a call's first record would leave alone.
	out, err := kgo.NewClient(seed, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return nil, err
	}
	q := &kafkaQueue{out: out, name: name}
	if _, err = kadm.NewClient(out).CreateTopic(ctx, kafkaPartitions, 1, map[string]*string{"flush.messages": new("1")}, name); err == nil {
		err = q.awaitLeaders(ctx)
	}
	if err == nil {
		q.in, err = kgo.NewClient(seed, kgo.ConsumerGroup(name), kgo.ConsumeTopics(name), kgo.MetadataMinAge(10*time.Millisecond),
			kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.AutoCommitInterval(100*time.Millisecond))
	}
	if err != nil {
		out.Close()
	}
	return q, err
}

// awaitLeaders waits until every partition answers. A consumer that meets one
// without a leader leaves it alone for much of a round.
func (q *kafkaQueue) awaitLeaders(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	var last error
	for ctx.Err() == nil {
		ends, err := kadm.NewClient(q.out).ListEndOffsets(ctx, q.name)
		if err = cmp.Or(err, ends.Error()); err == nil && len(ends[q.name]) == kafkaPartitions {
			return nil
		} else if ctx.Err() == nil {
			last = err
		}
		sleep(ctx, 20*time.Millisecond)
	}
	return fmt.Errorf("waiting up to %v for a leader of each partition of %s: %w", leaderPatience, q.name, errors.Join(ctx.Err(), last))
}

const leaderPatience = 30 * time.Second

// kafkaPartitions is the adapter's default.
const kafkaPartitions = 4

type kafkaQueue struct {
	out, in *kgo.Client
	name    string
}

func (q *kafkaQueue) send(ctx context.Context, msgs []message) error {
	slab, records := make([]kgo.Record, len(msgs)), make([]*kgo.Record, len(msgs))
	for i, m := range msgs {
		slab[i] = kgo.Record{Topic: q.name, Key: []byte(m.key), Value: m.payload, Headers: []kgo.RecordHeader{{Key: "id", Value: []byte(m.id)}}}
		records[i] = &slab[i]
	}
	return q.out.ProduceSync(ctx, records...).FirstErr()
}

func (q *kafkaQueue) consume(ctx context.Context, acked func(int)) error {
	for {
		fetches := q.in.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		acked(fetches.NumRecords())
	}
}

func (q *kafkaQueue) drop(ctx context.Context) error {
	defer q.out.Close()
	q.in.Close()
	deleted, err := kadm.NewClient(q.out).DeleteTopics(ctx, q.name)
	return errors.Join(err, deleted.Error())
}
