package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/sync/semaphore"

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

// Options configure a [Broker]. The zero value is safe.
type Options struct {
	// Prefix keeps this broker's data apart from everything else on the
	// server. Brokers with the same prefix share it. Empty means "default".
	Prefix string
	// Lease is how long a consumer may hold a message. 0 means 30 seconds.
	Lease time.Duration
	// MaxAttempts is how many nacks and expired leases make a message a dead
	// letter. 0 means 5, and a negative one means never.
	MaxAttempts int
	// Backoff is the wait after a first nack. It doubles up to a minute. 0
	// means 100 milliseconds.
	Backoff time.Duration
	// Timeout bounds each call to the server. 0 means 30 seconds.
	Timeout time.Duration
	// TLS, if set, is used for every connection in place of what the URL says.
	TLS *tls.Config
	// Dial, if set, makes the connections.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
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

// A Broker is a [model.Broker] and a [model.DeadLetterer] whose consumers are
// [model.Extender]s. It reconnects by itself. It has two more methods:
//
//	Guarantees() model.Guarantees // given these options and this server
//	Drop(context.Context) error   // deletes all that is under the prefix, and closes
type Broker struct{ *core }

type core = remote.Broker

// Open connects to a URL such as kafka://user:password@host1:9092,host2:9092,
// or kafkas:// for TLS. The parameter sasl chooses how to log in:
// scram-sha-512 (the default), scram-sha-256 or plain.
func Open(ctx context.Context, url string, o Options) (*Broker, error) {
	shared := remote.Config{Prefix: o.Prefix, Lease: o.Lease, MaxAttempts: o.MaxAttempts, Backoff: o.Backoff, Timeout: o.Timeout, Dial: o.Dial}
	b, err := remote.Open("Kafka", url, []string{"kafka", "kafkas"}, shared, func(addr remote.Address, c remote.Config) (*core, error) {
		return open(ctx, addr, c, o)
	})
	if err != nil {
		return nil, err
	}
	return &Broker{b}, nil
}

func open(ctx context.Context, addr remote.Address, config remote.Config, o Options) (_ *core, err error) {
	if o.Partitions < 0 || o.Partitions > 1<<16 || o.Replicas < 0 || o.Replicas > 1<<8 {
		return nil, errors.New("the option Partitions must be between 0 and 65536, and Replicas between 0 and 256")
	}
	d := &driver{
		config: config, root: "ackward." + config.Prefix + ".", commitOnPoll: o.CommitOnPoll,
		partitions: int32(cmp.Or(o.Partitions, 4)), buffer: semaphore.NewWeighted(maxBuffered),
	}
	if d.prefetch, err = window.Limit(o.Prefetch); err != nil {
		return nil, err
	}
	d.life, d.sever = context.WithCancel(context.Background())
	if err := d.connect(ctx, addr, o); err != nil {
		d.Close()
		return nil, err
	}
	g := Guarantees
	if d.topicConfig["flush.messages"] != "1" {
		g &^= model.SurvivesPowerLoss
	}
	return remote.New(d, config, g, maxPayload), nil
}

func (d *driver) connect(ctx context.Context, addr remote.Address, o Options) (err error) {
	if o.TLS == nil && addr.Scheme == "kafkas" {
		o.TLS = &tls.Config{}
	}
	pace := func(failures int) time.Duration { return 10 * time.Millisecond << min(failures, 5) }
	d.options = []kgo.Opt{
		kgo.WithContext(d.life), kgo.SeedBrokers(addr.Hosts...), kgo.ClientID("ackward"), kgo.DisableClientMetrics(),
		kgo.Dialer(remote.Secure(remote.Scoped(d.life, d.config.Dial), o.TLS)),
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
	d.options = append(d.options, o.Connect...)
	if d.client, err = d.newClient(); err != nil {
		return err
	}
	d.admin = kadm.NewClient(d.client)

	ctx, cancel := context.WithTimeout(ctx, remote.ConnectTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, d.sever)()
	// Unlike other requests, Ping fails at once and with the cause.
	if err := d.client.Ping(ctx); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	servers, err := d.admin.ListBrokers(ctx)
	if err != nil {
		return err
	}
	d.replicas = int16(cmp.Or(o.Replicas, min(max(len(servers), 1), 3)))
	d.topicConfig = map[string]string{
		"flush.messages":      "1",
		"retention.ms":        "-1",
		"max.message.bytes":   strconv.Itoa(maxBatch),
		"min.insync.replicas": strconv.Itoa(int(d.replicas/2 + 1)),
	}
	maps.Copy(d.topicConfig, o.TopicConfig)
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
