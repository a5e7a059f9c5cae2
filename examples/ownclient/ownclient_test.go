package ownclient_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v7"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	_ "modernc.org/sqlite"

	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/examples/ownclient"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func warehouse(own *props.OwnClient, start func(*props.Env)) props.Service {
	return props.Service{
		Database:  props.SQL{Schema: ownclient.Schema},
		OwnClient: own,
		Start:     start,
		Input: props.Messages("orders",
			model.Message{ID: "evt-1001", Key: "mug", Payload: []byte("2")},
			model.Message{ID: "evt-1002", Key: "mug", Payload: []byte("1")}),
		Observe: props.Tables("stock"),
		Quiet:   500 * time.Millisecond,
		Search:  props.Search{Schedules: 6},
	}
}

func expectLoss(t *testing.T, s props.Service) {
	own := *s.OwnClient
	own.Patience = 10 * time.Second // a loss is only reported after this long
	s.OwnClient, s.Search = &own, props.Search{Expect: model.Lost, Schedules: 60}
	props.CheckService(t, s)
}

func TestRabbitMQ(t *testing.T) {
	t.Parallel() // it mostly waits
	srv := server.ForTest(t, server.Config{Kind: server.RabbitMQ})
	own := &props.OwnClient{
		Server: srv,
		Feed: func(_ context.Context, prefix string) (props.Feed, error) {
			return newRabbitFeed(srv.DirectURL(), prefix+"orders")
		},
	}
	consumer := func(env *props.Env) ownclient.RabbitMQ {
		return ownclient.RabbitMQ{DB: env.DB, URL: env.BrokerURL, Queue: env.Prefix + "orders"}
	}
	t.Run("sound", func(t *testing.T) {
		props.CheckService(t, warehouse(own, func(env *props.Env) { env.Go("consumer", consumer(env).Run) }))
	})
	t.Run("auto-ack", func(t *testing.T) {
		s := warehouse(own, func(env *props.Env) { env.Go("consumer", consumer(env).RunWithAutoAck) })
		expectLoss(t, s)
	})
}

type rabbitFeed struct {
	conn    *amqp.Connection
	channel *amqp.Channel
	queue   string
}

func newRabbitFeed(url, queue string) (props.Feed, error) {
	conn, err := amqp.Dial(url)
	if err != nil {
		return nil, err
	}
	f := rabbitFeed{conn: conn, queue: queue}
	if f.channel, err = conn.Channel(); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	_, err = f.channel.QueueDeclare(queue, true, false, false, false, nil)
	return f, errors.Join(err, f.channel.Confirm(false))
}

func (f rabbitFeed) Publish(ctx context.Context, m model.Message) error {
	confirm, err := f.channel.PublishWithDeferredConfirmWithContext(ctx, "", f.queue, true, false, amqp.Publishing{MessageId: m.ID, Body: m.Payload})
	if err == nil {
		_, err = confirm.WaitContext(ctx)
	}
	return err
}

func (f rabbitFeed) Backlog(context.Context) (int, error) {
	queue, err := f.channel.QueueDeclarePassive(f.queue, true, false, false, false, nil)
	return queue.Messages, err
}

func (f rabbitFeed) Close() error {
	_, err := f.channel.QueueDelete(f.queue, false, false, false)
	return errors.Join(err, f.conn.Close())
}

func TestKafka(t *testing.T) {
	t.Parallel() // it mostly waits
	srv := server.ForTest(t, server.Config{Kind: server.Kafka})
	own := &props.OwnClient{
		Server: srv,
		Feed: func(ctx context.Context, prefix string) (props.Feed, error) {
			return newKafkaFeed(ctx, srv.DirectURL(), prefix+"orders")
		},
	}
	consumer := func(env *props.Env) ownclient.Kafka {
		return ownclient.Kafka{DB: env.DB, Broker: strings.TrimPrefix(env.BrokerURL, "kafka://"), Topic: env.Prefix + "orders"}
	}
	t.Run("sound", func(t *testing.T) {
		props.CheckService(t, warehouse(own, func(env *props.Env) { env.Go("consumer", consumer(env).Run) }))
	})
	t.Run("commits first", func(t *testing.T) {
		s := warehouse(own, func(env *props.Env) { env.Go("consumer", consumer(env).RunCommittingFirst) })
		expectLoss(t, s)
	})
}

// A kafkaFeed serves a topic with one partition, whose group has the topic's name.
type kafkaFeed struct {
	client *kgo.Client
	topic  string
	sent   int
}

func newKafkaFeed(ctx context.Context, url, topic string) (props.Feed, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.TrimPrefix(url, "kafka://")), kgo.MetadataMinAge(50*time.Millisecond))
	if err != nil {
		return nil, err
	}
	// The server hears of a new topic only after its controller has confirmed it.
	admin := kadm.NewClient(client)
	_, err = backoff.Retry(ctx, func() (any, error) {
		if _, err := admin.CreateTopic(ctx, 1, 1, nil, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return nil, err
		}
		ends, err := admin.ListEndOffsets(ctx, topic)
		return nil, errors.Join(err, ends.Error())
	}, backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	return &kafkaFeed{client: client, topic: topic}, err
}

func (f *kafkaFeed) Publish(ctx context.Context, m model.Message) error {
	f.sent++
	return f.client.ProduceSync(ctx, &kgo.Record{Topic: f.topic, Key: []byte(m.ID), Value: m.Payload}).FirstErr()
}

func (f *kafkaFeed) Backlog(ctx context.Context) (int, error) {
	offsets, err := kadm.NewClient(f.client).FetchOffsets(ctx, f.topic)
	committed, _ := offsets.Lookup(f.topic, 0)
	return f.sent - int(committed.At), err
}

func (f *kafkaFeed) Close() error {
	f.client.Close()
	return nil
}
