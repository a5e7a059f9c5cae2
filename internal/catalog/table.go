package catalog

import (
	"cmp"
	"context"
	"flag"
	"net/url"
	"path/filepath"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/impl/jetstream"
	"github.com/ackward-dev/ackward/impl/kafka"
	"github.com/ackward-dev/ackward/impl/postgres"
	"github.com/ackward-dev/ackward/impl/rabbitmq"
	"github.com/ackward-dev/ackward/impl/redis"
	"github.com/ackward-dev/ackward/model"
)

// go-redis would print each failed dial, which a run under faults is full of.
func init() { logging.Disable() }

type opener func(context.Context, place, Setup) (model.Broker, error)

type entry struct {
	name, title string
	kind        server.Kind // empty if embedded
	safe        model.Guarantees
	// adapter defines the adapter's settings, and returns an opener that uses them.
	adapter func(*flag.FlagSet) opener
	// syncs reads from a private server's settings what its clients cannot see.
	syncs func(map[string]string) bool
}

const (
	inMemory = model.AcksStick | model.Ordered | model.Exclusive | model.StaleAcksRefused |
		model.Dedup | model.DeadLetters | model.NacksStick | model.Leases | model.KeepsHeaders | model.Delays
	onDisk = inMemory | model.SurvivesKill | model.SurvivesPowerLoss | model.ReportsDamage
)

var table = []entry{
	{name: "memory", safe: inMemory, adapter: func(set *flag.FlagSet) opener {
		options := embeddedOptions(set)
		return func(_ context.Context, _ place, s Setup) (model.Broker, error) { return broker.New(options(s)), nil }
	}},
	{name: "disk", safe: onDisk, adapter: func(set *flag.FlagSet) opener {
		options := embeddedOptions(set)
		return func(_ context.Context, p place, s Setup) (model.Broker, error) {
			return broker.Open(filepath.Join(p.dir, "log-"+url.QueryEscape(s.Prefix)), options(s))
		}
	}},
	{
		name: "jetstream", title: "NATS JetStream", kind: server.JetStream, safe: jetstream.Guarantees, adapter: onServer(jetStreamSettings),
		syncs: func(settings map[string]string) bool {
			interval, changed := settings["sync_interval"]
			return !changed || interval == "always"
		},
	},
	{name: "rabbitmq", title: "RabbitMQ", kind: server.RabbitMQ, safe: rabbitmq.Guarantees, adapter: onServer(rabbitMQSettings)},
	{name: "redis", title: "Redis", kind: server.Redis, safe: redis.Guarantees, adapter: onServer(redisSettings)},
	{name: "kafka", title: "Kafka", kind: server.Kafka, safe: kafka.Guarantees, adapter: onServer(kafkaSettings)},
	{name: "postgres", title: "PostgreSQL", kind: server.Postgres, safe: postgres.Guarantees, adapter: onServer(postgresSettings)},
}

func embeddedOptions(set *flag.FlagSet) func(Setup) broker.Options {
	var base broker.Options
	set.DurationVar(&base.Backoff, "backoff", 0, "")
	set.IntVar(&base.DedupWindow, "dedup-window", 0, "")
	set.IntVar(&base.MaxMessages, "max-messages", 0, "")
	set.Int64Var(&base.MaxBytes, "max-bytes", 0, "")
	return func(s Setup) broker.Options {
		o := base
		o.Lease, o.MaxAttempts = s.Lease, s.MaxAttempts
		return o
	}
}

// A config is the Config of an adapter.
type config interface {
	Open(context.Context, string, adapter.Options) (adapter.Broker, error)
}

// onServer adds the settings that every adapter has to those that define makes for one.
func onServer[C config](define func(*flag.FlagSet, *C)) func(*flag.FlagSet) opener {
	return func(set *flag.FlagSet) opener {
		var own C
		var base adapter.Options
		define(set, &own)
		set.DurationVar(&base.Backoff, "backoff", 0, "")
		set.DurationVar(&base.ConnectTimeout, "connect-timeout", 0, "")
		return func(ctx context.Context, p place, s Setup) (model.Broker, error) {
			o := base
			o.Prefix, o.Lease, o.MaxAttempts, o.TLS, o.Dial = s.Prefix, s.Lease, s.MaxAttempts, p.tls, p.dial
			o.ConnectTimeout = cmp.Or(o.ConnectTimeout, p.patience)
			return own.Open(ctx, p.url, o)
		}
	}
}

func jetStreamSettings(set *flag.FlagSet, c *jetstream.Config) {
	set.IntVar(&c.Prefetch, "prefetch", 0, "")
	set.IntVar(&c.Replicas, "replicas", 0, "")
	set.BoolVar(&c.Memory, "memory", false, "")
	set.StringVar(&c.Domain, "domain", "", "")
	set.Func("credentials", "", func(file string) error {
		c.Connect = []nats.Option{nats.UserCredentials(file)}
		return nil
	})
}

func rabbitMQSettings(set *flag.FlagSet, c *rabbitmq.Config) {
	set.IntVar(&c.Prefetch, "prefetch", 0, "")
	set.BoolVar(&c.Unordered, "unordered", false, "")
	set.BoolVar(&c.Transient, "transient", false, "")
}

func redisSettings(set *flag.FlagSet, c *redis.Config) {
	set.DurationVar(&c.DedupWindow, "dedup-window", 0, "")
}

func kafkaSettings(set *flag.FlagSet, c *kafka.Config) {
	set.IntVar(&c.Prefetch, "prefetch", 0, "")
	set.IntVar(&c.Partitions, "partitions", 0, "")
	set.IntVar(&c.Replicas, "replicas", 0, "")
	set.BoolVar(&c.CommitOnPoll, "commit-on-poll", false, "")
	c.TopicConfig = map[string]string{}
	for _, name := range []string{"flush.messages", "retention.ms", "retention.bytes", "min.insync.replicas", "max.message.bytes"} {
		set.Func(name, "", func(value string) error {
			c.TopicConfig[name] = value
			return nil
		})
	}
}

func postgresSettings(set *flag.FlagSet, c *postgres.Config) {
	set.DurationVar(&c.DedupWindow, "dedup-window", 0, "")
	set.BoolVar(&c.Unlogged, "unlogged", false, "")
}
