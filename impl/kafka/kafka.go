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
const Guarantees = window.Guarantees | model.SurvivesKill | model.SurvivesPowerLoss

const (
	maxPayload  = 4 << 20
	maxBatch    = maxPayload + 64<<10
	maxBuffered = 128 << 20
	recordCost  = 256 // what a buffered record counts for beside its payload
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
	// there are fewer.
	Replicas int
	// TopicConfig overrides the settings of new topics, such as "retention.ms".
	// An empty value leaves a setting to the server.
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
	g := Guarantees
	if d.topicConfig["flush.messages"] != "1" {
		g &^= model.SurvivesPowerLoss
	}
	return remote.New(d, config, g, maxPayload), nil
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
		kgo.ProducerBatchMaxBytes(maxBatch), kgo.MaxBufferedRecords(maxBuffered / recordCost),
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
	servers, err := retry(ctx, func() (kadm.BrokerDetails, error) { return d.servers(ctx) })
	if err != nil {
		return err
	}
	if c.Replicas > len(servers) {
		return fmt.Errorf("the option Replicas is %d, and only %d servers are up", c.Replicas, len(servers))
	}
	d.replicas = int16(cmp.Or(c.Replicas, min(len(servers), 3)))
	d.topicConfig = map[string]string{
		"flush.messages":      "1",
		"retention.ms":        "-1",
		"max.message.bytes":   strconv.Itoa(maxBatch),
		"min.insync.replicas": strconv.Itoa(int(d.replicas/2 + 1)),
	}
	maps.Copy(d.topicConfig, c.TopicConfig)
	return nil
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
