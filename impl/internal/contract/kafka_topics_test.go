package contract

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ackward-dev/ackward/impl/kafka"
	"github.com/ackward-dev/ackward/model"
)

// serverLimit is a log.retention.bytes that no test reaches.
const serverLimit = "1000000000000"

// limitServer makes every topic inherit a limit on its size, from now on.
func (k *kafkaRig) limitServer() {
	replies, err := k.admin.AlterBrokerConfigs(k.ctx, []kadm.AlterConfig{{Name: "log.retention.bytes", Value: new(serverLimit)}})
	k.ok(err)
	k.ok(replies[0].Err)
	k.create(k.topic("probe"), 1, nil)
	k.await(k.topic("probe"), "retention.bytes", serverLimit)
}

func lossyTopics(k *kafkaRig) {
	b := k.broker()
	for i, c := range []struct{ name, lossy, safe string }{
		{"retention.ms", "604800000", "-1"},
		{"retention.bytes", "1048576", "-1"},
		{"cleanup.policy", "compact", "delete"},
		{"flush.messages", "1000", "1"},
		{"unclean.leader.election.enable", "true", "false"},
	} {
		name, cause := fmt.Sprint("t", i), c.name+"="+c.lossy
		m := model.Message{ID: "a", Topic: name, Key: "k"}
		k.create(k.topic(name), 1, map[string]string{c.name: c.lossy})
		k.refused(b.Publish(k.ctx, m), cause)
		_, err := b.Subscribe(k.ctx, name, name)
		k.refused(err, cause)
		if got := k.setting(k.topic(name), c.name); got != c.lossy {
			k.Errorf("the operator's %s became %s", cause, got)
		}
		if c.name != "cleanup.policy" {
			k.ok(k.with(kafka.Config{TopicConfig: map[string]string{c.name: c.lossy}}).Publish(k.ctx, m))
		}
		k.set(k.topic(name), c.name, c.safe)
		k.ok(b.Publish(k.ctx, m))
	}

	// A ledger that someone else has made would lose its birth and its dead letters.
	k.create(k.group("s"), 1, map[string]string{"retention.ms": "604800000"})
	_, err := k.with(kafka.Config{TopicConfig: map[string]string{"retention.ms": "604800000"}}).Subscribe(k.ctx, "t0", "s")
	k.refused(err, k.group("s")+" has retention.ms")
	k.create(k.group("wide"), 2, nil)
	_, err = b.Subscribe(k.ctx, "t0", "wide")
	k.refused(err, "2 partitions")
}

func unsyncedTopic(k *kafkaRig) {
	if !k.broker().Guarantees().Has(model.SurvivesPowerLoss) {
		k.Error("a fresh prefix does not promise to survive power loss")
	}
	k.create(k.topic("t"), 1, map[string]string{"flush.messages": "1000"})
	b := k.broker()
	if got, want := b.Guarantees(), kafka.Guarantees&^model.SurvivesPowerLoss; got != want {
		k.Errorf("it declares %v, want %v", got, want)
	}
	k.publish(b, "k", "a")
}

func smallTopic(k *kafkaRig) {
	k.setup.MaxAttempts = 1
	k.create(k.topic("t"), 1, map[string]string{"max.message.bytes": "20000"})
	b := k.broker()
	c := k.subscribe(b, "t", "s")
	batch := func(prefix string, n, size int) (msgs []model.Message, ids []string) {
		for i := range n {
			ids = append(ids, fmt.Sprint(prefix, i))
			msgs = append(msgs, model.Message{ID: ids[i], Topic: "t", Key: "k", Payload: make([]byte, size)})
		}
		return msgs, ids
	}
	msgs, ids := batch("a", 60, 1000)
	tooLarge := model.Message{ID: "large", Topic: "t", Key: "k", Payload: make([]byte, 20000)}
	k.refused(b.Publish(k.ctx, msgs[1], tooLarge, msgs[2]), "max.message.bytes")
	k.ok(b.Publish(k.ctx, msgs...))
	k.finish(c, ids...)

	// The largest that it takes can still die and come back.
	for errors.Is(b.Publish(k.ctx, tooLarge), model.ErrRefused) {
		tooLarge.Payload = tooLarge.Payload[10:]
	}
	k.ok(c.Nack(k.ctx, k.expect(c, "large")))
	k.ok(b.Revive(k.ctx, "s", "large"))
	k.finish(c, "large")

	// A limit that falls may fail a call, but not its retry.
	k.set(k.topic("t"), "max.message.bytes", "5000")
	msgs, ids = batch("b", 10, 1000)
	k.until(func() error { return b.Publish(k.ctx, msgs...) })
	for got := map[string]bool{}; len(got) < len(ids); {
		d := k.receive(c)
		got[d.ID] = true
		k.ok(c.Ack(k.ctx, d))
	}
}

func inheritedLimit(k *kafkaRig) {
	k.publish(k.broker(), "k", "a")
	if got := k.setting(k.topic("t"), "retention.bytes"); got != "-1" {
		k.Errorf("a new topic has retention.bytes=%s", got)
	}
}

// restore stores what a release without topic ids, checkpoints or headers wrote,
// as read back from its server, and as if that had been at the given time.
func (k *kafkaRig) restore(at time.Time, withOffsets bool) {
	text, err := os.ReadFile("testdata/kafka-without-topic-ids.json")
	k.ok(err)
	var dump struct {
		Topics []struct {
			Name       string
			Partitions int32
			Settings   map[string]string
			Records    []struct {
				Partition  int32
				Key, Value *string
				Headers    [][2]string
			}
		}
		Offsets map[string]map[int32]int64
	}
	root := strings.TrimSuffix(k.topic(""), "topic.")
	k.ok(json.Unmarshal([]byte(strings.ReplaceAll(string(text), "ackward.released.", root)), &dump))
	for _, topic := range dump.Topics {
		k.create(topic.Name, topic.Partitions, topic.Settings)
		for _, stored := range topic.Records {
			r := &kgo.Record{Topic: topic.Name, Partition: stored.Partition, Key: []byte(*stored.Key), Timestamp: at}
			if stored.Value != nil {
				r.Value = []byte(*stored.Value)
			}
			for _, h := range stored.Headers {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: h[0], Value: []byte(h[1])})
			}
			k.produce(k.raw, r)
		}
	}
	for group, offsets := range dump.Offsets {
		for partition, offset := range offsets {
			if withOffsets {
				k.commit(group, kadm.Offset{Topic: k.topic("t"), Partition: partition, At: offset, LeaderEpoch: -1})
			}
		}
	}
}

func releasedKafkaData(k *kafkaRig) {
	k.restore(time.Now(), true)
	k.await(k.topic("t"), "retention.bytes", serverLimit)
	b := k.broker()
	if b.Guarantees() != kafka.Guarantees {
		k.Errorf("it declares only %v", b.Guarantees())
	}
	dead, err := b.DeadLetters(k.ctx, "s", 10)
	k.ok(err)
	if !slices.EqualFunc(dead, []model.Message{
		{ID: "dead", Topic: "t", Key: "k", Payload: []byte("of dead")},
		{ID: "0@4", Topic: "t", Key: "k", Payload: []byte("foreign dead")},
	}, same) {
		k.Errorf("the dead letters are %q", dead)
	}
	c := k.subscribe(b, "t", "s")
	if got := k.setting(k.topic("t"), "retention.bytes"); got != "-1" {
		k.Errorf("the topic still has retention.bytes=%s", got)
	}
	// An inbox may know the foreign record by the id that it had then.
	k.finish(c, "pending", "0@6", "revived")
	k.ok(b.Revive(k.ctx, "s", "dead", "0@4"))
	k.finish(c, "dead", "0@4")
	k.publish(b, "k", "new")
	k.finish(c, "new")
	k.finish(k.subscribe(k.broker(), "t", "idle"), "acked", "dead", "revived", "0@4", "pending", "0@6", "new")

	// Offsets that expired before the upgrade left no trace, so all that it can do is tell.
	old := newKafkaRig(k.T, k.target)
	old.restore(time.Now().AddDate(0, -1, 0), false)
	c = old.subscribe(old.broker(), "t", "s")
	if _, err := c.Receive(k.ctx, make([]model.Delivery, 1)); err == nil || strings.Count(err.Error(), "may come again") != 1 {
		k.Fatalf("the first Receive returned %v", err)
	}
	old.finish(c, "acked")
}

// serversThatAreDown registers two servers that never start, which to the
// cluster are two that have stopped.
func serversThatAreDown(k *kafkaRig) {
	described, err := k.admin.DescribeBrokerConfigs(k.ctx, 1)
	k.ok(err)
	listeners := described[0].Configs[slices.IndexFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == "listeners" })]
	controller := k.client(kgo.SeedBrokers(regexp.MustCompile(`CONTROLLER://([^,]+)`).FindStringSubmatch(listeners.MaybeValue())[1])).SeedBrokers()[0]
	cluster, err := k.admin.BrokerMetadata(k.ctx)
	k.ok(err)
	hello := kmsg.NewPtrApiVersionsRequest()
	hello.ClientSoftwareName, hello.ClientSoftwareVersion = "test", "1"
	versions, err := hello.RequestWith(k.ctx, k.raw)
	k.ok(err)
	awaitServers := func(want int) {
		k.until(func() error {
			reply, err := (&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: true}).RequestWith(k.ctx, k.raw)
			if err == nil && len(reply.Brokers) != want {
				err = fmt.Errorf("the cluster has %d servers", len(reply.Brokers))
			}
			return err
		})
	}
	defer awaitServers(1)
	for _, id := range []int32{2, 3} {
		join := kmsg.NewPtrBrokerRegistrationRequest()
		join.BrokerID, join.ClusterID, join.IncarnationID = id, cluster.Cluster, [16]byte{byte(id)}
		for _, name := range []string{"DIRECT", "PROXIED"} {
			join.Listeners = append(join.Listeners, kmsg.BrokerRegistrationRequestListener{Name: name, Host: "127.0.0.1", Port: 1})
		}
		for _, f := range versions.FinalizedFeatures {
			join.Features = append(join.Features, kmsg.BrokerRegistrationRequestFeature{Name: f.Name, MinSupportedVersion: f.MaxVersionLevel, MaxSupportedVersion: f.MaxVersionLevel})
		}
		join.LogDirs = [][16]byte{join.IncarnationID}
		reply, err := join.RequestWith(k.ctx, controller)
		k.ok(err)
		k.ok(kerr.ErrorForCode(reply.ErrorCode))
		defer func() {
			_, err := (&kmsg.UnregisterBrokerRequest{BrokerID: id}).RequestWith(k.ctx, k.raw)
			k.ok(err)
		}()
	}
	awaitServers(3)

	// With one replica of three up, nothing can be confirmed.
	b := k.with(kafka.Config{}, func(o *kafka.Options) { o.Timeout = 2 * time.Second })
	k.until(func() error {
		if b.Publish(k.ctx, model.Message{ID: "a", Topic: "t"}) == nil {
			k.Fatal("one server confirmed a message for three")
		}
		topics, err := k.admin.ListTopics(k.ctx, k.topic("t"))
		if err = errors.Join(err, topics.Error()); err == nil && len(topics[k.topic("t")].Partitions[0].Replicas) != 3 {
			k.Fatalf("the topic has the replicas %v", topics[k.topic("t")].Partitions[0].Replicas)
		}
		return err
	})
	k.ok(b.Drop(k.ctx))
}
