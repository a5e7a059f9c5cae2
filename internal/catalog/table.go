package catalog

import (
	"context"
	"flag"
	"net/url"
	"path/filepath"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ackward-dev/ackward/chaos/server"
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
		model.Dedup | model.DeadLetters | model.Leases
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
		name: "jetstream", title: "NATS JetStream", kind: server.JetStream, safe: jetstream.Guarantees, adapter: jetStreamAdapter,
		syncs: func(settings map[string]string) bool {
			interval, changed := settings["sync_interval"]
			return !changed || interval == "always"
		},
	},
	{name: "rabbitmq", title: "RabbitMQ", kind: server.RabbitMQ, safe: rabbitmq.Guarantees, adapter: rabbitMQAdapter},
	{name: "redis", title: "Redis", kind: server.Redis, safe: redis.Guarantees, adapter: redisAdapter},
	{name: "kafka", title: "Kafka", kind: server.Kafka, safe: kafka.Guarantees, adapter: kafkaAdapter},
	{name: "postgres", title: "PostgreSQL", kind: server.Postgres, safe: postgres.Guarantees, adapter: postgresAdapter},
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

func jetStreamAdapter(set *flag.FlagSet) opener {
	var base jetstream.Options
	set.DurationVar(&base.Backoff, "backoff", 0, "")
	set.IntVar(&base.Prefetch, "prefetch", 0, "")
	set.IntVar(&base.Replicas, "replicas", 0, "")
	set.BoolVar(&base.Memory, "memory", false, "")
	set.Func("credentials", "", func(file string) error {
		base.Connect = []nats.Option{nats.UserCredentials(file)}
		return nil
	})
	return func(ctx context.Context, p place, s Setup) (model.Broker, error) {
		o := base
		o.Prefix, o.Lease, o.MaxAttempts, o.TLS, o.Dial = s.Prefix, s.Lease, s.MaxAttempts, p.tls, p.dial
		return jetstream.Open(ctx, p.url, o)
	}
}

func rabbitMQAdapter(set *flag.FlagSet) opener {
	var base rabbitmq.Options
	set.DurationVar(&base.Backoff, "backoff", 0, "")
	set.IntVar(&base.Prefetch, "prefetch", 0, "")
	set.BoolVar(&base.Unordered, "unordered", false, "")
	set.BoolVar(&base.Transient, "transient", false, "")
	return func(ctx context.Context, p place, s Setup) (model.Broker, error) {
		o := base
		o.Prefix, o.Lease, o.MaxAttempts, o.TLS, o.Dial = s.Prefix, s.Lease, s.MaxAttempts, p.tls, p.dial
		return rabbitmq.Open(ctx, p.url, o)
	}
}

func redisAdapter(set *flag.FlagSet) opener {
	var base redis.Options
	set.DurationVar(&base.Backoff, "backoff", 0, "")
	set.DurationVar(&base.DedupWindow, "dedup-window", 0, "")
	return func(ctx context.Context, p place, s Setup) (model.Broker, error) {
		o := base
		o.Prefix, o.Lease, o.MaxAttempts, o.TLS, o.Dial = s.Prefix, s.Lease, s.MaxAttempts, p.tls, p.dial
		return redis.Open(ctx, p.url, o)
	}
}

func kafkaAdapter(set *flag.FlagSet) opener {
	base := kafka.Options{TopicConfig: map[string]string{}}
	set.DurationVar(&base.Backoff, "backoff", 0, "")
	set.IntVar(&base.Prefetch, "prefetch", 0, "")
	set.IntVar(&base.Partitions, "partitions", 0, "")
	set.IntVar(&base.Replicas, "replicas", 0, "")
	set.BoolVar(&base.CommitOnPoll, "commit-on-poll", false, "")
	for _, name := range []string{"flush.messages", "retention.ms", "min.insync.replicas", "max.message.bytes"} {
		set.Func(name, "", func(value string) error {
			base.TopicConfig[name] = value
			return nil
		})
	}
	return func(ctx context.Context, p place, s Setup) (model.Broker, error) {
		o := base
		o.Prefix, o.Lease, o.MaxAttempts, o.TLS, o.Dial = s.Prefix, s.Lease, s.MaxAttempts, p.tls, p.dial
		return kafka.Open(ctx, p.url, o)
	}
}

func postgresAdapter(set *flag.FlagSet) opener {
	var base postgres.Options
	set.DurationVar(&base.Backoff, "backoff", 0, "")
	set.DurationVar(&base.DedupWindow, "dedup-window", 0, "")
	set.BoolVar(&base.Unlogged, "unlogged", false, "")
	return func(ctx context.Context, p place, s Setup) (model.Broker, error) {
		o := base
		o.Prefix, o.Lease, o.MaxAttempts, o.TLS, o.Dial = s.Prefix, s.Lease, s.MaxAttempts, p.tls, p.dial
		return postgres.Open(ctx, p.url, o)
	}
}
