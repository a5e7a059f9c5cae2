package contract

import (
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/kafka"
	"github.com/ackward-dev/ackward/internal/catalog"
	"github.com/ackward-dev/ackward/model"
)

// What only Kafka can do wrong is tested here too, to save starting a second server.
var kafkaOnly = map[string]func(*kafkaRig){
	"a topic that can lose messages is refused": lossyTopics,
	"a topic that does not sync declares less":  unsyncedTopic,
	"a topic's size limit is kept":              smallTopic,
	"an inherited limit is lifted":              inheritedLimit,
	"released data opens whole":                 releasedKafkaData,
	"only committed transactions come":          transactions,
	"expired offsets replay nothing":            expiredOffsets,
	"deleted records are reported":              deletedRecords,
	"an offset past the end is reported":        offsetPastTheEnd,
	"a topic that is made again is read whole":  topicMadeAgain,
	"other producers' records stay as they are": foreignRecords,
	"other producers' records get their own id": foreignIDs,
	"a large foreign record can die":            largeForeignRecord,
	"every call bears a lost reply":             lostKafkaReplies,
	"a count stays behind when partitions move": movedPartition,
}

func kafkaSuite(t *testing.T, target *catalog.Target) {
	t.Run("the server has a limit", func(t *testing.T) { newKafkaRig(t, target).limitServer() })
	var tests sync.WaitGroup
	for title, test := range kafkaOnly {
		tests.Go(func() { t.Run(title, func(t *testing.T) { test(newKafkaRig(t, target)) }) })
	}
	tests.Wait()
	t.Run("a server that is down counts", func(t *testing.T) { serversThatAreDown(newKafkaRig(t, target)) })
}

// A kafkaRig also has a client of its own, as an operator or another program would.
type kafkaRig struct {
	*rig
	raw   *kgo.Client
	admin *kadm.Client
}

func newKafkaRig(t *testing.T, target *catalog.Target) *kafkaRig {
	k := &kafkaRig{rig: newRig(t, "kafka", target)}
	k.raw = k.client()
	k.admin = kadm.NewClient(k.raw)
	return k
}

func (k *kafkaRig) client(options ...kgo.Opt) *kgo.Client {
	k.Helper()
	address := strings.TrimPrefix(k.target.Server().DirectURL(), "kafka://")
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(address), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1),
		kgo.MetadataMinAge(50 * time.Millisecond),
	}, options...)...)
	k.ok(err)
	k.Cleanup(client.Close)
	return client
}

// with opens a broker whose new topics have one partition, unless c says otherwise.
func (k *kafkaRig) with(c kafka.Config, changes ...func(*kafka.Options)) adapter.Broker {
	k.Helper()
	o := kafka.Options{
		Prefix: k.setup.Prefix, Lease: k.setup.Lease, MaxAttempts: k.setup.MaxAttempts, ConnectTimeout: patience, Timeout: patience,
	}
	for _, change := range changes {
		change(&o)
	}
	c.Partitions = max(c.Partitions, 1)
	b, err := c.Open(k.ctx, k.target.Server().DirectURL(), o)
	k.ok(err)
	k.Cleanup(func() { b.Close() })
	return b
}

func (k *kafkaRig) broker() adapter.Broker { return k.with(kafka.Config{}) }

func (k *kafkaRig) topic(name string) string {
	return "ackward." + remote.Name(k.setup.Prefix) + ".topic." + name
}

func (k *kafkaRig) group(name string) string {
	return "ackward." + remote.Name(k.setup.Prefix) + ".sub." + name
}

// until repeats f while it fails, since a change takes a moment to reach the server.
func (k *kafkaRig) until(f func() error) {
	k.Helper()
	for err := f(); err != nil; err = f() {
		if k.ctx.Err() != nil {
			k.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// create makes a topic that keeps messages for ever, unless settings say otherwise.
func (k *kafkaRig) create(topic string, partitions int32, settings map[string]string) {
	k.Helper()
	all, config := map[string]string{"retention.ms": "-1"}, map[string]*string{}
	maps.Copy(all, settings)
	for name, value := range all {
		config[name] = &value
	}
	_, err := k.admin.CreateTopic(k.ctx, partitions, 1, config, topic)
	k.ok(err)
	k.await(topic, "retention.ms", all["retention.ms"])
}

func (k *kafkaRig) set(topic, name, value string) {
	k.Helper()
	replies, err := k.admin.AlterTopicConfigs(k.ctx, []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	k.ok(err)
	k.ok(replies[0].Err)
	k.await(topic, name, value)
}

func (k *kafkaRig) setting(topic, name string) string {
	k.Helper()
	described, err := k.admin.DescribeTopicConfigs(k.ctx, topic)
	k.ok(err)
	for _, c := range described[0].Configs {
		if c.Key == name {
			return c.MaybeValue()
		}
	}
	return ""
}

func (k *kafkaRig) await(topic, name, value string) {
	k.Helper()
	k.until(func() error {
		if k.setting(topic, name) != value {
			return errors.New(topic + " does not have " + name + "=" + value)
		}
		return nil
	})
}

func (k *kafkaRig) produce(client *kgo.Client, records ...*kgo.Record) {
	k.Helper()
	k.ok(client.ProduceSync(k.ctx, records...).FirstErr())
}

// stored returns all the records of a topic of one partition.
func (k *kafkaRig) stored(topic string) (records []*kgo.Record) {
	k.Helper()
	ends, err := k.admin.ListEndOffsets(k.ctx, topic)
	k.ok(errors.Join(err, ends.Error()))
	for reader := k.client(kgo.ConsumeTopics(topic)); int64(len(records)) < ends[topic][0].Offset; {
		fetches := reader.PollFetches(k.ctx)
		k.ok(fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func (k *kafkaRig) commit(group string, at kadm.Offset) {
	k.Helper()
	var offsets kadm.Offsets
	offsets.Add(at)
	k.until(func() error { return k.admin.CommitAllOffsets(k.ctx, group, offsets) })
}

// finish receives and acks these messages, in this order.
func (k *kafkaRig) finish(c model.Consumer, ids ...string) {
	k.Helper()
	for _, id := range ids {
		k.ok(c.Ack(k.ctx, k.expect(c, id)))
	}
}

// expectLoss checks that the next Receive reports a loss with this cause.
func (k *kafkaRig) expectLoss(c model.Consumer, cause string) {
	k.Helper()
	into := make([]model.Delivery, 1)
	if _, err := c.Receive(k.ctx, into); !errors.Is(err, kafka.ErrLost) || !strings.Contains(err.Error(), cause) {
		k.Fatalf("received %q and %v, want a loss with %q", into[0].ID, err, cause)
	}
}
