package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/sync/semaphore"

	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/window"
	"github.com/ackward-dev/ackward/model"
)

// Guarantees are those of the default options.
const Guarantees = window.Guarantees | model.SurvivesKill | model.SurvivesPowerLoss | model.KeepsHeaders

const (
	maxPayload  = 4 << 20
	maxBatch    = maxPayload + 64<<10
	maxBuffered = 128 << 20
	recordCost  = 128 // what a buffered record counts for beside its size on the wire
)

// Options are the same for every adapter.
type Options = adapter.Options

// A Config holds what is particular to Kafka. The zero value is safe.
type Config struct {
	// Prefetch is the most messages of a subscription that this process holds
	// in memory, and so the most keys in flight. 0 means 4,096.
	Prefetch int
	// Partitions is the size of a new topic, and so the most processes that
	// work on a subscription. Never change it on a topic that has unacked
	// messages: keys would move. 0 means 4.
	Partitions int
	// Replicas is how many servers hold a new topic. 0 means 3, or all if
	// there are fewer. Servers that are down count too.
	Replicas int
	// TopicConfig overrides the settings of new topics, such as "retention.ms".
	// An empty value leaves a setting to the server.
	//
	// A topic that can lose messages is refused, whoever made it. To name
	// "retention.ms", "retention.bytes" or "unclean.leader.election.enable" here,
	// with any but the safe value, accepts that risk on every topic.
	TopicConfig map[string]string
	// CommitOnPoll commits offsets as messages are fetched, as Kafka's clients
	// do by default. A process that then stops loses what it had not handled.
	CommitOnPoll bool
	// Connect holds further options of the client, such as another SASL mechanism.
	Connect []kgo.Opt
}

// Open connects to a URL such as kafka://user:password@host1:9092,host2:9092,
// or kafkas:// for TLS. The parameter sasl chooses how to log in:
// scram-sha-512 (the default), scram-sha-256 or plain.
func Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return Config{}.Open(ctx, url, o)
}

// Open is like [Open], with the settings of c.
func (c Config) Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return remote.Open(ctx, "Kafka", url, []string{"kafka", "kafkas"}, o, c.open)
}

func (c Config) open(ctx context.Context, addr remote.Address, config remote.Config) (_ *remote.Broker, err error) {
	if c.Partitions < 0 || c.Partitions > 1<<16 || c.Replicas < 0 || c.Replicas > 1<<8 {
		return nil, errors.New("the option Partitions must be between 0 and 65536, and Replicas between 0 and 256")
	}
	if strings.Contains(c.TopicConfig[cleanupPolicy], "compact") {
		return nil, errors.New("the option TopicConfig asks for compaction, which would keep only the last message of each key")
	}
	d := &driver{
		config: config, root: "ackward." + config.Prefix + ".", commitOnPoll: c.CommitOnPoll,
		partitions: int32(cmp.Or(c.Partitions, 4)), buffer: semaphore.NewWeighted(maxBuffered),
	}
	if d.prefetch, err = window.Limit(c.Prefetch); err != nil {
		return nil, err
	}
	d.life, d.sever = context.WithCancel(context.Background())
	if err := d.connect(ctx, addr, c); err != nil {
		d.Close()
		return nil, err
	}
	return remote.New(d, config, d.guarantees, maxPayload), nil
}

func (d *driver) connect(ctx context.Context, addr remote.Address, c Config) (err error) {
	secure := d.config.TLS
	if secure == nil && addr.Scheme == "kafkas" {
		secure = &tls.Config{}
	}
	pace := func(failures int) time.Duration { return 10 * time.Millisecond << min(failures, 5) }
	d.options = []kgo.Opt{
		kgo.WithContext(d.life), kgo.SeedBrokers(addr.Hosts...), kgo.ClientID("ackward"), kgo.DisableClientMetrics(),
		kgo.Dialer(d.config.Secure(remote.Scoped(d.life, d.config.Dial), secure)),
		kgo.RetryBackoffFn(pace), kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.MaxBufferedRecords(maxBuffered / (2 * recordCost)),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.UnknownTopicRetries(20),
		kgo.FetchMaxBytes(16 << 20), kgo.FetchMaxWait(time.Second),
	}
	if addr.User != nil {
		login, err := mechanism(addr)
		if err != nil {
			return err
		}
		d.options = append(d.options, kgo.SASL(login))
	}
	d.options = append(d.options, c.Connect...)
	if d.client, err = d.newClient(); err != nil {
		return err
	}
	d.admin = kadm.NewClient(d.client)

	if err := d.ping(ctx); err != nil {
		return err
	}
	// The client takes a connection that breaks at once for a missing login, and
	// fails what it holds. The ping has shown that the login is right.
	d.options = append(d.options, kgo.AlwaysRetryEOF())
	return d.survey(ctx, c)
}

// survey decides, from what the cluster has, how to make topics and what to promise.
func (d *driver) survey(ctx context.Context, c Config) error {
	var cluster kadm.Metadata
	servers, err := retry(ctx, func() (n int, err error) {
		if cluster, err = d.admin.Metadata(ctx); err != nil {
			return 0, err
		}
		if n, err = d.clusterSize(ctx, cluster); err == nil && n == 0 {
			err = errNoServer
		}
		return n, err
	})
	if err != nil {
		return err
	}
	if c.Replicas > servers {
		return fmt.Errorf("the option Replicas is %d, and the cluster has only %d servers", c.Replicas, servers)
	}
	d.replicas = int16(cmp.Or(c.Replicas, min(servers, 3)))
	d.topicConfig = map[string]string{
		flushMessages:         "1",
		retentionMillis:       "-1",
		retentionBytes:        "-1",
		maxMessageBytes:       strconv.Itoa(maxBatch),
		"min.insync.replicas": strconv.Itoa(int(d.replicas/2 + 1)),
	}
	maps.Copy(d.topicConfig, c.TopicConfig)

	d.guarantees = Guarantees
	flush, err := d.allFlush(ctx, cluster.Topics)
	if !flush || d.topicConfig[flushMessages] != "1" {
		d.guarantees &^= model.SurvivesPowerLoss
	}
	acks := d.client.OptValue(kgo.RequiredAcks)
	if acks == kgo.NoAck() {
		return errors.New("the option Connect turns the server's confirms off")
	}
	// Either lets a replica take over that lacks what its leader confirmed.
	if unclean, chosen := d.topicConfig[uncleanElection]; servers > 1 && (acks != kgo.AllISRAcks() || chosen && unclean != "false") {
		d.guarantees &^= model.SurvivesKill | model.SurvivesPowerLoss
	}
	return err
}

// ping fails at once and with the cause, unlike other requests.
func (d *driver) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, d.config.ConnectTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, d.sever)()
	if err := d.client.Ping(ctx); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

func (d *driver) newClient(more ...kgo.Opt) (*kgo.Client, error) {
	d.making.Lock()
	defer d.making.Unlock()
	return kgo.NewClient(slices.Concat(d.options, more)...)
}

func mechanism(addr remote.Address) (sasl.Mechanism, error) {
	user := addr.User.Username()
	password, _ := addr.User.Password()
	switch name := addr.Query().Get("sasl"); name {
	case "", "scram-sha-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case "plain":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	default:
		return nil, fmt.Errorf("unknown sasl %q: choose from scram-sha-512, scram-sha-256, plain", name)
	}
}
